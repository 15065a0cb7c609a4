"""Judges each hour in turn, on what was known by its end."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import PULSE, VALIDATION_HOUR
from baserate.counts.views import JudgedView
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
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
_NEVER_NORMAL = (Kind.LABEL_FEED_STALLED, Kind.MONITOR_ERROR)
# As far as windows look back, so that undoing a reset leaves no hour unseen.
_UNDO_HOURS = 7 * 24


@dataclass
class Replaced:
    """What a reset put aside."""

    kept_until: int
    needed_from: int
    schedule: Schedule
    detectors: Detectors
    open: dict[str, IncidentEvent]
    closed: dict[str, IncidentEvent]


@dataclass(slots=True)
class _Guard:
    """It is entered a dozen times an hour, for which `contextmanager` is too slow."""

    judge: "Judge"
    work: str
    now: int

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self.judge.note_fault(self.work, self.now, error)
        return isinstance(error, Exception)


@dataclass
class Judge:
    incidents: Incidents
    next_hour: int | None = None
    schedule: Schedule = field(default_factory=Schedule)
    detectors: Detectors = field(default_factory=Detectors)
    failed_at: int = 0
    # By the detector whose signals they are. They outlast a reference.
    monthly: dict[str, MonthlyPattern] = field(default_factory=dict)
    replaced: Replaced | None = None

    @property
    def now(self) -> int:
        """The time up to which it has judged."""
        return (self.next_hour or 0) * HOUR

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

    def guard(self, work: str, now: int) -> "_Guard":
        """A fault in one part of judging must stop neither the others, nor the counting."""
        return _Guard(self, work, now)

    def note_fault(self, work: str, now: int, error: Exception) -> None:
        if "monitor" not in self.incidents.open:
            logger.error("%s failed in %s", self.incidents.model, work, exc_info=error)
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

    def accept(self, id: str, reason: str) -> None:
        """Take one incident's change as normal. A detector that cannot learn it follows it on."""
        key = self.incidents.key_of(id)
        if (kind := self.incidents.open[key].kind) in _NEVER_NORMAL:
            raise BaserateError(f"{kind} keeps the monitor from judging; mend it, or silence it")
        self.incidents.close(key, self.now, "accepted", reason)
        if self.detectors.accept(key):
            del self.incidents.open[key]

    def reopen(self, id: str) -> None:
        """Undo the acceptance or dismissal of an incident."""
        incidents = self.incidents
        for key, event in incidents.closed.items():
            if event.id == id and (key in incidents.open or self.detectors.restore(key)):
                return incidents.reopen(key, event, self.now)
        raise BaserateError(f"{id} cannot be reopened: its change is over, or has been replaced")

    def resting_on_reference(self, events: Mapping[str, IncidentEvent]) -> dict[str, IncidentEvent]:
        return {key: event for key, event in events.items() if not key.startswith(_OPERATIONAL)}

    def reset(self, period: Period, model: Model) -> None:
        """Take another period as the reference."""
        incidents, resting = self.incidents, self.resting_on_reference
        self.replaced = Replaced(
            self.now // HOUR + _UNDO_HOURS,
            self.needed_from(model),
            self.schedule,
            replace(self.detectors),
            resting(incidents.open),
            resting(incidents.closed),
        )
        self.schedule = Schedule(period, follows_start=False)
        self.detectors.forget_reference()
        self._end_verdicts("The reference was reset: this is the normal now.")

    def undo_reset(self) -> None:
        if not (earlier := self.replaced):
            raise BaserateError("only the latest reset can be undone, and only for a week")
        self._end_verdicts("The reset of the reference was undone.")
        self.schedule, self.replaced = earlier.schedule, None
        self.detectors.take_back(earlier.detectors)
        self.incidents.closed |= earlier.closed
        for key, event in earlier.open.items():
            if key in earlier.closed:
                self.incidents.open[key] = event
            else:
                self.incidents.reopen(key, replace(event, sequence=event.sequence + 1), self.now)

    def _end_verdicts(self, reason: str) -> None:
        incidents, resting = self.incidents, self.resting_on_reference
        incidents.apply([Resolution(key, reason) for key in resting(incidents.open)], self.now)
        for key in resting(incidents.closed):
            del incidents.closed[key]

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
        recent = min(recent, self.replaced.needed_from) if self.replaced else recent
        return min([recent, *self.schedule.needed_from(model, self.detectors.versions)])

    def sampled_periods(self, model: Model) -> list[tuple[int, int]]:
        """Those whose rows are, or may become, what later ones are set against."""
        schedules = [self.schedule, *([self.replaced.schedule] if self.replaced else [])]
        periods = [Period(VALIDATION_HOUR, VALIDATION_HOUR + 1)]
        periods += [period for one in schedules for period in one.periods(self.detectors.versions)]
        if reference := self.schedule.reference:
            periods.append(
                Period(reference.sampled_from(model, self.now) // HOUR, self.now // HOUR)
            )
        return [(period.first * HOUR, period.end * HOUR) for period in periods]

    def view(self, counts: Counts, model: Model) -> JudgedView:
        """As of the last hour that has been judged."""
        return self._view(counts, model, self.now // HOUR - 1)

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
        works = [(f"judging {name.replace('_', ' ')}", one) for name, one in self.detectors]
        versions, change = self.detectors.versions, hours.stop
        for now in hours:
            step = Step(now, self._view(counts, model, now), span, self.incidents.open)
            explained = Explained()
            for work, detector in works:
                with self.guard(work, now):
                    if findings := detector.update(step, explained):
                        self.incidents.apply(findings, (now + 1) * HOUR)
                    explained = detector.explain(step, explained)
            if "monitor" in self.incidents.open and now - self.failed_at > _RETRY_HOURS:
                reason = "It has worked for a day."
                self.incidents.apply([Resolution("monitor", reason)], (now + 1) * HOUR)
            self.next_hour = now + 1
            if self.replaced and now >= self.replaced.kept_until:
                self.replaced = None
            yield step
            if now in versions.changed.values():
                change = self.schedule.next_change(model, now, versions)
            if change == now + 1:
                return
