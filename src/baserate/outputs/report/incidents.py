"""Each incident as a whole, from its lines, its triggers and what people did about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from baserate.engine.figures import Figures
from baserate.engine.track_record import MarkedIncident
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import Entry
from baserate.remedy.trigger import Trigger
from baserate.slices.explanation import Explanation

# A deploy this long before an onset may be its cause.
_NOTES_BEFORE = timedelta(days=2)
_MOST_FIELDS = 12


@dataclass(frozen=True)
class Incident:
    lines: list[IncidentEvent]
    triggers: list[Trigger]
    mark: MarkedIncident | None
    silence: Entry | None

    @property
    def id(self) -> str:
        return self.first.id

    @property
    def first(self) -> IncidentEvent:
        return self.lines[0]

    @property
    def verdict(self) -> IncidentEvent:
        """The last line before any resolution, which still says what it cost."""
        return next((one for one in self.lines[::-1] if one.status != "resolved"), self.lines[-1])

    @property
    def resolution(self) -> IncidentEvent | None:
        return self.lines[-1] if self.lines[-1].status == "resolved" else None

    @property
    def escalations(self) -> list[IncidentEvent]:
        """The lines that said that it had got much worse."""
        return [line for last, line in pairwise(self.lines) if line.escalations > last.escalations]

    @property
    def onset(self) -> datetime:
        return min(self.first.onset, self.verdict.onset)

    @property
    def end(self) -> datetime | None:
        return self.resolution.at if self.resolution else None

    @property
    def changes(self) -> Iterator[IncidentEvent]:
        """Without the lines that only record a command."""
        yield self.first
        for last, line in pairwise(self.lines):
            said = [(one.summary, one.impact) for one in (last, line)]
            if said[0] != said[1] or line.status != "updated":
                yield line

    def fields_to_show(self, explanation: Explanation) -> list[str]:
        """Of its examples: those of the slices first, and then those that it names."""
        sliced = [condition["field"] for one in explanation.slices for condition in one.where]
        held = explanation.cases[0].features
        fields = dict.fromkeys([*sliced, *self.verdict.features, *held])
        return [one for one in fields if one in held][:_MOST_FIELDS]

    def commands(self, figures: Figures) -> list[Entry]:
        """Those about it, and the model's notes of its time."""

        def is_about(entry: Entry) -> bool:
            if entry.verb != "note":
                return entry.incident == self.id or entry is self.silence
            at = entry.start or entry.at
            return self.onset - _NOTES_BEFORE <= at <= (self.end or at)

        return [*filter(is_about, figures.commands.entries.values())]


def incidents_of(figures: Figures, others: Sequence[IncidentEvent] = ()) -> list[Incident]:
    """The newest first. An open one may be older than the lines that are kept.

    `others` are any that the runtime itself has open.
    """
    lines: dict[str, dict[int, IncidentEvent]] = {}
    for line in (*figures.alerts, *figures.incidents, *others):
        if line.model == figures.classifier.name:
            lines.setdefault(line.id, {})[line.sequence] = line
    triggers: dict[str, list[Trigger]] = {}
    for trigger in figures.triggers:
        triggers.setdefault(trigger.incident, []).append(trigger)
    incidents = []
    for id, own in lines.items():
        *_, last = told = list(own.values())
        is_open = last.status != "resolved"
        silence = figures.commands.silence_of(last, datetime.now(UTC)) if is_open else None
        incidents.append(Incident(told, triggers.get(id, []), figures.record.mark_of(id), silence))
    return sorted(incidents, key=lambda one: one.first.at, reverse=True)
