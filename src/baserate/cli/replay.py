"""`baserate replay`."""

import gc
from pathlib import Path
from typing import Annotated

import typer


def replay(
    config: Annotated[Path, typer.Option(help="The configuration file.")],
    decisions: Annotated[
        list[str],
        typer.Option(
            help="JSON Lines, CSV or Parquet: a file, folder, glob or -. May be repeated."
        ),
    ],
    labels: Annotated[
        list[str] | None,
        typer.Option(
            help="The same for labels. Left out, a label column is read, if there is one."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("out"),
) -> None:
    """Play event files through the monitor, and write metrics, alerts, triggers and a report."""
    gc.disable()  # Imports leave no garbage, and are most of a small replay.
    from baserate.config import load_config
    from baserate.runtime import replay as runtime
    from baserate.runtime.process import reuse_freed_memory
    from baserate.runtime.terminal import print_summary, progress_bar

    reuse_freed_memory()
    gc.enable()
    settings = load_config(config)
    with progress_bar() as on_progress:
        replayed = runtime.replay(settings, decisions, labels or [], out, on_progress)
    print_summary(replayed, out)
