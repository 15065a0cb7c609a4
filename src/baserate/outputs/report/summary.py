"""What the page says of one model, before any chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, Literal

import pandas as pd

from baserate.config.rules import MATURED
from baserate.config.time import DAY
from baserate.engine.figures import EVERY_VERSION, Figures
from baserate.engine.status import Status
from baserate.engine.track_record import MarkedIncident, TrackRecord
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import Entry
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.columns import HEADLINE
from baserate.outputs.report.words import counted, period, spaced
from baserate.outputs.segments import longest_window, segment_rows
from baserate.remedy.trigger import Trigger

Tone = Literal["page", "notice", "unknown", "fine"]
Row = dict[Any, Any]

_BY_URGENCY: tuple[Tone, ...] = ("page", "notice", "fine", "unknown")
# Totals that the heading gives, or that are no oddity.
_USUAL_TOTALS = ("decisions", "labels", "joined_labels")
_MOST_NAMED = 12
_MOST_VERSIONS = 6
# Under a month of labels, a month's curve says little that the daily chart does not.
_VINTAGES_FROM = 28 * DAY
_TILES = [*HEADLINE, "amount_caught", "amount_missed", "recall_by_amount", "precision_by_amount"]
_TILES += ["approved_bad_rate", "actual_to_expected"]


@dataclass(frozen=True)
class Incident:
    first: IncidentEvent
    verdict: IncidentEvent  # The last line before any resolution, which still says what it cost.
    resolution: IncidentEvent | None
    triggers: list[Trigger]
    escalations: list[IncidentEvent]  # The lines that said that it had got much worse.
    mark: MarkedIncident | None
    silence: Entry | None


@dataclass(frozen=True)
class Summary:
    name: str
    status: Status
    tone: Tone
    verdict: str
    open: list[Incident]
    past: list[Incident]
    other_triggers: list[Trigger]
    # Sentences about the data, each with whether it is a warning.
    notes: list[tuple[bool, str]]
    window: str
    # The rows of segment `all`: by window, and by model version in the longest window.
    windows: dict[str, Row]
    versions: list[Row]
    actions: list[Row]
    degraded: list[Row]
    record: TrackRecord
    shows_approvals: bool
    # By segment: each ratio to the rest, with the ends of its interval.
    gaps: list[tuple[str, list[list[float]]]]

    @property
    def urgency(self) -> int:
        return _BY_URGENCY.index(self.tone)

    @property
    def basis(self) -> str:
        """What the longest window's estimates rest on; empty if it has no decisions."""
        return str(self.windows.get(self.window, {}).get("estimate_basis", ""))


def summarise(figures: Figures, other_incidents: list[IncidentEvent]) -> Summary:
    status, window = figures.status, longest_window(figures)
    incidents = incidents_of(figures, other_incidents)
    still_open = sorted(
        (one for one in incidents if not one.resolution),
        key=lambda one: one.verdict.severity != "page",
    )
    table = figures.windows()
    rows = with_shown_intervals(table[table["segment"] == "all"], _TILES).to_dict("records")
    whole = {row["window"]: row for row in rows if row["model_version"] == EVERY_VERSION}
    versions = [row for row in rows if row["window"] == window and row is not whole[window]]
    known = {one.first.id for one in incidents}
    return Summary(
        figures.classifier.name,
        status,
        *_verdict(status, still_open),
        open=still_open,
        past=[one for one in incidents if one.resolution],
        other_triggers=[one for one in figures.triggers[::-1] if one.incident not in known],
        notes=list(_notes(status)) if status.start else [],
        window=window,
        windows={name: whole[name] for name in figures.spans if name in whole},
        versions=sorted(versions, key=lambda row: -row["decisions"])[:_MOST_VERSIONS],
        actions=figures.actions(window).to_dict("records"),
        degraded=figures.tagged("degraded", window).to_dict("records"),
        record=figures.record,
        shows_approvals=shows_approvals(figures),
        gaps=_gaps(figures, window),
    )


def shows_approvals(figures: Figures) -> bool:
    """For slow outcomes, which have vintages, and where alerts have none."""
    is_slow = figures.classifier.model.labels.horizon >= _VINTAGES_FROM
    return is_slow or "unidentified" in figures.windows()["estimate_basis"].array


