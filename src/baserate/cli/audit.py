"""`baserate audit`."""

from pathlib import Path
from typing import Annotated

import typer

from baserate.cli import selecting
from baserate.errors import BaserateError


def audit(
    count: Annotated[int | None, typer.Argument(min=1, help="How many can be labelled.")] = None,
    out: Annotated[Path, typer.Option(help="A CSV file, or a .parquet one.")] = Path("audit.csv"),
    result: Annotated[
        bool, typer.Option("--result", help="Give recall, once the filled-in file has been sent.")
    ] = False,
    config: selecting.ConfigFile = selecting.CONFIG_FILE,
    decisions: selecting.Decisions = None,
    labels: selecting.Labels = None,
    url: selecting.Url = None,
    model: selecting.ModelName = None,
    start: selecting.From = None,
    end: selecting.To = None,
    last: selecting.LastOfAll = None,
    json: selecting.Json = False,
) -> None:
    """Choose unlabelled decisions to have labelled, for recall where misses go unreported."""
    from baserate.advice import audit as advice
    from baserate.advice.printing import print_json
    from baserate.advice.selection import Period, select_rows
    from baserate.advice.sources import WholeRows, open_source

    if result == bool(count):
        raise BaserateError(
            "give either how many decisions to draw, as in `audit 500`, or --result"
        )
    if count and json:
        raise BaserateError("--json is for --result; an audit is written to --out")
    if count and out.exists():
        raise BaserateError(f"{out} may hold an audit's answers; move it, or give another --out")
    period = Period.parse(start, end, last)
    whole = WholeRows([model] if model else None) if count else None
    with open_source(config, decisions, labels, url, whole) as source:
        selection = select_rows(source, model, period)
        if count:
            advice.draw(selection, count, out)
        else:
            (print_json if json else advice.show)(source.audited(selection.name, selection.span))
