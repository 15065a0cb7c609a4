"""`baserate threshold`."""

from typing import Annotated

import typer

from baserate.cli import selecting

_GOALS = "least_cost, best_f_beta, best_precision, best_recall, top_k or cost_matrix"


def threshold(
    config: selecting.ConfigFile = selecting.CONFIG_FILE,
    decisions: selecting.Decisions = None,
    labels: selecting.Labels = None,
    url: selecting.Url = None,
    model: selecting.ModelName = None,
    version: selecting.Version = None,
    segment: selecting.Segment = "all",
    start: selecting.From = None,
    end: selecting.To = None,
    last: selecting.Last = None,
    goal: Annotated[str | None, typer.Option(help=f"{_GOALS}. By default the policy's.")] = None,
    min_recall: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    min_precision: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    max_fpr: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    capacity: Annotated[int | None, typer.Option(help="The most alerts a day.")] = None,
    false_positive: Annotated[float | None, typer.Option(help="A false alert's cost.")] = None,
    false_negative: Annotated[float | None, typer.Option(help="A miss's cost.")] = None,
    beta: Annotated[float | None, typer.Option(help="The weight of recall in F-beta.")] = None,
    split: Annotated[
        str | None,
        typer.Option(help="Choose before this time and confirm after it. By default halfway."),
    ] = None,
    confirm: Annotated[bool, typer.Option(help="Without it, choose on the whole period.")] = True,
    json: selecting.Json = False,
) -> None:
    """Give the threshold that a policy calls for, and the curve.

    Exits 1 if none is feasible, or if the choice fails the policy on later decisions.
    """
    from baserate.advice import threshold as advice
    from baserate.advice.printing import print_json
    from baserate.advice.selection import Period, select
    from baserate.advice.sources import open_source

    period, middle = Period.parse(start, end, last), Period.parse(split, None, None).start
    policy = {
        "goal": goal,
        "min_recall": min_recall,
        "min_precision": min_precision,
        "max_fpr": max_fpr,
        "capacity": capacity,
    }
    costs = {"false_positive": false_positive, "false_negative": false_negative}
    with open_source(config, decisions, labels, url) as source:
        selection = select(source, model, version, period)
        settings = advice.with_options(selection.extent.model, policy, costs, beta)
        if confirm:
            result = advice.confirmed_threshold(selection, segment, settings, middle)
        else:
            result = advice.threshold(selection, segment, settings)
    (print_json if json else advice.show)(result)
    is_refuted = result["confirmation"] and not result["confirmation"]["holds"]
    raise typer.Exit(0 if result["feasible"] and not is_refuted else 1)
