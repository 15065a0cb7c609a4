"""`baserate compare`."""

from typing import Annotated

import typer

from baserate.cli import selecting

_EXIT_CODES = {"no worse": 0, "worse": 1, "undecided": 2}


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
    margin: Annotated[
        float,
        typer.Option(
            "--margin",
            "--tolerance",
            min=0,
            help="Pass a loss that is shown to be at most this share of the baseline's figure.",
        ),
    ] = 0.05,
    json: selecting.Json = False,
) -> None:
    """Set two versions or models side by side.

    Exits 0 if the candidate is shown to be no worse, 1 if it is credibly worse in any segment,
    and 2 if the data cannot say.
    """
    from baserate.advice import compare as advice
    from baserate.advice.comparison_table import show
    from baserate.advice.printing import print_json
    from baserate.advice.selection import Period
    from baserate.advice.sources import open_source

    period = Period.parse(start, end, last)
    whole = advice.rows_needed(baseline, candidate)
    with open_source(config, decisions, labels, url, whole) as source:
        result = advice.compare(source, baseline, candidate, period, gate or [], margin)
    (print_json if json else show)(result)
    raise typer.Exit(_EXIT_CODES[result["verdict"]])
