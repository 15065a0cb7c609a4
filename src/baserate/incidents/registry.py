"""The open incidents, and the events that their changes give."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from baserate.config.kinds import Kind
from baserate.config.time import HOUR, to_datetime
from baserate.errors import BaserateError
from baserate.incidents.events import Closure, IncidentEvent, Severity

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
    # What a person has closed, as it stood then. While its detector still holds it to be the case
    # it is in `open` too, and is followed without a word.
    closed: dict[str, IncidentEvent] = field(default_factory=dict)

    @property
    def shown(self) -> dict[str, IncidentEvent]:
        """What is open to people."""
        return {key: event for key, event in self.open.items() if key not in self.closed}

    def key_of(self, id: str) -> str:
        for key, event in self.shown.items():
            if event.id == id:
                return key
        raise BaserateError(f"{id} is not open, or is about the input and can only be silenced")

    def apply(self, findings: list[Finding], now: int) -> None:
        for finding in findings:
            if isinstance(finding, Resolution):
                self._resolve(finding, now)
            elif finding.differs_from(self.open.get(finding.key), now):
                self._report(finding, now)

    def add_news(self, key: str, now: int, impact: str) -> None:
        self.amend(key, now, impact=impact)

    def amend(self, key: str, now: int, **changes: Any) -> None:
        self._tell(key, _next(self.open[key], now, "updated", **changes))

    def close(self, key: str, now: int, closure: Closure, reason: str) -> None:
        resolution = replace(_resolved(self.open[key], now, reason), closed_as=closure)
        self.unsent.append(resolution)
        self.closed[key] = replace(self.open[key], sequence=resolution.sequence)

    def reopen(self, key: str, event: IncidentEvent, now: int) -> None:
        """Under its old id, as it now stands. `event` has the sequence of its resolution."""
        self.closed.pop(key, None)
        latest = replace(self.open.get(key, event), sequence=event.sequence)
        self._tell(key, _next(latest, now, "firing"))

    def take_events(self) -> list[IncidentEvent]:
        events, self.unsent = self.unsent, []
        return events

    def _report(self, verdict: Verdict, now: int) -> None:
        last, onset = self.open.get(verdict.key), to_datetime(verdict.onset)
        worse = "It has got much worse. " if verdict.worse else ""
        event = IncidentEvent(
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
            summary=f"{worse}{verdict.summary[:-1]}, since {onset:%-d %b %Y %H:%M} UTC.",
            impact=verdict.impact,
            advice=verdict.advice,
            evidence={name: float(f"{value:.4g}") for name, value in verdict.evidence.items()},
            escalations=last.escalations + verdict.worse if last else 0,
        )
        if closed := self.closed.get(verdict.key):
            if not last or _goes_beyond(event, closed):
                del self.closed[verdict.key]
                self.open.pop(verdict.key, None)
                self._report(replace(verdict, worse=False), now)
                return
        elif last and not _has_escalated(event, last):
            event = replace(event, acknowledged_by=last.acknowledged_by, note=last.note)
        self._tell(verdict.key, event)

    def _tell(self, key: str, event: IncidentEvent) -> None:
        self.open[key] = event
        if key not in self.closed:
            self.unsent.append(event)

    def _resolve(self, resolution: Resolution, now: int) -> None:
        last = self.open.pop(resolution.key, None)
        if last and not self.closed.pop(resolution.key, None):
            self.unsent.append(_resolved(last, now, resolution.reason))


def _next(last: IncidentEvent, now: int, status: str, **changes: Any) -> IncidentEvent:
    changes = {"status": status, "silenced_until": None} | changes
    return replace(last, sequence=last.sequence + 1, at=to_datetime(now), **changes)


def _resolved(last: IncidentEvent, now: int, reason: str) -> IncidentEvent:
    return _next(last, now, "resolved", impact=reason, advice="Nothing to do.")


def _has_escalated(event: IncidentEvent, last: IncidentEvent) -> bool:
    return event.escalations > last.escalations or event.severity != last.severity


def _goes_beyond(event: IncidentEvent, closed: IncidentEvent) -> bool:
    """Whether it is no longer what a person closed, which makes it a new incident."""
    has_spread = event.kind == Kind.DECISIONS_STOPPED and event.segment != closed.segment
    # A concept shift's features are its diagnosis, which sharpens as the same change's labels come.
    names_more = event.kind != Kind.CONCEPT_SHIFT and not set(event.features) <= set(
        closed.features
    )
    return _has_escalated(event, closed) or has_spread or names_more
