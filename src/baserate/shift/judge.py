"""Judges each hour in turn, on what was known by its end."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.config import Model
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import HOURLY
from baserate.counts.views import JudgedView
from baserate.incidents.registry import Incidents
from baserate.shift.evidence import LONGEST, Reading
from baserate.shift.feature_watch import FeatureWatch
from baserate.shift.notices import Notices
from baserate.shift.outcome_signals import OUTCOME, OutcomeSignals, Trust
from baserate.shift.outcome_watch import OutcomeWatch
from baserate.shift.reference import Reference, fit_reference
from baserate.shift.rhythm import LOOK_BACK
from baserate.shift.rollouts import SETTLING_HOURS, Rollouts, Servings
from baserate.shift.schedule import Period
from baserate.shift.score_signals import ScoreSignal
from baserate.shift.score_watch import ScoreWatch
from baserate.shift.stall_watch import StallWatch
from baserate.shift.stretch import Stretch
from baserate.shift.traffic import Traffic
from baserate.shift.volume_watch import VolumeWatch

# Hours prepared at once, unless there are many segments: preparing costs a week of hours itself.
_STRETCH_HOURS, _STRETCH_SEGMENT_HOURS = 336, 100_000
# Incidents of these keys do not depend on the reference.
_OPERATIONAL = ("stall", "volume", "capacity", "version", "notice", "watch")


@dataclass(frozen=True)
class Hour:
    """One judged hour, for those who build on the verdicts."""

    now: int
    view: JudgedView
    outcome: OutcomeSignals | None


@dataclass
class Judge:
    incidents: Incidents
    next_hour: int | None = None
    period: Period | None = None
    reference: Reference | None = None
    fitted_at: int = 0
    # The reference as it applies to a version that has been rolled out since.
    rescored: Reference | None = None
    volume: VolumeWatch = field(default_factory=VolumeWatch)
    stalls: StallWatch = field(default_factory=StallWatch)
    rollouts: Rollouts = field(default_factory=Rollouts)
    notices: Notices = field(default_factory=Notices)
    features: FeatureWatch = field(default_factory=FeatureWatch)
    scores: ScoreWatch = field(default_factory=ScoreWatch)
    outcomes: OutcomeWatch = field(default_factory=OutcomeWatch)

    def hours(self, counts: Counts, model: Model, until: int) -> Iterator[Hour]:
        """Judge each hour that ends by `until`."""
        counts.timeline.judged_before = max(counts.timeline.judged_before, until // HOUR)
        while counts.start is not None and not counts.waiting:
            period = self.period or Period.configured(model, counts.start // HOUR)
            first = self.next_hour or period.first
            if first >= until // HOUR:
                return
            self.period = period
            counts.timeline.settle(first)
            first = self._past_silence(counts, first, until // HOUR)
            self._refit(counts, model, first)
            yield from self._stretch(counts, model, self._span(model, first, until // HOUR))

    def reset(self, period: Period, now: int) -> None:
        """Accept a new normal."""
        self.period, self.reference, self.rescored, self.fitted_at = period, None, None, 0
        self.features, self.scores, self.outcomes = FeatureWatch(), ScoreWatch(), OutcomeWatch()
        for key in [key for key in self.incidents.open if not key.startswith(_OPERATIONAL)]:
            self.incidents.resolve(key, now, "The reference was reset: this is the normal now.")

    def mature_before(self, counts: Counts, model: Model, clock: int) -> int:
        """While labels are stalled, or before any has come, nothing matures."""
        if not counts.latest_label:
            return 0
        stalled = self.stalls.stalled_since(counts.timeline, clock // HOUR)
        return (clock if stalled is None else stalled * HOUR) - model.labels.horizon

    def needed_from(self, model: Model) -> int:
        """The earliest hour that a later verdict, or a reset to recent days, may read."""
        now = self.next_hour or 0
        recent = now - max(LOOK_BACK, (model.labels.horizon + model.detail) // HOUR)
        maturing = self.period is not None and self.fitted_at < self.period.fits(model)[-1]
        return min(recent, self.period.first) if self.period and maturing else recent

    def _view(self, counts: Counts, model: Model, now: int) -> JudgedView:
        clock = (now + 1) * HOUR - 1
        stalled = self.stalls.stall.onset * HOUR if self.stalls.stall else clock
        mature_before = stalled - model.labels.horizon if self.stalls.has_had_labels else 0
        return JudgedView(counts, model, clock, mature_before)

    def _past_silence(self, counts: Counts, first: int, end: int) -> int:
        """Skip the hours of a long silence, which all have the same verdict."""
        coming = counts.timeline.volumes.next_time(HOURLY, first - LOOK_BACK)
        return max(first, min(end - 1, end if coming is None else coming))

    def _span(self, model: Model, first: int, end: int) -> range:
        """The hours from `first` in which what is expected stays the same."""
        assert self.period
        segments = len(self.reference.scope) if self.reference else 1
        longest = max(1, min(_STRETCH_HOURS, _STRETCH_SEGMENT_HOURS // segments))
        events = [*self.period.fits(model), *self._rollout_events()]
        return range(first, min(end, first + longest, *(hour for hour in events if hour > first)))

    def _rollout_events(self) -> tuple[int, int]:
        """When a new version's scores have settled, and when it has a reference of its own."""
        assert self.period
        length = self.period.end - self.period.first
        return (
            self.rollouts.last_change + 1 + SETTLING_HOURS,
            self.rollouts.last_score_change + 1 + length,
        )

    def _refit(self, counts: Counts, model: Model, hour: int) -> None:
        assert self.period
        view = self._view(counts, model, hour - 1)
        settled, own_ready = self._rollout_events()
        changed = self.rollouts.last_score_change
        if hour == own_ready and changed > self.period.first and not self.outcomes.tracker.causes:
            self.period, self.fitted_at = Period(changed + 1, hour), 0
        due = any(self.fitted_at < fit <= hour for fit in self.period.fits(model))
        due = due or self._was_fitted_early(counts)
        if due:
            counts.timeline.backdated_labels = 0
            end = min(hour, self.period.end)
            if self.reference and self.reference.from_file and self._causes():
                end = self.reference.end  # Or the shift would be learned as wobble.
            self.reference, self.fitted_at = fit_reference(view, self.period.first, end), hour
            if self.reference is None and hour >= self.period.end:
                # Too few decisions so far: the period grows until there are enough.
                self.period = Period(self.period.first, hour + (hour - self.period.first) // 2 + 1)
        if due or hour == settled:
            self.rescored = None
            if (
                self.reference
                and self.reference.first < self.rollouts.last_change
                and hour >= settled
            ):
                calibrated = (
                    self.rollouts.changed.get("calibrator_version", 0) > self.reference.first
                )
                self.rescored = self.reference.rescored(
                    view, settled - SETTLING_HOURS, settled, calibrated
                )

    def _was_fitted_early(self, counts: Counts) -> bool:
        """Whether history's labels came only after the reference had been fitted without them."""
        reference, timeline = self.reference, counts.timeline
        if reference is None or timeline.backdated_labels <= reference.delay.labels / 2:
            return False
        return (timeline.volumes.next_time(HOURLY, reference.first) or 0) < reference.first + 24

    def _causes(self) -> bool:
        return any(watch.tracker.causes for watch in (self.features, self.scores, self.outcomes))

    def _stretch(self, counts: Counts, model: Model, hours: range) -> Iterator[Hour]:
        view = self._view(counts, model, hours[-1])
        traffic, servings = Traffic(view, hours), Servings(counts.timeline, hours)
        stretch = None
        if self.reference:
            rolled_out = self.rollouts.last_score_change > self.reference.first
            stretch = Stretch(view, self.rescored or self.reference, hours, rolled_out)
        overflow = self.notices.overflows(counts, hours)
        for now in hours:
            self.volume.step(traffic, now, self.incidents)
            self.stalls.step(traffic, now, self.incidents)
            changed = self.rollouts.step(servings, now, self.incidents)
            self.notices.step(now, overflow, self.reference, view, self.incidents)
            judged = self._view(counts, model, now)
            outcome = self._judge_shifts(stretch, now, judged) if stretch else None
            self.next_hour = now + 1
            yield Hour(now, judged, outcome)
            if changed:
                return

    def _judge_shifts(self, stretch: Stretch, now: int, view: JudgedView) -> OutcomeSignals:
        self.features.step(stretch, now, self.incidents)
        stretch.muted = self.features.reshaped(stretch, now)
        rollouts = self.rollouts

        def unsettled(lengths: Ints) -> Mask:
            """Windows that reach back to before the latest version's scores were learned."""
            return (now + 1 - lengths < rollouts.last_change + 1 + SETTLING_HOURS) & (
                rollouts.last_change > 0
            )

        def disturbed(lengths: Ints) -> Mask:
            return (
                self.features.disturbs_scores(stretch, now, lengths) | unsettled(lengths)[:, None]
            )

        def read_scores(lengths: Ints) -> Reading:
            reading, stale = stretch.scores(now, lengths), unsettled(lengths)
            of_scores = np.arange(len(ScoreSignal)) != ScoreSignal.DEGRADED
            return reading.without(stale[:, None, None] & of_scores) if stale.any() else reading

        catching_up = now - self.stalls.ended < LONGEST
        trust = Trust(disturbed, rollouts.last_score_change + 1, not self.stalls.stall, catching_up)
        outcome = OutcomeSignals(stretch, now, trust)
        self.outcomes.step(outcome, view, self.incidents)

        scope = stretch.reference.scope
        explained = self.features.disturbs_scores(stretch, now, np.array([LONGEST]))[0]
        for cause, _ in self.outcomes.tracker.lingering(now):
            if cause.subject == OUTCOME and cause.segment in scope.places:
                explained |= scope.overlap(scope.places[cause.segment]) > 0
        self.scores.step(stretch, now, self.incidents, read_scores, explained)
        return outcome
