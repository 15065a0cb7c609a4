"""Incidents about the decisions' flow: a stop, a break in volume, or more alerts than reviewers."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.timeline import PULSES_PER_HOUR
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.incidents.wording import where
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.stats.rhythm import LENGTHS, Beat
from baserate.shift.traffic import Traffic

# Decisions have stopped below this share of the usual.
_STOPPED_SHARE = 0.01
# Volume has broken at a quarter or four times the usual, over three or six hours.
_VOLUME_FACTOR = 4
_VOLUME_WINDOWS = np.isin(LENGTHS, [3, 6])
# Only a segment with this share of the traffic is missed; it, or a gap, with this many due.
_LARGE_SEGMENT, _MISSED_DECISIONS = 0.05, 100
# A gap across the turn of an hour empties neither hour, so it is looked for in pulses.
_GAP_PULSES = 3 * PULSES_PER_HOUR // 4
# Alerts exceed the review capacity from this factor, and are within it again below the second.
_OVER_CAPACITY, _WITHIN_CAPACITY = 1.1, 0.95


@dataclass(frozen=True)
class Break:
    segment: int
    onset: int
    stopped: bool
    observed: float
    usual: float


@dataclass
class VolumeDetector(Detector):
    standing: Break | None = None

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        traffic, now, findings = step.span.traffic, step.now, list[Finding]()
        beat, standing = traffic.decisions.beat(now), self.standing
        found = _stop(beat, now) or _gap(traffic, now) or _change(beat, now)
        if standing and beat.is_back(standing.segment) and not _change(beat, now):
            self.standing = None
            findings.append(Resolution("volume"))
        elif found and (not standing or (found.stopped and found.segment == 0)):
            self.standing = replace(found, onset=standing.onset) if standing else found
            names = traffic.view.counts.vocabulary.segments.names
            findings.append(_verdict(self.standing, names[found.segment]))
        if capacity := traffic.view.model.review_capacity:
            findings += _watch_capacity(traffic, capacity, now)
        return findings


def _break(beat: Beat, now: int, window: int, segment: int, stopped: bool) -> Break:
    onset = (now + 1 - int(LENGTHS[window])) * HOUR
    observed, usual = beat.observed[window, segment], beat.middle[window, segment]
    return Break(segment, onset, stopped, float(observed), float(usual))


def _stop(beat: Beat, now: int) -> Break | None:
    large = beat.low >= np.maximum(_LARGE_SEGMENT * beat.low[:, :1], _MISSED_DECISIONS)
    large[:, 0] = True
    stopped = beat.fell_below(_STOPPED_SHARE) & large
    for segment in np.flatnonzero(stopped.any(axis=0)).tolist():
        if not beat.is_back(segment):
            return _break(beat, now, int(stopped[:, segment].argmax()), segment, stopped=True)
    return None


def _change(beat: Beat, now: int) -> Break | None:
    if not beat.weekly:
        return None
    fell = beat.fell_below(1 / _VOLUME_FACTOR)[:, 0] & _VOLUME_WINDOWS
    broke = beat.rose_above(_VOLUME_FACTOR)[:, 0] & _VOLUME_WINDOWS
    if fell.any() and not beat.is_back(0):
        broke |= fell
    return _break(beat, now, int(broke.argmax()), 0, stopped=False) if broke.any() else None


def _gap(traffic: Traffic, now: int) -> Break | None:
    """A run of empty pulses from the last hour into this one, where no earlier day had one."""
    turn = (now - traffic.first) * PULSES_PER_HOUR
    before = np.flatnonzero(traffic.pulses[turn - PULSES_PER_HOUR : turn])
    after = np.flatnonzero(traffic.pulses[turn : turn + PULSES_PER_HOUR])
    if not (len(before) and len(after)):
        return None
    start, end = turn - PULSES_PER_HOUR + int(before[-1]) + 1, turn + int(after[0])
    if end - start < _GAP_PULSES:
        return None
    lags = PULSES_PER_HOUR * traffic.decisions.lags(now)
    usual = min((traffic.pulses[start - lag : end - lag].sum() for lag in lags), default=0)
    onset = traffic.first * HOUR + start * HOUR // PULSES_PER_HOUR
    return Break(0, onset, True, 0, float(usual)) if usual >= _MISSED_DECISIONS else None


def _verdict(found: Break, segment: str) -> Verdict:
    what = "stopped" if found.stopped else "changed in volume"
    fewer = found.observed < found.usual
    return Verdict(
        key="volume",
        kind=Kind.DECISIONS_STOPPED if found.stopped else Kind.VOLUME_CHANGED,
        segment=segment,
        severity="page" if found.stopped else "notice",
        onset=found.onset,
        summary=f"Decisions{where(segment)} have {what}: {found.observed:,.0f} came where "
        f"{found.usual:,.0f} are usual.",
        impact="What is not logged is not monitored." if fewer else "Reviews grow with it.",
        advice="Check the service that makes the decisions, and the path by which they are logged.",
        evidence={"decisions": found.observed, "usual": found.usual},
    )


def _watch_capacity(traffic: Traffic, capacity: int, now: int) -> list[Finding]:
    today, daily_this_week = (
        float(traffic.actions.total(now + 1 - 24 * days, now + 1)[:-1] @ traffic.view.alerting)
        / days
        for days in (1, 7)
    )
    if today > _OVER_CAPACITY * capacity:
        verdict = Verdict(
            key="capacity",
            kind=Kind.REVIEW_CAPACITY_EXCEEDED,
            segment="all",
            severity="page",
            onset=(now - 23) * HOUR,
            summary=f"There were {today:,.0f} alerts in a day, against room for {capacity:,}.",
            impact=f"The backlog grows by about {today - capacity:,.0f} a day.",
            advice="Add reviewers, or raise the threshold: `baserate threshold` shows the cost.",
            evidence={"alerts_per_day": today, "capacity": capacity},
        )
        return [verdict]
    within = max(today, daily_this_week) < _WITHIN_CAPACITY * capacity
    return [Resolution("capacity")] if within else []
