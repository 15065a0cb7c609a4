"""The open incidents, and the alert lines that their changes give."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Literal

from baserate.config.time import HOUR, to_datetime
from baserate.incidents.events import IncidentEvent, Severity

# More features in the same verdict are worth a new line this often at most.
_FEATURES_EVERY = 12 * HOUR


@dataclass(frozen=True)
class Verdict:
    """What a detector holds to be the case."""

    kind: str
    segment: str
    severity: Severity
    onset: int
    summary: str
    impact: str
    advice: str
    features: list[str] = field(default_factory=list)
    evidence: dict[str, float] = field(default_factory=dict)


def stable_id(*parts: object) -> str:
    """The same for the same event, however often it is worked out again."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


@dataclass
class Incidents:
    """Each detector names its incidents by a key of its own."""

    model: str
    open: dict[str, IncidentEvent] = field(default_factory=dict)
    unsent: list[IncidentEvent] = field(default_factory=list)

    def differs(self, key: str, verdict: Verdict, now: int) -> bool:
        """Whether the verdict is worth a line."""
        last = self.open.get(key)
        if last is None or (verdict.kind, verdict.segment) != (last.kind, last.segment):
            return True
        if (last.severity, verdict.severity) == ("notice", "page"):
            return True
        waited = not last.features or last.at <= to_datetime(now - _FEATURES_EVERY)
        return waited and not set(verdict.features) <= set(last.features)

    def report(self, key: str, verdict: Verdict, now: int, news: bool = False) -> None:
        """Open the incident, or update it if the verdict differs or there is `news`."""
        if not (news or self.differs(key, verdict, now)):
            return
        last = self.open.get(key)
        # Whoever was paged must hear the rest, so severity never falls.
        severity = "page" if last and last.severity == "page" else verdict.severity
        status: Literal["firing", "updated"] = "updated" if last else "firing"
        alert = IncidentEvent(
            id=last.id if last else stable_id(self.model, key, now),
            sequence=last.sequence + 1 if last else 0,
            status=status,
            kind=verdict.kind,
            model=self.model,
            segment=verdict.segment,
            severity=severity,
            features=list(verdict.features),
            at=to_datetime(now),
            onset=to_datetime(verdict.onset),
            summary=f"{verdict.summary[:-1]}, since {to_datetime(verdict.onset):%-d %b %H:%M} UTC.",
            impact=verdict.impact,
            advice=verdict.advice,
            evidence={name: float(f"{value:.4g}") for name, value in verdict.evidence.items()},
        )
        self.open[key] = alert
        self.unsent.append(alert)

    def add_news(self, key: str, now: int, impact: str) -> None:
        last = self.open[key]
        self.open[key] = replace(
            last, sequence=last.sequence + 1, status="updated", at=to_datetime(now), impact=impact
        )
        self.unsent.append(self.open[key])

    def resolve(self, key: str, now: int, reason: str = "It is back to normal.") -> None:
        if key in self.open:
            self.add_news(key, now, reason)
            self.unsent[-1] = replace(
                self.open.pop(key), status="resolved", advice="Nothing to do."
            )

    def take_alerts(self) -> list[IncidentEvent]:
        alerts, self.unsent = self.unsent, []
        return alerts


def where(segment: str) -> str:
    return "" if segment == "all" else f" in {segment}"
