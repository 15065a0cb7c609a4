"""The open incidents, and the events that their changes give."""

import hashlib
from dataclasses import dataclass, field, replace

from baserate.config.kinds import Kind
from baserate.config.time import HOUR, to_datetime
from baserate.incidents.events import IncidentEvent, Severity

# More features in the same verdict are worth a new event this often at most.
_FEATURES_EVERY = 12 * HOUR


@dataclass(frozen=True)
class Verdict:
    """What a detector holds to be the case. It names each of its incidents by a key of its own."""

    key: str
    kind: Kind
    segment: str
    severity: Severity
    onset: int
    summary: str
    impact: str
    advice: str
    features: list[str] = field(default_factory=list)
    evidence: dict[str, float] = field(default_factory=dict)
    news: bool = False  # Worth an event even if its kind, segment and severity stand.
    worse: bool = False  # Much worse than was said, which those who were paged must hear anew.

    def differs_from(self, last: IncidentEvent | None, now: int) -> bool:
        """Whether it is worth an event."""
        if last is None or self.news or self.worse:
            return True
        if (self.kind, self.segment) != (last.kind, last.segment):
            return True
        if (last.severity, self.severity) == ("notice", "page"):
            return True
        waited = not last.features or last.at <= to_datetime(now - _FEATURES_EVERY)
        return waited and not set(self.features) <= set(last.features)


@dataclass(frozen=True)
class Resolution:
    key: str
    reason: str = "It is back to normal."


Finding = Verdict | Resolution


def stable_id(*parts: object) -> str:
    """The same for the same event, however often it is worked out again."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


@dataclass
class Incidents:
    model: str
    open: dict[str, IncidentEvent] = field(default_factory=dict)
    unsent: list[IncidentEvent] = field(default_factory=list)

    def apply(self, findings: list[Finding], now: int) -> None:
        for finding in findings:
            if isinstance(finding, Resolution):
                self._resolve(finding, now)
            elif finding.differs_from(self.open.get(finding.key), now):
                self._report(finding, now)

    def add_news(self, key: str, now: int, impact: str) -> None:
        last = self.open[key]
        self.open[key] = replace(
            last, sequence=last.sequence + 1, status="updated", at=to_datetime(now), impact=impact
        )
        self.unsent.append(self.open[key])

    def take_events(self) -> list[IncidentEvent]:
        events, self.unsent = self.unsent, []
        return events

    def _report(self, verdict: Verdict, now: int) -> None:
        last, onset = self.open.get(verdict.key), to_datetime(verdict.onset)
        worse = "It has got much worse. " if verdict.worse else ""
        self.open[verdict.key] = IncidentEvent(
            id=last.id if last else stable_id(self.model, verdict.key, now),
            sequence=last.sequence + 1 if last else 0,
            status="updated" if last else "firing",
            kind=verdict.kind.value,
            model=self.model,
            segment=verdict.segment,
            # Whoever was paged must hear the rest, so severity never falls.
            severity="page" if last and last.severity == "page" else verdict.severity,
            features=list(verdict.features),
            at=to_datetime(now),
            onset=onset,
            summary=f"{worse}{verdict.summary[:-1]}, since {onset:%-d %b %H:%M} UTC.",
            impact=verdict.impact,
            advice=verdict.advice,
            evidence={name: float(f"{value:.4g}") for name, value in verdict.evidence.items()},
            escalations=last.escalations + verdict.worse if last else 0,
        )
        self.unsent.append(self.open[verdict.key])

    def _resolve(self, resolution: Resolution, now: int) -> None:
        if resolution.key in self.open:
            self.add_news(resolution.key, now, resolution.reason)
            last = self.open.pop(resolution.key)
            self.unsent[-1] = replace(last, status="resolved", advice="Nothing to do.")
