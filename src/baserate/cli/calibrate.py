"""`baserate calibrate`."""

from typing import Annotated

import typer

from baserate.cli import selecting


def calibrate(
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
    split: Annotated[
        str | None,
        typer.Option(help="Fit before this time and judge after it. By default halfway."),
    ] = None,
    json: selecting.Json = False,
) -> None:
    """Fit calibrators on earlier decisions, and give the simplest that gains on later ones."""
    from baserate.advice import calibrate as advice
    from baserate.advice.printing import print_json
    from baserate.advice.selection import Period, select
    from baserate.advice.sources import open_source

    period, middle = Period.parse(start, end, last), Period.parse(split, None, None).start
    with open_source(config, decisions, labels, url) as source:
        result = advice.calibrate(select(source, model, version, period), segment, middle)
    (print_json if json else advice.show)(result)
