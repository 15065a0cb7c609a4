"""`baserate reference reset`."""

from typing import Annotated

import typer

from baserate.cli.address import DEFAULT_URL, Url, connect
from baserate.console import say

reference = typer.Typer(help="Change what a running monitor takes as normal.", no_args_is_help=True)


@reference.command()
def reset(
    model: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", help="A date or ISO 8601 time. Left out: the latest event's hour."),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", help="May be in the future. Left out: as long as `reference.first`."),
    ] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Accept a period as the new normal. It is durable once the command returns."""
    given = {"model": model, "start": start, "end": end}
    query = {name: value for name, value in given.items() if value}
    for period in connect(url).request("POST", "/v1/reference", params=query).json():
        say(f"The reference of {period['model']} is now {period['start']} to {period['end']}.")
