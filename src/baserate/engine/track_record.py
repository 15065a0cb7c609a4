"""The monitor's own score: how its estimates and its incidents have fared against final labels."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from baserate.config.time import WEEK, to_datetime
from baserate.engine.state import State

OUTCOMES = {True: "borne out", False: "not borne out", None: "awaiting labels"}


@dataclass(frozen=True)
class MarkedInterval:
    """A 95% interval for a week's final figure, as given when that week ended."""

    start: datetime
    end: datetime
    figure: str
    estimate: float
    low: float
    high: float
    final: float | None
    held: bool


@dataclass(frozen=True)
class MarkedIncident:
    """Its first page or, if it never paged, its first event. Null: its labels are not all in."""

    id: str
    kind: str
    segment: str
    severity: str
    onset: datetime
    at: datetime
    odds_ratio: float | None
    final_odds_ratio: float | None
    final_roc_auc: float | None
    borne_out: bool | None

    @property
    def outcome(self) -> str:
        return OUTCOMES[self.borne_out]


@dataclass(frozen=True)
class TrackRecord:
    intervals: list[MarkedInterval]
    incidents: list[MarkedIncident]
    dismissed: dict[str, str]  # The severity of each that a person called a false alarm, by id.

    @classmethod
    def of(cls, state: State) -> Self:
        intervals = [
            MarkedInterval(
                to_datetime(week.end - WEEK), to_datetime(week.end), **vars(one), held=one.held
            )
            for week in state.estimates.marked
            for one in week.stated
        ]
        incidents = [
            MarkedIncident(
                id=claim.event.id,
                kind=claim.event.kind,
                segment=claim.event.segment,
                severity=claim.event.severity,
                onset=claim.event.onset,
                at=claim.event.at,
                odds_ratio=claim.event.evidence.get("odds_ratio"),
                final_odds_ratio=claim.final_odds_ratio,
                final_roc_auc=claim.final_roc_auc,
                borne_out=claim.borne_out,
            )
            for claim in state.claims.claims.values()
        ]
        return cls(intervals, incidents, dict(state.claims.dismissed))

    def mark_of(self, incident: str) -> MarkedIncident | None:
        """None for a kind of incident that labels cannot bear out."""
        return next((one for one in self.incidents if one.id == incident), None)

    def as_json(self, model: str) -> dict[str, object]:
        borne_out, marked = self.borne_out("page")
        return {
            "model": model,
            "summary": self.summary,
            "intervals_marked": len(self.intervals),
            "intervals_held": self.intervals_held,
            "pages_marked": marked,
            "pages_borne_out": borne_out,
        } | vars(self)

    @property
    def intervals_held(self) -> int:
        return sum(one.held for one in self.intervals)

    def borne_out(self, severity: str) -> tuple[int, int]:
        """How many incidents of that severity were, and how many have been marked."""
        marks = [one.borne_out for one in self.incidents if one.severity == severity]
        return marks.count(True), len(marks) - marks.count(None)

    @property
    def summary(self) -> str:
        right, pages = self.borne_out("page")
        parts = [f"of the last {len(self.intervals)} intervals {self.intervals_held} held"] * bool(
            self.intervals
        )
        parts += [f"{right} of {pages} pages about outcomes were borne out"] * bool(pages)
        if count := len(self.dismissed):
            were = "1 incident was" if count == 1 else f"{count} incidents were"
            parts.append(f"{were} dismissed")
        return f"{', and '.join(parts).capitalize() or 'No estimate or page has matured yet'}."
