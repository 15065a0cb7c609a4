"""When the reference is fitted, and on which hours."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from baserate.config import Model
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import HOURLY, Timeline
from baserate.counts.views import View
from baserate.shift.detectors import Detectors
from baserate.shift.detectors.versions import SETTLING_HOURS, VersionDetector
from baserate.shift.latecomers import Late, late_segments, late_subjects
from baserate.shift.reference import Reference, fit_reference
from baserate.shift.stats.windows import LONGEST

# The reference is first used after three days, and refitted each time that its age has grown this
# much, until its labels are in. So it has always seen labels as old as those that it judges.
_FIRST_DAYS, _GROWTH = 3, 1.5
# Beside a validation file, live traffic teaches cycles, swings and delays over this many hours.
_BESIDE_FILE = 28 * 24
# After that, only the labels' delays are learned afresh, this often.
_DELAYS_EVERY = 14 * 24


@dataclass(frozen=True)
class Period:
    """In hours."""

    first: int
    end: int

    @classmethod
    def configured(cls, model: Model, stream_start: int) -> Self:
        reference = model.reference
        if reference.start is not None and reference.end is not None:
            length = (reference.end - reference.start) // HOUR
            # A period from before the data began cannot be had; the first days stand in.
            if reference.end // HOUR < stream_start + _FIRST_DAYS * 24 // 2:
                return cls(stream_start, stream_start + length)
            return cls(max(reference.start // HOUR, stream_start), reference.end // HOUR)
        return cls(
            stream_start,
            stream_start + (reference.first // HOUR if reference.first else _BESIDE_FILE),
        )

    def fits(self, model: Model) -> tuple[int, ...]:
        """The hours at whose start the reference is fitted."""
        return _fits(self, model.labels.horizon // HOUR + 1)


@lru_cache
def _fits(period: Period, horizon: int) -> tuple[int, ...]:
    hours, days, mature = [], _FIRST_DAYS, period.end + horizon
    while period.first + days * 24 < period.end - 48:
        hours.append(period.first + days * 24)
        days = round(days * _GROWTH + 0.3)
    age = period.end - period.first
    while period.first + age < mature:
        hours.append(period.first + age)
        age = int(age * _GROWTH) + 1
    return (*hours, mature)


@dataclass
class Latecomers:
    """Segments, by code, and features or fields, that the reference's own period did not have."""

    period: Period
    segments: list[int]
    subjects: list[str]
    fitted_at: int = 0


