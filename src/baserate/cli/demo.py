"""`baserate demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("out/demo"),
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another stream.")] = 0,
) -> None:
    """Monitor a simulated fraud stream with planted shifts, and show what was found."""
    from baserate.demo.story import tell

    tell(out, seed)
