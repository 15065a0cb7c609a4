"""Judges each hour in turn, on what was known by its end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import PULSE
from baserate.counts.views import JudgedView
from baserate.incidents.registry import Incidents, Resolution, Verdict
from baserate.shift.detectors import Detectors
from baserate.shift.interface import Explained, Step
from baserate.shift.schedule import Period, Schedule
from baserate.shift.span import Span
from baserate.shift.stats.monthly import MonthlyPattern
from baserate.shift.stats.rhythm import LENGTHS
from baserate.shift.traffic import LOOK_BACK

logger = logging.getLogger(__name__)

# Hours prepared at once, unless there are many segments: preparing reads the whole reach.
_SPAN_HOURS, _SPAN_SEGMENT_HOURS = 336, 100_000
# What has failed is tried again at least this often, and is mended once it no longer fails.
_RETRY_HOURS = 24
# Incidents of these keys do not depend on the reference.
_OPERATIONAL = ("stall", "volume", "capacity", "version", "notice", "watch", "monitor")


@dataclass
class Judge:
    incidents: Incidents
    next_hour: int | None = None
    schedule: Schedule = field(default_factory=Schedule)
    detectors: Detectors = field(default_factory=Detectors)
    failed_at: int = 0
    # By the detector whose signals they are. They outlast a reference.
    monthly: dict[str, MonthlyPattern] = field(default_factory=dict)

    def hours(self, counts: Counts, model: Model, until: int) -> Iterator[Step]:
        """Judge each hour that ends by `until`."""
        counts.timeline.judged_before = max(counts.timeline.judged_before, until // HOUR)
        for name, detector in self.detectors:
            with self.guard(f"judging {name.replace('_', ' ')}", self.next_hour or 0):
                self.incidents.apply(detector.recheck(counts, model), (self.next_hour or 0) * HOUR)
        while counts.start is not None and not counts.waiting:
            first = self.next_hour or self.schedule.period_for(counts, model).first
            first = max(first, counts.start // HOUR)  # Wild dates may have been outvoted.
            if first >= until // HOUR:
                return
            counts.timeline.settle(first)
            self.next_hour = first = self._past_silence(counts, first, until // HOUR)
            with self.guard("fitting the reference", first):
                self.schedule.refit(self._view(counts, model, first - 1), self.detectors)
            yield from self._judge(counts, model, self._span(model, first, until // HOUR))

    @contextmanager
    def guard(self, work: str, now: int) -> Iterator[None]:
        """A fault in one part of judging must stop neither the others, nor the counting."""
        try:
            yield
        except Exception as error:
            if "monitor" not in self.incidents.open:
                logger.exception("%s failed in %s", self.incidents.model, work)
            self.failed_at = now
            verdict = Verdict(
                key="monitor",
                kind=Kind.MONITOR_ERROR,
                segment="all",
                severity="page",
                onset=now * HOUR,
                summary=f"The monitor failed in {work}, with {type(error).__name__}.",
                impact="Counting and the other checks go on. This one may miss a change.",
                advice="It is a fault in baserate: report the traceback from its log.",
            )
            self.incidents.apply([verdict], (now + 1) * HOUR)

    def reset(self, period: Period, now: int) -> None:
        """Accept a new normal."""
        self.schedule = Schedule(period, follows_start=False)
        self.detectors.forget_reference()
        keys = [key for key in self.incidents.open if not key.startswith(_OPERATIONAL)]
        reason = "The reference was reset: this is the normal now."
        self.incidents.apply([Resolution(key, reason) for key in keys], now)

    def mature_before(self, counts: Counts, model: Model, clock: int) -> int:
        """While labels are stalled, or before any has come, nothing matures."""
        if not counts.latest_label:
            return 0
        stalled = self.detectors.label_feed.stalled_since(counts.timeline, clock // HOUR)
        return (clock if stalled is None else stalled * HOUR) - model.labels.horizon

    def needed_from(self, model: Model) -> int:
        """The earliest hour that a later verdict, or a reset to recent days, may read."""
        reach = max(model.labels.keep, model.labels.horizon + model.detail) // HOUR
        recent = ((self.next_hour or 0) - max(LOOK_BACK, reach)) // 24 * 24
        return min([recent, *self.schedule.needed_from(model, self.detectors.versions)])

    def _view(self, counts: Counts, model: Model, now: int) -> JudgedView:
        clock, feed = (now + 1) * HOUR - 1, self.detectors.label_feed
        stalled = feed.stall.start * HOUR if feed.stall else clock
        mature_before = stalled - model.labels.horizon if feed.has_had_labels else 0
        return JudgedView(counts, model, clock, mature_before)

    def _past_silence(self, counts: Counts, first: int, end: int) -> int:
        """Skip the hours of a long silence on both inputs, which all have the same verdict."""
        timeline = counts.timeline
        coming = (
            timeline.pulses.next_time(PULSE, first - 2 * int(LENGTHS[-1])),
            timeline.next_label(first),
        )
        return max(first, min([end - 1, *(hour for hour in coming if hour is not None)]))

    def _span(self, model: Model, first: int, end: int) -> range:
        """The hours from `first` in which what is expected stays the same."""
        reference = self.schedule.reference
        segments = len(reference.segments) if reference else 1
        longest = max(1, min(_SPAN_HOURS, _SPAN_SEGMENT_HOURS // segments))
        if "monitor" in self.incidents.open:
            longest = min(longest, _RETRY_HOURS)
        change = self.schedule.next_change(model, first, self.detectors.versions)
        return range(first, min(end, first + longest, change))

    def _judge(self, counts: Counts, model: Model, hours: range) -> Iterator[Step]:
        span = Span(
            self._view(counts, model, hours[-1]), hours, self.schedule.current, self.monthly
        )
        for now in hours:
            step = Step(now, self._view(counts, model, now), span, self.incidents.open)
            explained = Explained()
            for name, detector in self.detectors:
                with self.guard(f"judging {name.replace('_', ' ')}", now):
                    self.incidents.apply(detector.update(step, explained), (now + 1) * HOUR)
                    explained = detector.explain(step, explained)
            if now - self.failed_at > _RETRY_HOURS:
                reason = "It has worked for a day."
                self.incidents.apply([Resolution("monitor", reason)], (now + 1) * HOUR)
            self.next_hour = now + 1
            yield step
            if self.schedule.next_change(model, now, self.detectors.versions) == now + 1:
                return
