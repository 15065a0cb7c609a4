"""`baserate webhooks test`."""

from pathlib import Path
from typing import Annotated

import typer

from baserate.cli.address import DEFAULT_URL
from baserate.console import say
from baserate.errors import BaserateError

webhooks = typer.Typer(help="Work with the configured webhooks.", no_args_is_help=True)


@webhooks.command()
def test(
    config: Annotated[Path, typer.Option(help="The configuration file.")],
    names: Annotated[list[str] | None, typer.Argument(help="Left out, all of them.")] = None,
) -> None:
    """Send each webhook a test incident, then resolve it. Exits 1 if any did not take both."""
    from baserate.config import load_config
    from baserate.outputs.webhooks.sender import Sender
    from baserate.outputs.webhooks.trial import send_trial

    settings = load_config(config)
    if not settings.webhooks:
        raise BaserateError(f"{config} has no `webhooks`")
    if unknown := set(names or ()) - set(settings.webhooks):
        raise BaserateError(f"there is no webhook {min(unknown)!r} in {list(settings.webhooks)}")
    link, failures = settings.http.public_url or DEFAULT_URL, 0
    for sender in [
        Sender(name, settings.webhooks[name], link) for name in names or settings.webhooks
    ]:
        attempt = send_trial(sender, next(iter(settings.classifiers)))
        say(f"{sender.name}: {attempt.result} ({attempt.detail})")
        failures += attempt.result != "delivered"
    raise typer.Exit(1 if failures else 0)
