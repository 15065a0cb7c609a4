"""`baserate export`."""

from pathlib import Path
from typing import Annotated

import typer

from baserate.cli import selecting


def export(
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("export.parquet"),
    config: selecting.ConfigFile = selecting.CONFIG_FILE,
    decisions: selecting.Decisions = None,
    labels: selecting.Labels = None,
    url: selecting.Url = None,
    model: selecting.ModelName = None,
    start: selecting.From = None,
    end: selecting.To = None,
    last: selecting.LastOfAll = None,
) -> None:
    """Write joined, matured rows to retrain on: all of the files', or a monitor's sample."""
    from baserate.advice import export as advice
    from baserate.advice.selection import Period, select_rows
    from baserate.advice.sources import WholeRows, open_source

    period = Period.parse(start, end, last)
    whole = WholeRows([model] if model else None, with_features=True)
    with open_source(config, decisions, labels, url, whole) as source:
        advice.export(select_rows(source, model, period), out)
