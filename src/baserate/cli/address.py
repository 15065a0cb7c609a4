"""How a command is told where a running monitor is."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from baserate.config import Config
    from baserate.config.http import Right
    from baserate.runtime.http.client import Client

DEFAULT_PORT = 8000
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"

Url = Annotated[
    str, typer.Option(help="The running monitor. Its token, if any, is read from BASERATE_TOKEN.")
]
State = Annotated[
    Path | None,
    typer.Option(
        help="In place of --url: the folder of `replay --state`, or of a stopped `serve`."
    ),
]


def connect(place: str | Path, config: "Config | None" = None, right: "Right" = "read") -> "Client":
    from baserate.config.http import Http
    from baserate.runtime.http.client import Client

    token = (config.http if config else Http()).token_to(right)
    if isinstance(place, Path):
        from baserate.runtime.embedded.at_rest import USUAL_URL, FolderTransport

        return Client(USUAL_URL, token, FolderTransport(place))
    return Client(place, token)
