"""Where every model stands, in few enough words to be gathered from all workers at each refresh."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent, Severity
from baserate.incidents.wording import where
from baserate.outputs.report.words import counted, spaced

Tone = Literal["page", "notice", "unknown", "fine"]

_BY_NEED: tuple[Tone, ...] = ("page", "notice", "unknown", "fine")


@dataclass(frozen=True)
class Open:
    id: str
    severity: Severity
    title: str


@dataclass(frozen=True)
class Standing:
    name: str
    model: str
    open: list[Open] = field(default_factory=list)  # Pages first.
    decisions: int = 0
    labels: int = 0
    latest_decision: datetime | None = None
    is_judged: bool = False
    is_known: bool = True  # Whether the process that has it answered.

    @classmethod
    def of(cls, figures: Figures, others: Sequence[IncidentEvent] = ()) -> Self:
        status, name = figures.status, figures.classifier.name
        lines = [*figures.incidents, *(one for one in others if one.model == name)]
        return cls(
            name,
            figures.classifier.model_name,
            [
                Open(one.id, one.severity, incident_title(one))
                for one in sorted(lines, key=lambda one: one.severity != "page")
            ],
            status.totals.get("decisions", 0),
            status.totals.get("labels", 0),
            status.latest_decision,
            status.reference != "waiting",
        )

    @property
    def pages(self) -> int:
        return sum(one.severity == "page" for one in self.open)

    @property
    def tone(self) -> Tone:
        return self.open[0].severity if self.open else "fine" if self.is_judged else "unknown"

    @property
    def verdict(self) -> str:
        notices = counted(len(self.open) - self.pages, "notice")
        if self.pages:
            also = f" and {notices}" * (len(self.open) > self.pages)
            return f"Needs attention: {counted(self.pages, 'urgent incident')}{also}"
        if self.open:
            return f"Worth a look: {notices}"
        if not self.is_known:
            return "Being restored, or not answering"
        if not self.decisions:
            return "No decisions yet"
        return "No open incidents" if self.is_judged else "Insufficient data for a verdict"


@dataclass(frozen=True)
class Fleet:
    """What one process knows, or all of them together."""

    standings: list[Standing] = field(default_factory=list)
    # Since each process started: records read by input, and those refused, with the reason.
    records: dict[str, int] = field(default_factory=dict)
    refused: list[tuple[str, str, int]] = field(default_factory=list)
    unread: int = 0
    is_ready: bool = True

    @classmethod
    def of(
        cls, standings: Iterable[Standing], refused: Mapping[tuple[Any, str], int], **more: Any
    ) -> Self:
        by_need = sorted(
            standings, key=lambda one: (_BY_NEED.index(one.tone), -one.pages, -len(one.open))
        )
        commonest = [(*key, count) for key, count in Counter(refused).most_common() if count]
        return cls(by_need, refused=commonest, **more)

    @classmethod
    def together(cls, parts: Sequence["Fleet"], expected: Iterable[Standing]) -> Self:
        """An `expected` standing holds the place of a model that none of the parts has."""
        known = {one.name: one for part in parts for one in part.standings}
        records, refused = Counter[str](), Counter[tuple[str, str]]()
        for part in parts:
            records.update(part.records)
            refused.update({(input, reason): count for input, reason, count in part.refused})
        return cls.of(
            (known.get(one.name, one) for one in expected),
            refused,
            records=dict(records),
            unread=sum(part.unread for part in parts),
            is_ready=all(part.is_ready for part in parts),
        )

    @property
    def open(self) -> int:
        return sum(len(one.open) for one in self.standings)

    @property
    def unknown(self) -> int:
        return sum(not one.is_known for one in self.standings)

    @property
    def tone(self) -> Tone:
        tone = self.standings[0].tone if self.standings else "unknown"
        return "unknown" if tone == "fine" and not self.is_ready else tone

    def awaits_input(self, model: str) -> bool:
        """Whether that model, or without a name any, has yet to get its first decision or label."""
        own = (one for one in self.standings if model in ("", one.name, one.model))
        return any(one.is_known and not (one.decisions and one.labels) for one in own)

    def classes_of(self, model: str) -> list[Standing]:
        return [one for one in self.standings if one.model == model != one.name]


def incident_title(line: IncidentEvent) -> str:
    moved = f" ({line.features[0]})" if line.features and line.kind != "concept_shift" else ""
    return spaced(line.kind).capitalize() + moved + where(line.segment)
