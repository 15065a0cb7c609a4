"""`baserate reference reset`."""

import sys
from functools import partial
from typing import Annotated

import typer

from baserate.cli.acting import By, Note, moment, post
from baserate.cli.address import DEFAULT_URL, State, Url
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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even at a terminal.")] = False,
    by: By = None,
    note: Note = None,
    url: Url = DEFAULT_URL,
    state: State = None,
) -> None:
    """Learn everything anew from a period. For one change, use `baserate incident accept`."""
    send = partial(
        post, state or url, "/v1/reference", by, model=model, start=start, end=end, note=note
    )
    for plan in send(dry_run="true"):
        say(f"Verdicts on shift in {plan['model']} resume at {moment(plan['verdicts_resume'])}.")
        for one in plan["closes"]:
            say(f"  It closes the {one['severity']} {one['id']}: {one['summary']}")
    if dry_run:
        return
    if sys.stdin.isatty() and not yes:
        typer.confirm("Reset the reference?", abort=True)
    for period in send():
        say(f"The reference of {period['model']} is now {period['start']} to {period['end']}.")
    say(f"For a week, `baserate undo {period['id']}` takes it back.")
