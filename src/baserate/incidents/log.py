"""What people have told a monitor: who, when and what. Silences and notes are entries of it."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime

from baserate.incidents.events import IncidentEvent

# Years of being on call. Silences that have yet to end are kept besides, up to as many.
KEPT = 1_000


def conditions_of(segment: str) -> set[str]:
    """
    >>> sorted(conditions_of("region=eu,shop=Salt, Inc"))
    ['region=eu', 'shop=Salt, Inc']
    """
    return set(re.split(r"(?<!\\),(?=[^,=]+=)", segment))


@dataclass(frozen=True)
class Entry:
    id: str
    verb: str
    model: str
    by: str
    at: datetime  # By the wall clock.
    note: str = ""
    incident: str | None = None
    # The period of a silence or of a reference. A note has only a start.
    start: datetime | None = None
    end: datetime | None = None
    # What a silence is narrowed to.
    segment: str | None = None
    kind: str | None = None
    feature: str | None = None
    undoes: str | None = None
    undone: bool = False

    def repeats(self, earlier: "Entry") -> bool:
        """Times are left out, as those that the caller does not give follow the clock."""
        since = {name: getattr(earlier, name) for name in ("at", "start", "end", "undone")}
        return replace(self, **since) == earlier

    def is_silence_beyond(self, moment: datetime) -> bool:
        return self.verb == "silence" and not self.undone and moment < (self.end or moment)

    def silences(self, event: IncidentEvent, moment: datetime) -> bool:
        return (
            self.is_silence_beyond(moment)
            and (self.start or moment) <= moment
            and self.model == event.model
            and self.incident in (None, event.id)
            and (not self.segment or conditions_of(self.segment) <= conditions_of(event.segment))
            and self.kind in (None, event.kind)
            and self.feature in (None, *event.features)
        )


@dataclass
class CommandLog:
    entries: dict[str, Entry] = field(default_factory=dict)  # By id, the oldest first.

    @property
    def notes(self) -> list[Entry]:
        return [one for one in self.entries.values() if one.verb == "note" and not one.undone]

    def silences(self, beyond: datetime) -> list[Entry]:
        return [one for one in self.entries.values() if one.is_silence_beyond(beyond)]

    def silence_of(self, event: IncidentEvent, moment: datetime) -> Entry | None:
        """Of those in force, the one that ends last."""
        in_force = (one for one in self.entries.values() if one.silences(event, moment))
        return max(in_force, key=lambda one: one.end or moment, default=None)

    def add(self, entry: Entry) -> None:
        self.entries[entry.id] = entry
        spent = [id for id, one in self.entries.items() if not one.is_silence_beyond(entry.at)]
        for id in spent[:-KEPT]:
            del self.entries[id]
