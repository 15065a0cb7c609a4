"""The options by which `calibrate`, `compare` and the like choose their decisions."""

from pathlib import Path
from typing import Annotated

import typer


def _option(*names: str, help: str) -> object:
    return typer.Option(*names, help=help, rich_help_panel="Which decisions")


ConfigFile = Annotated[Path, _option(help="The configuration file, for event files.")]
Decisions = Annotated[list[str] | None, _option(help="A file, folder, glob or -. May be repeated.")]
Labels = Annotated[
    list[str] | None, _option(help="The same for labels; else a label column is read.")
]
Url = Annotated[
    str | None,
    _option(help="A running monitor, in place of files. Its token is read from BASERATE_TOKEN."),
]
ModelName = Annotated[str | None, _option(help="The model, or MODEL/CLASS, if there are several.")]
Version = Annotated[
    str | None, _option(help="A model version, or all. By default the serving one.")
]
Segment = Annotated[str, _option(help="As in region=eu.")]
From = Annotated[str | None, _option("--from", help="A date or ISO 8601 time.")]
To = Annotated[str | None, _option("--to", help="The end, which is not included.")]
Last = Annotated[
    str | None,
    _option(help="A length, as 14d. By default all of the files, or a monitor's last 28d."),
]
LastOfAll = Annotated[
    str | None, _option(help="A length, as 14d, back from the latest decision. By default all.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]

CONFIG_FILE = Path("baserate.yaml")
