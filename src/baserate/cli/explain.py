"""`baserate explain`."""

from typing import Annotated

import typer

from baserate.cli import selecting
from baserate.cli.address import DEFAULT_URL, State

Since = Annotated[
    str | None,
    typer.Option("--from", help="A date or ISO 8601 time. Left out: the baseline's end."),
]
BaselineFrom = Annotated[
    str | None, typer.Option(help="The start of another period, in place of the reference.")
]
BaselineTo = Annotated[str | None, typer.Option(help="Its end. Left out: --from.")]


def explain(
    incident: Annotated[
        str | None, typer.Argument(help="An incident's id. Left out: a period is explained.")
    ] = None,
    config: selecting.ConfigFile = selecting.CONFIG_FILE,
    decisions: selecting.Decisions = None,
    labels: selecting.Labels = None,
    url: selecting.Url = None,
    state: State = None,
    model: selecting.ModelName = None,
    segment: selecting.Segment = "all",
    start: Since = None,
    end: selecting.To = None,
    baseline_from: BaselineFrom = None,
    baseline_to: BaselineTo = None,
    json: selecting.Json = False,
) -> None:
    """Name the slices in which the model has got worse, with the costliest cases."""
    from baserate.advice import explain as advice
    from baserate.advice.printing import print_json
    from baserate.cli.address import connect
    from baserate.engine.explanations import Asked
    from baserate.errors import BaserateError

    if sum(map(bool, (decisions or labels, url, state))) > 1 or (labels and not decisions):
        raise BaserateError("give one of --decisions with any --labels, --url and --state")
    asked = Asked(incident, model, segment, start, end, baseline_from, baseline_to)
    if decisions:
        result = advice.of_files(asked, config, decisions, labels or [])
    else:
        result = advice.of_monitor(asked, connect(state or url or DEFAULT_URL))
    (print_json if json else advice.show)(result)