@dataclass
class Schedule:
    period: Period | None = None
    follows_start: bool = True  # Until it is reset or replaced, the configuration sets the period.
    fitted_at: int = 0
    fitted_decisions: float = 0
    reference: Reference | None = None
    # The reference as it applies to a version that has been rolled out since.
    rescored: Reference | None = None
    latecomers: list[Latecomers] = field(default_factory=list)

    @property
    def current(self) -> Reference | None:
        return self.rescored or self.reference

    def is_mature(self, model: Model) -> bool:
        return self.period is not None and self.fitted_at >= self.period.fits(model)[-1]

    def period_for(self, counts: Counts, model: Model) -> Period:
        """History that is loaded later moves the stream's start, and an unfinished period too."""
        if self.period is None or (self.follows_start and self.fitted_at < self.period.end):
            return Period.configured(model, (counts.start or 0) // HOUR)
        return self.period

    def periods(self, versions: VersionDetector) -> list[Period]:
        """The reference's, and any that is to follow it."""
        return [period for period in (self.period, self._successor(versions)) if period]

    def needed_from(self, model: Model, versions: VersionDetector) -> list[int]:
        """The first hours of the periods that are still to be fitted."""
        own = None if self.is_mature(model) else self.period
        periods = own, self._successor(versions), *(one.period for one in self.latecomers)
        return [period.first for period in periods if period]

    def next_change(self, model: Model, hour: int, versions: VersionDetector) -> int:
        """The first hour after this one at which `refit` may have work."""
        hours = [(hour // _DELAYS_EVERY + 1) * _DELAYS_EVERY, versions.settled(self.reference)]
        hours += self.period.fits(model) if self.period else ()
        hours.append((hour // LONGEST + 1) * LONGEST)
        hours += [fit for one in self.latecomers for fit in one.period.fits(model)]
        if successor := self._successor(versions):
            hours.append(successor.fits(model)[-1])
        return min(one for one in hours if one > hour)

    def refit(self, view: View, detectors: Detectors) -> None:
        """Bring the reference up to the hour after the view's."""
        model, hour, versions = view.model, view.clock // HOUR + 1, detectors.versions
        period = self.period_for(view.counts, model)
        successor = self._successor(versions)
        # A new model is judged against the old one until its own first weeks have their labels.
        if successor and hour >= successor.fits(model)[-1]:
            versions.succeeded = successor.first
            if not detectors.outcomes.attribution.causes:
                period, self.follows_start = successor, False
        if period != self.period:
            self.period, self.fitted_at, self.latecomers = period, 0, []
        due = any(self.fitted_at < fit <= hour for fit in period.fits(model))
        if due := due or self._was_fitted_early(view.counts.timeline):
            self._fit(view, period, hour, detectors)
        elif self.reference and self.is_mature(model) and hour % _DELAYS_EVERY == 0:
            self.reference, due = self.reference.with_recent_delays(view.on_ordinary_days()), True
        settled = versions.settled(self.reference)
        if self.reference and (due or hour == settled):
            self._rescore(view, self.reference, settled, versions, afresh=hour == settled)
        if self.reference and hour >= period.end:
            view = view.on_ordinary_days()
            self._find_latecomers(view, self.reference, hour, period.end - period.first)
            self._fit_latecomers(view, hour, detectors)

    def _find_latecomers(self, view: View, reference: Reference, hour: int, length: int) -> None:
        """Once a week. Their period begins with that week, and is as long as the reference's."""
        if hour % LONGEST or any(one.period.first == hour - LONGEST for one in self.latecomers):
            return
        week = range(hour - LONGEST, hour)
        segments = late_segments(view, reference, week)
        subjects = late_subjects(view, reference, hour - LONGEST // 2)
        for one in self.latecomers:
            segments = [code for code in segments if code not in one.segments]
            subjects = [name for name in subjects if name not in one.subjects]
        if segments or subjects:
            period = Period(week.start, week.start + max(length, LONGEST))
            self.latecomers.append(Latecomers(period, segments, subjects))

    def _fit_latecomers(self, view: View, hour: int, detectors: Detectors) -> None:
        model, noise = view.model, detectors.outcomes.noise
        for one in self.latecomers:
            if not any(one.fitted_at < fit <= hour for fit in one.period.fits(model)):
                continue
            assert self.reference
            one.fitted_at, hours = hour, range(one.period.first, min(hour, one.period.end))
            if late := Late.fit(view, self.reference, hours, noise, one.segments, one.subjects):
                reference, rescored = late.joined_to(self.reference), self.rescored
                self.reference = self.rescored = None  # As in `_fit`.
                for detector, budget in detectors.budgets(HOUR / model.false_alarm_every):
                    detector.extend(view, reference, late, budget)
                self.reference, self.rescored = reference, rescored and late.joined_to(rescored)
        if self.is_mature(model):
            self.latecomers = [
                one for one in self.latecomers if one.fitted_at < one.period.fits(model)[-1]
            ]

    def _fit(self, view: View, period: Period, hour: int, detectors: Detectors) -> None:
        timeline, end = view.counts.timeline, min(hour, period.end)
        if self.reference and self.reference.from_file and detectors.have_causes:
            end = self.reference.end  # Or the shift would be learned as usual.
        view = view.on_ordinary_days()
        reference = fit_reference(view, period.first, end, detectors.outcomes.noise)
        # Were a fit to fail, no detector must be left with limits for another reference.
        self.reference = self.rescored = None
        if reference:
            for detector, budget in detectors.budgets(HOUR / view.model.false_alarm_every):
                detector.fit(view, reference, budget)
            self.reference = replace(reference, is_whole=hour >= period.end or reference.from_file)
        elif hour >= period.end:
            # Too few decisions: the period grows until there are enough, or begins anew if a few
            # trial records are all that there has been.
            half = (hour - period.first) // 2 + 1
            anew = not _decisions(timeline, hour - half, hour)
            self.period = (
                Period(hour, hour + 2 * half - 2) if anew else Period(period.first, hour + half)
            )
            self.follows_start = False
        self.fitted_at, timeline.backdated_labels = hour, 0
        for one in self.latecomers:
            one.fitted_at = 0  # They join the new fit.
        self.fitted_decisions = _decisions(timeline, period.first, end)

    def _rescore(
        self,
        view: View,
        reference: Reference,
        settled: int,
        versions: VersionDetector,
        afresh: bool,
    ) -> None:
        if self.rescored and not afresh:
            self.rescored = self.rescored.with_delay(reference.delay)
        elif reference.first + SETTLING_HOURS < settled <= view.clock // HOUR + 1:
            calibrated = versions.changed.get("calibrator_version", 0) > reference.first
            self.rescored = reference.rescored(
                view.on_ordinary_days(), settled - SETTLING_HOURS, settled, calibrated
            )

    def _successor(self, versions: VersionDetector) -> Period | None:
        """The period that a model or calibrator which is newer than the reference will get."""
        first = versions.era + 1
        if not self.period or first <= max(self.period.first, versions.succeeded):
            return None
        if self.reference and self.reference.routine_versions and first < self.period.end:
            return None
        return Period(first, first + self.period.end - self.period.first)

    def _was_fitted_early(self, timeline: Timeline) -> bool:
        """Whether much of its history came only after the reference had been fitted without it."""
        if not (reference := self.reference) or not _decisions(
            timeline, reference.first, reference.first + 24
        ):
            return False
        decisions = _decisions(timeline, reference.first, reference.end)
        more_labels = timeline.backdated_labels > reference.delay.labels / 2
        return more_labels or decisions > _GROWTH * self.fitted_decisions


def _decisions(timeline: Timeline, first: int, end: int) -> float:
    volumes = timeline.volumes.between(HOURLY, first, end)
    return float(volumes.sums[HOURLY.unpack(volumes.keys, "segment") == 0].sum())
