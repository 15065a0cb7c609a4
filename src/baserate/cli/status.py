"""`baserate status`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import typer

from baserate.cli.acting import AsJson, moment
from baserate.cli.address import DEFAULT_URL, State, Url, connect
from baserate.console import say

_REFERENCE = {
    "waiting": "insufficient data for a reference yet",
    "learning": "reference {:.0%} complete",
    "maturing": "reference complete, awaiting its labels",
    "ready": "reference ready",
}


def status(url: Url = DEFAULT_URL, as_json: AsJson = False, state: State = None) -> None:
    """Show how a running monitor and its models stand. Exits 1 if it is not ready."""
    from baserate.runtime.http.client import RefusedError

    client = connect(state or url)
    found = {"process": client.get("/v1/status"), "models": [], "incidents": []}
    try:
        found |= {name: client.get(f"/v1/{name}") for name in ("models", "incidents")}
    except RefusedError as error:
        found["error"] = str(error)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        say("\n".join(_describe(str(state or client.url), found)))
    raise typer.Exit(0 if found["process"]["ready"] and "error" not in found else 1)


def _describe(place: str, found: dict[str, Any]) -> Iterator[str]:
    process = found["process"]
    yield f"{place} is {'ready' if process['ready'] else 'not ready'}"
    yield from (f"  {line}" for line in _process_lines(process))
    if "error" in found:
        yield f"  {found['error']}"
    for model in found["models"]:
        incidents = [one for one in found["incidents"] if one["model"] == model["model"]]
        yield ""
        yield f"{model['model']}, open incidents: {len(incidents)}"
        yield from (f"  {line}" for line in _model_lines(model))
        for one in sorted(incidents, key=lambda one: one["severity"] != "page"):
            yield f"  {one['severity']}: {one['kind']} in {one['segment']} ({one['id']})"
            yield f"    {one['summary']}"


def _process_lines(process: dict[str, Any]) -> Iterator[str]:
    if (restored := process.get("restore_progress", 1)) < 1:
        yield f"restoring: {restored:.0%}"
    if committed_at := process.get("committed_at"):
        yield f"last commit {moment(datetime.fromtimestamp(committed_at / 1e6, UTC).isoformat())}"
    if "state_bytes" in process:
        free = process.get("disk_free_bytes", 0)
        yield f"{process['state_bytes'] / 1e6:,.1f} MB on disk, {free / 1e6:,.0f} MB free"
    if "lag" in process:
        yield f"{sum(process['lag'].values()):,} records yet to be read"
    for cause, count in process.get("rejected", {}).items():
        input, _, reason = cause.partition("/")
        if count:
            yield f"refused {count:,} {input}: {reason}"
    for name, depth in process.get("outbox_depth", {}).items():
        deliveries = process.get("deliveries", {})
        delivered, dropped = (
            deliveries.get(f"{name}/{one}", 0) for one in ("delivered", "dropped")
        )
        yield f"webhook {name}: {depth:,} waiting, {delivered:,} delivered, {dropped:,} dropped"


def _model_lines(model: dict[str, Any]) -> Iterator[str]:
    totals = model["totals"]
    yield (
        f"{totals.get('decisions', 0):,} decisions, {totals.get('joined_labels', 0):,} labels; "
        f"{model['waiting_labels']:,} more labels await their decision and "
        f"{model['orphan_labels']:,} never found it"
    )
    yield f"latest event {moment(model['clock'])}, judged until {moment(model['judged_until'])}"
    yield _REFERENCE[model["reference"]].format(model["reference_progress"])
