"""`baserate incident`: see incidents, and answer them."""

import json
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any
from urllib.parse import quote

import typer

from baserate.cli.acting import AsJson, By, Model, Note, act, describe, moment
from baserate.cli.address import DEFAULT_URL, State, Url, connect
from baserate.console import say
from baserate.errors import BaserateError

incident = typer.Typer(help="See a monitor's incidents, and answer them.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(help="From `baserate incident list`.")]


@incident.command("list")
def list_open(
    model: Model = None, as_json: AsJson = False, url: Url = DEFAULT_URL, state: State = None
) -> None:
    """The open incidents, pages first."""
    import msgspec

    from baserate.incidents.events import IncidentEvent
    from baserate.incidents.log import CommandLog, Entry

    client = connect(state or url)
    found = sorted(
        client.get("/v1/incidents", model=model), key=lambda one: one["severity"] != "page"
    )
    if as_json:
        print(json.dumps(found, indent=2))
        return
    silences = client.get("/v1/silences", model=model)
    log = CommandLog(
        {f"{one['model']}/{one['id']}": msgspec.convert(one, Entry) for one in silences}
    )
    for one in found:
        silence = log.silence_of(msgspec.convert(one, IncidentEvent), datetime.now(UTC))
        say(_heading(one, msgspec.to_builtins(silence)))
    if not found:
        say("No incident is open.")


@incident.command()
def show(id: Id, as_json: AsJson = False, url: Url = DEFAULT_URL, state: State = None) -> None:
    """One incident, open or resolved, with its history."""
    found = connect(state or url).get(_path(id))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    say(f"{_heading(found, found['silence'])}\n  {found['impact']}\n  {found['advice']}\n\nHistory")
    for before, line in pairwise([dict[str, Any](), *found["lines"]]):
        say(f"  {moment(line['at'])}  {_news(line, before)}")
    if found["commands"]:
        say("\n  ".join(["\nCommands", *map(describe, found["commands"])]))


@incident.command()
def acknowledge(
    id: Id, by: By = None, note: Note = None, url: Url = DEFAULT_URL, state: State = None
) -> None:
    """Say who has it: on the page, and to the receivers that were told of it."""
    act(state or url, f"{_path(id)}/acknowledge", by=by, note=note)


@incident.command()
def accept(
    id: Id, by: By = None, note: Note = None, url: Url = DEFAULT_URL, state: State = None
) -> None:
    """This change is the normal now, for its features and segment only."""
    act(state or url, f"{_path(id)}/accept", by=by, note=note)


@incident.command()
def dismiss(
    id: Id, by: By = None, note: Note = None, url: Url = DEFAULT_URL, state: State = None
) -> None:
    """It is a false alarm, which the same evidence will not reopen."""
    act(state or url, f"{_path(id)}/dismiss", by=by, note=note)


@incident.command()
def silence(
    id: Annotated[str | None, typer.Argument(help="Left out: all that match the options.")] = None,
    length: Annotated[str | None, typer.Option("--for", help="A duration, such as 4h.")] = None,
    until: Annotated[str | None, typer.Option(help="A date or ISO 8601 time.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="Left out: now.")] = None,
    model: Model = None,
    segment: Annotated[str | None, typer.Option(help="Such as region=eu.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as covariate_shift.")] = None,
    feature: Annotated[str | None, typer.Option(help="One that the incident names.")] = None,
    by: By = None,
    note: Note = None,
    url: Url = DEFAULT_URL,
    state: State = None,
) -> None:
    """Hold back webhooks for a time. What is still open afterwards is delivered."""
    matched = {"model": model, "segment": segment, "kind": kind, "feature": feature}
    if id and any(matched.values()):
        raise BaserateError("give an incident's id, or what to match, but not both")
    period = {"start": start, "until": until, "for": length}
    act(
        state or url,
        f"{_path(id)}/silence" if id else "/v1/silences",
        by=by,
        note=note,
        **period,
        **matched,
    )


def _path(id: str) -> str:
    return f"/v1/incidents/{quote(id, safe='')}"


def _news(line: dict[str, Any], before: dict[str, Any]) -> str:
    if line["status"] == "resolved":
        return f"resolved: {line['impact']}"
    if line["silenced_until"]:
        return f"silenced until {moment(line['silenced_until'])}"
    if line["acknowledged_by"] not in (None, before.get("acknowledged_by")):
        return f"acknowledged by {line['acknowledged_by']}"
    return f"{line['status']}: {line['severity']}, {line['kind']}. {line['summary']}"


def _heading(line: dict[str, Any], silence: dict[str, Any] | None) -> str:
    state = "resolved" if line["status"] == "resolved" else line["severity"]
    where = f"{line['model']}, {line['segment']}"
    parts = [f"{line['id']}  {state}: {line['kind']} in {where}", line["summary"]]
    if line["acknowledged_by"]:
        parts.append(f"Acknowledged by {line['acknowledged_by']}. {line['note']}".strip())
    if silence:
        parts.append(f"Silenced by {silence['by']} until {moment(silence['end'])}.")
    return "\n  ".join(parts)
