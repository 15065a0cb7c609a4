"""`baserate note`, `log` and `undo`, and what all commands that act on a monitor share."""

import getpass
import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from baserate.cli.address import DEFAULT_URL, State, Url, connect
from baserate.console import say

By = Annotated[str | None, typer.Option(help="Who, for the log. Left out: your login name.")]
Note = Annotated[str | None, typer.Option(help="Why, for the log.")]
Model = Annotated[str | None, typer.Option(help="Left out: every model.")]
AsJson = Annotated[bool, typer.Option("--json", help="For programs.")]


def note(
    text: Annotated[str, typer.Argument(help="What happened, such as a deploy or a promotion.")],
    at: Annotated[str | None, typer.Option(help="A date or ISO 8601 time. Left out: now.")] = None,
    model: Model = None,
    by: By = None,
    url: Url = DEFAULT_URL,
    state: State = None,
) -> None:
    """Put a note on the report's charts and in Grafana."""
    act(state or url, "/v1/notes", note=text, start=at, model=model, by=by)


def log(
    model: Model = None, as_json: AsJson = False, url: Url = DEFAULT_URL, state: State = None
) -> None:
    """List the commands that a monitor was given, with who and when."""
    entries = connect(state or url).get("/v1/commands", model=model)
    entries.sort(key=lambda entry: datetime.fromisoformat(entry["at"]))
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    say("\n".join(map(describe, entries)) or "No command has been given.")


def undo(
    id: Annotated[str, typer.Argument(help="A command's id, from `baserate log`.")],
    by: By = None,
    note: Note = None,
    url: Url = DEFAULT_URL,
    state: State = None,
) -> None:
    """Take back an accept, a dismissal, a silence, a note or a reset."""
    act(state or url, f"/v1/commands/{quote(id, safe='')}/undo", by=by, note=note)


def post(
    place: str | Path, path: str, by: str | None, **fields: str | None
) -> list[dict[str, Any]]:
    body = fields | {"by": by or _login()}
    return list(connect(place, right="act").request("POST", path, json=body).json())


def act(place: str | Path, path: str, by: str | None, **fields: str | None) -> None:
    say("\n".join(map(describe, post(place, path, by, **fields))))


def describe(entry: dict[str, Any]) -> str:
    about = [entry[name] for name in ("incident", "undoes", "kind", "segment", "feature")]
    period = " to ".join(moment(entry[name]) for name in ("start", "end") if entry[name])
    what = " ".join(filter(None, [entry["verb"], *about, f"in {entry['model']}", period]))
    said = " ".join(entry["note"].split())  # An entry is one line.
    ending = f": {said}" * bool(said) + " (undone)" * entry["undone"]
    return f"{entry['id']}  {moment(entry['at'])}  {entry['by']}  {what}{ending}"


def moment(text: str | None) -> str:
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M} UTC" if text else "(none)"


def _login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