def _gaps(figures: Figures, window: str) -> list[tuple[str, list[list[float]]]]:
    """Recall and false positives are of the matured week, as groups' labels may differ in speed."""
    parts = [
        segment_rows(figures, over).filter(like=f"{name}_vs_rest")
        for name, over in (("alert_rate", window), ("recall", MATURED), ("fpr", MATURED))
    ]
    table = pd.concat(parts, axis=1).dropna(how="all")
    least = pd.concat([table.filter(like="_low"), 1 / table.filter(like="_high")], axis=1)
    widest = table.loc[least.max(axis=1).nlargest(_MOST_NAMED).index]
    return list(zip(widest.index, widest.to_numpy().reshape(-1, 3, 3).tolist(), strict=True))


def incidents_of(figures: Figures, others: list[IncidentEvent]) -> list[Incident]:
    """The newest first. An open one may be older than the lines that are kept."""
    lines: dict[str, list[IncidentEvent]] = {}
    for alert in (*figures.alerts, *figures.incidents, *others):
        lines.setdefault(alert.id, []).append(alert)
    triggers: dict[str, list[Trigger]] = {}
    for trigger in figures.triggers:
        triggers.setdefault(trigger.incident, []).append(trigger)
    incidents = []
    for id, own in lines.items():
        verdicts = [line for line in own if line.status != "resolved"] or own
        resolution = own[-1] if own[-1].status == "resolved" else None
        worse = [line for last, line in pairwise(own) if line.escalations > last.escalations]
        mark = figures.record.mark_of(id)
        silence = None if resolution else figures.commands.silence_of(own[-1], datetime.now(UTC))
        incidents.append(
            Incident(own[0], verdicts[-1], resolution, triggers.get(id, []), worse, mark, silence)
        )
    return sorted(incidents, key=lambda one: one.first.at, reverse=True)


def _verdict(status: Status, incidents: list[Incident]) -> tuple[Tone, str]:
    pages = sum(one.verdict.severity == "page" for one in incidents)
    notices = counted(len(incidents) - pages, "notice")
    if pages:
        also = f" and {notices}" if len(incidents) > pages else ""
        return "page", f"Needs attention: {counted(pages, 'page')}{also} open"
    if incidents:
        return "notice", f"Worth a look: {notices} open"
    if status.start is None:
        return "unknown", "No decisions yet"
    if status.reference == "waiting":
        return "unknown", "Insufficient data for a verdict"
    return "fine", "No open incidents"


def _notes(status: Status) -> Iterator[tuple[bool, str]]:
    yield status.reference == "waiting", _reference(status)
    if status.always_null_features:
        yield True, f"Always null, so not watched: {_some(status.always_null_features)}."
    if status.overflow_segments:
        yield True, f"Values past max_segments are counted in {_some(status.overflow_segments)}."
    if status.orphan_labels:
        yield True, f"{counted(status.orphan_labels, 'orphan label')} never found a decision."
    if status.waiting_labels:
        yield False, f"Still waiting for a decision: {counted(status.waiting_labels, 'label')}."
    oddities = [
        f"{what if ':' in what else spaced(what)} ({count:,})"
        for what, count in sorted(status.totals.items(), key=lambda item: -item[1])
        if count and what not in _USUAL_TOTALS
    ]
    if oddities:
        yield False, f"Also counted: {_some(oddities)}."


def _reference(status: Status) -> str:
    if status.reference == "waiting":
        return "There is no reference yet, so metrics are counted but no shift is looked for."
    source = "a validation file"
    if status.reference_start and status.reference_end and has_reference_period(status):
        source = period(status.reference_start, status.reference_end)
    caveat = {
        "learning": f" It is {status.reference_progress:.0%} complete, so verdicts are cautious.",
        "maturing": " Some of its labels are still to come.",
    }
    return f"The reference is {source}.{caveat.get(status.reference, '')}"


def has_reference_period(status: Status) -> bool:
    """A validation file is given a period long before the stream."""
    return bool(status.start and status.reference_end and status.reference_end > status.start)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
