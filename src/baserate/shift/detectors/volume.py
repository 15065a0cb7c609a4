"""Incidents about the decisions' flow: a stop, a break in volume, or more alerts than reviewers."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import PULSES_PER_HOUR
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.incidents.wording import where
from baserate.shift.breaks import WITHDRAWN, Break
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.span import Span
from baserate.shift.stats.deliveries import BREAK_FACTOR, DAY, PERIODS, WEEK
from baserate.shift.stats.rhythm import LASTING_HOURS, LENGTHS, NEGLIGIBLE
from baserate.shift.stats.windows import running
from baserate.shift.traffic import LOOK_BACK, Traffic, decisions_by_segment

_VOLUME, _CAPACITY = "volume", "capacity"
# Only a segment with this share of the traffic is missed; it, or a gap, with this many due.
_LARGE_SEGMENT, _MISSED_DECISIONS = 0.05, 100
# A gap across the turn of an hour empties neither hour, so it is looked for in pulses.
_GAP_PULSES = 3 * PULSES_PER_HOUR // 4
# Alerts exceed the review capacity from this factor, and are within it again below the second.
_OVER_CAPACITY, _WITHIN_CAPACITY = 1.1, 0.95
# A day's count passes this many standard errors about once in two years.
_SAMPLING_SIGMAS = 3


@dataclass
class VolumeDetector(Detector):
    standing: Break | None = None
    ended: int = 0

    def recheck(self, counts: Counts, model: Model) -> list[Finding]:
        if (standing := self.standing) is None:
            return []
        came = decisions_by_segment(counts.timeline, standing.start, standing.end)
        if not counts.vocabulary.segments.is_configured(standing.series, model):
            reason = "The segment is no longer in the configuration."
        elif standing.is_disproved_by(came[:, standing.series].sum()):
            reason = WITHDRAWN
        else:
            return []
        self.standing = None
        return [Resolution(_VOLUME, reason)]

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        if step.view.counts.is_past_the_input(step.now):
            return []
        return [*self._judge_flow(step), *_judge_capacity(step)]

    def _judge_flow(self, step: Step) -> list[Finding]:
        traffic, now, standing = step.span.traffic, step.now, self.standing
        stop, change = self._stop(traffic, 0, now), self._change(traffic, now)
        if standing is None:
            stop = stop or self._segment_stop(step) or self._gap(step)
            self.standing = found = stop or change
            names = step.view.counts.vocabulary.segments.names
            return [_verdict(found, names[found.series], stopped=bool(stop))] if found else []
        if stop:
            said = step.open[_VOLUME]
            if (said.kind, said.segment) == (Kind.DECISIONS_STOPPED, "all"):
                return []
            self.standing = stop
            return [replace(_verdict(stop, "all", stopped=True), onset=standing.start * HOUR)]
        since = max(standing.end, now + 1 - LOOK_BACK)
        came = traffic.by_segment(since, now + 1)[:, standing.series].sum()
        if change or not standing.is_over(
            traffic.of_decisions(standing.series, now).windows(now), came
        ):
            return []
        self.standing, self.ended = None, now
        return [Resolution(_VOLUME)]

    def _stop(self, traffic: Traffic, segment: int, now: int) -> Break | None:
        if not (rhythm := traffic.of_decisions(segment, now)).is_amiss(now):
            return None
        windows = rhythm.windows(now)
        stopped = windows.fell_to(NEGLIGIBLE)
        if segment:
            whole = traffic.of_decisions(0, now).windows(now)
            stopped &= windows.low >= np.maximum(_LARGE_SEGMENT * whole.low, _MISSED_DECISIONS)
        return Break.shortest(stopped, windows, segment, self.ended)

    def _segment_stop(self, step: Step) -> Break | None:
        traffic, now = step.span.traffic, step.now
        if now not in step.span.once(_hours_with_a_lull):
            return None
        hourly = traffic.by_segment(now + 1 - PERIODS * WEEK, now + 1)
        if not hourly[-1, 0]:  # Whether anything at all should have come is judged in `all`.
            return None
        silent = hourly[-1] <= NEGLIGIBLE * hourly.max(axis=0)
        totals = hourly.sum(axis=0)
        large = totals >= _LARGE_SEGMENT * totals[0]
        for segment in np.flatnonzero(silent & large).tolist():
            if step.view.counts.vocabulary.segments.is_configured(segment, step.view.model) and (
                found := self._stop(traffic, segment, now)
            ):
                return found
        return None

    def _change(self, traffic: Traffic, now: int) -> Break | None:
        """In the two shortest windows that are long enough to hold hours of a delivery."""
        rhythm = traffic.of_decisions(0, now)
        if rhythm.period == DAY or not rhythm.is_amiss(now):
            return None
        windows = rhythm.windows(now)
        broken = windows.rose() | windows.fell_to(1 / BREAK_FACTOR)
        long_enough = LASTING_HOURS + 2 * rhythm.slack <= LENGTHS
        return Break.shortest(
            broken & long_enough & (np.cumsum(long_enough) <= 2), windows, 0, self.ended
        )

    def _gap(self, step: Step) -> Break | None:
        """Empty pulses from the last hour into this one, where earlier periods flowed on."""
        traffic, now = step.span.traffic, step.now
        if now - 1 <= self.ended or not (gap := step.span.once(_gaps).get(now)):
            return None
        hours = traffic.of_decisions(0, now).same_hours(now)[:, None] + np.array([-1, 0])
        earlier = traffic.pulses[hours - traffic.first].reshape(-1, 2 * PULSES_PER_HOUR)[:, gap]
        if np.count_nonzero(earlier) <= earlier.size / 2:  # Batches, every hour or so.
            return None
        came = float(traffic.by_segment(now - 1, now + 1)[:, 0].sum())
        missed = float(earlier.sum(axis=1).min())
        return (
            Break(0, now - 1, now + 1, came, came + missed) if missed >= _MISSED_DECISIONS else None
        )


def _hours_with_a_lull(span: Span) -> set[int]:
    """Those in which a segment may have stopped: no more is ever usual than its busiest hour."""
    hours = span.hours
    hourly = span.traffic.by_segment(hours.start - LOOK_BACK, hours.stop)
    totals = running(hourly[:, 1:][:, hourly[:, 1:].any(axis=0)])
    most = LENGTHS[:, None] * np.diff(totals, axis=0).max(axis=0)
    ends = LOOK_BACK + 1 + np.arange(len(hours))[:, None]
    came = totals[ends] - totals.take(ends - LENGTHS, axis=0, mode="clip")
    lull = ((came <= NEGLIGIBLE * most) & (most >= _MISSED_DECISIONS)).any(axis=(1, 2))
    return set(np.array(hours)[lull].tolist())


def _gaps(span: Span) -> dict[int, slice]:
    """By hour: the empty pulses, counted from the start of the hour before, if they are many."""
    traffic, hours = span.traffic, span.hours
    if 2 * traffic.decisions.max() < _MISSED_DECISIONS:
        return {}
    filled = traffic.pulses[hours.start - 1 - traffic.first : hours.stop - traffic.first] != 0
    starts = PULSES_PER_HOUR - filled[:-1, ::-1].argmax(axis=1)
    ends = PULSES_PER_HOUR + filled[1:].argmax(axis=1)
    wide = filled[:-1].any(axis=1) & filled[1:].any(axis=1) & (ends - starts >= _GAP_PULSES)
    return {hours[index]: slice(starts[index], ends[index]) for index in np.flatnonzero(wide)}


def _verdict(found: Break, segment: str, stopped: bool) -> Verdict:
    what = "stopped" if stopped else "changed in volume"
    fewer = found.observed < found.usual
    return Verdict(
        key=_VOLUME,
        kind=Kind.DECISIONS_STOPPED if stopped else Kind.VOLUME_CHANGED,
        segment=segment,
        severity="page" if stopped else "notice",
        onset=found.start * HOUR,
        summary=f"Decisions{where(segment)} have {what}: {found.comparison}.",
        impact="What is not logged is not monitored." if fewer else "Reviews grow with it.",
        advice="Check the service that makes the decisions, and the path by which they are logged.",
        evidence={"decisions": found.observed, "usual": found.usual},
    )


def _judge_capacity(step: Step) -> list[Finding]:
    """A batch's alerts are shared over the days until the next."""
    if not (capacity := step.view.model.review_capacity):
        return [Resolution(_CAPACITY, "`review_capacity` is no longer set.")]
    traffic, now = step.span.traffic, step.now
    rhythm = traffic.of_decisions(0, now)
    by_action = traffic.by_action(now + 1 - LOOK_BACK, now + 1)
    share = step.view.model.monitored_share
    alerts, decisions = by_action @ step.view.alerting / share, by_action[-DAY:].sum(axis=1)
    days, hours = 1, DAY
    if (schedule := rhythm.schedule) and schedule.in_batches and schedule.regular:
        days = max(1, round(schedule.gap / DAY))
        hours = days * DAY - schedule.slack  # Or a late batch and an early one would count as one.
    elif not schedule and BREAK_FACTOR * decisions.max() > decisions.sum():
        return []  # Batches, whose rhythm is still to be seen.
    today, week = alerts[-hours:].sum() / days, max(days, WEEK // DAY)
    # Only a share of the ids may have more than its part of the alerts by chance.
    chance = _SAMPLING_SIGMAS * np.sqrt(capacity / days * (1 / share - 1))
    if today > _OVER_CAPACITY * capacity + chance:
        verdict = Verdict(
            key=_CAPACITY,
            kind=Kind.REVIEW_CAPACITY_EXCEEDED,
            segment="all",
            severity="page",
            onset=(now + 1 - hours) * HOUR,
            summary=f"There were {today:,.0f} alerts a day, against room for {capacity:,}.",
            impact=f"The backlog grows by about {today - capacity:,.0f} a day.",
            advice="Add reviewers, or raise the threshold: `baserate threshold` shows the cost.",
            evidence={"alerts_per_day": today, "capacity": capacity},
        )
        return [verdict]
    lately = alerts[-week * DAY - rhythm.slack * (days > 1) :].sum() / week
    return [Resolution(_CAPACITY)] if max(today, lately) < _WITHIN_CAPACITY * capacity else []
