"""`baserate replay`."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from baserate.console import warn

# 1 is a crash, and 2 a mistake in the command or its input.
_INCIDENT_IS_OPEN = 3


class Severity(StrEnum):
    PAGE = "page"
    NOTICE = "notice"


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
    state: Annotated[
        Path | None,
        typer.Option(help="Add the files to the history in this folder, which `serve` opens too."),
    ] = None,
    notify: Annotated[
        bool, typer.Option(help="With --state, send the configured webhooks.")
    ] = True,
    fail_on: Annotated[
        Severity | None,
        typer.Option(help="Exit 3 if an incident of this severity, or worse, is open at the end."),
    ] = None,
    cores: Annotated[
        int | None, typer.Option(min=1, help="How many may parse a large input. By default, all.")
    ] = None,
) -> None:
    """Play event files through the monitor, and write metrics, alerts, triggers and a report."""
    gc.disable()  # Imports leave no garbage, and are most of a small replay.
    from baserate.config import load_config
    from baserate.runtime import replay as runtime
    from baserate.runtime.process import reuse_freed_memory, usable_cores
    from baserate.runtime.terminal import print_summary, progress_bar

    reuse_freed_memory()
    gc.enable()
    settings = load_config(config)
    with progress_bar() as on_progress:
        replayed = runtime.replay(
            settings,
            decisions,
            labels or [],
            out,
            on_progress,
            state,
            notify,
            cores or usable_cores(),
        )
    print_summary(replayed, out)
    if fail_on and (still_open := replayed.open_incidents({Severity.PAGE, fail_on})):
        for one in still_open:
            warn(f"baserate: {one.severity} {one.id} is open: {one.kind} in {one.model}")
        raise typer.Exit(_INCIDENT_IS_OPEN)
