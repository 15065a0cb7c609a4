"""`baserate compare`."""

from typing import Annotated

import typer

from baserate.cli import selecting


def compare(
    baseline: Annotated[
        str, typer.Argument(help="MODEL, MODEL@VERSION, or the only model's VERSION.")
    ],
    candidate: Annotated[str, typer.Argument(help="The same, for what is to replace it.")],
    config: selecting.ConfigFile = selecting.CONFIG_FILE,
    decisions: selecting.Decisions = None,
    labels: selecting.Labels = None,
    url: selecting.Url = None,
    start: selecting.From = None,
    end: selecting.To = None,
    last: selecting.Last = None,
    gate: Annotated[
        list[str] | None,
        typer.Option(
            help="A metric that must not be worse: roc_auc, average_precision, cost_per_1000 and "
            "log_loss by default, or recall or precision. May be repeated."
        ),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="Pass a loss of up to this share of the baseline's figure.")
    ] = 0.0,
    json: selecting.Json = False,
) -> None:
    """Set two versions or models side by side. Exits 1 if any segment is credibly worse."""
    from baserate.advice import compare as advice
    from baserate.advice.printing import print_json
    from baserate.advice.selection import Period
    from baserate.advice.sources import open_source

    period = Period.parse(start, end, last)
    with open_source(config, decisions, labels, url) as source:
        result = advice.compare(source, baseline, candidate, period, gate or [], tolerance)
    (print_json if json else advice.show)(result)
    raise typer.Exit(1 if result["worse_segments"] else 0)
