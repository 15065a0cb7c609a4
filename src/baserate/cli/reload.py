"""`baserate reload`."""

from baserate.cli.address import DEFAULT_URL, Url, connect
from baserate.console import say


def reload(url: Url = DEFAULT_URL) -> None:
    """Have a running monitor, with all its workers, read its configuration file again."""
    done = connect(url, right="act").request("POST", "/v1/reload").json()
    where = f" on {done['processes']} workers" if done["processes"] > 1 else ""
    say(f"Reloaded{where}. The models are {', '.join(done['models'])}.")
