"""What counts as normal, as far as several detectors need to know it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from baserate.arrays import Floats, Mask, expit, grid_total, ratio
from baserate.config import Model
from baserate.config.model import Costs
from baserate.config.time import DAY, HOUR
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.rows import DECIDED, MAX_ACTIONS
from baserate.counts.sample import kept_from
from baserate.counts.tallies import Sum
from baserate.counts.timeline import SERVING, VALIDATION_HOUR, VERSION_FIELDS, Timeline
from baserate.counts.views import Tally, View
from baserate.quality.delay import Delay, fit_delay
from baserate.quality.estimates import ALERTED, ALLOWED, Estimates
from baserate.quality.nowcast import LOOK_BACK, LabelNoise, Nowcast, Usual, fit_steady
from baserate.quality.sheet import Sheet
from baserate.shift.signals.feature_reference import FeatureReference
from baserate.shift.signals.labels import Calibration, Crossing
from baserate.shift.signals.scores import MIN_SCORE_EFFECT, ScoreSignal, ScoreSignals
from baserate.shift.stats.scanner import Baseline, moments
from baserate.shift.stats.segments import MIN_REFERENCE_DECISIONS, TestedSegments
from baserate.shift.stats.windows import LONGEST
from baserate.slices.studies import Expectation

# Past the horizon, windows reach back for this much information, about as many positives.
_AMPLE_INFORMATION = 1_000
# With this many versions in it, the reference has seen what a rollout does to the scores.
_ROUTINE_VERSIONS = 4
# With fewer decisions a day, a slice takes weeks to show, and keeping their rows costs little.
_TRICKLE = 500


@dataclass(frozen=True)
class OperatingPoint:
    """The reference's own figures, by segment; the counts also by side."""

    decisions: Floats
    positives: Floats
    miss_amount: Floats
    roc_auc: Floats

    @property
    def positive_rate(self) -> Floats:
        return ratio(self.positives.sum(axis=1), self.decisions.sum(axis=1))


@dataclass(frozen=True)
class Reference:
    first: int
    end: int
    segments: TestedSegments
    delay: Delay
    log_odds: Floats  # Of a positive, by segment and score cell.
    action_offsets: Floats
    usual: OperatingPoint
    scores: ScoreSignals
    score_baseline: Baseline
    features: FeatureReference | None
    from_file: bool
    routine_versions: list[str]  # The version fields that change all the time.
    is_whole: bool = True  # False while it is fitted on the first part of its period.

    @property
    def for_estimates(self) -> Usual:
        mean_score = moments(expit(CELL_LOG_ODDS), self.scores.decisions[0].sum(axis=0))[0]
        return Usual(float(mean_score), self.log_odds[0], self.action_offsets)

    @property
    def crossing(self) -> Crossing | None:
        return self.features.crossing if self.features else None

    @property
    def judged_from(self) -> int:
        """The first hour whose labels are judged, and not learned from."""
        return self.first if self.from_file else self.end

    @property
    def hourly_decisions(self) -> float:
        return float(self.scores.decisions[0].sum() / self.scores.hours)

    @property
    def expectation(self) -> Expectation:
        hours = (VALIDATION_HOUR, VALIDATION_HOUR + 1) if self.from_file else (self.first, self.end)
        span = hours[0] * HOUR, hours[1] * HOUR
        return Expectation(span, self.log_odds[0], self.action_offsets, self.delay)

    @cached_property
    def calibration(self) -> Calibration:
        odds = np.exp(self.log_odds)
        return Calibration(odds, np.exp(self.action_offsets), self.log_odds[0].copy())

    @cached_property
    def volatility(self) -> float:
        """Once half of the main signals are volatile, the rest are not trusted to stay steady."""
        levels = [self.score_baseline.null.volatility(MIN_SCORE_EFFECT)[ScoreSignal.LEVEL]]
        levels += list(self.features.volatilities) if self.features else []
        return min(1.0, 2 * float(np.mean(levels)))

    @cached_property
    def information(self) -> Floats:
        """About the log odds, in an average hour's labels: by side."""
        chance = self.scores.chance[0]
        return np.asarray(self.scores.decisions[0] @ (chance * (1 - chance)) / self.scores.hours)

    def figures(self, segment: str, costs: Costs) -> dict[str, float]:
        """Its own headline figures, in a segment that it has."""
        index, usual = self.segments.indexes[segment], self.usual
        decided, positive = usual.decisions[index], usual.positives[index]
        cost = costs.false_negative * positive[ALLOWED] * usual.miss_amount[index]
        cost += costs.false_positive * (decided - positive)[ALERTED]
        of_actions = {
            "recall": ratio(positive[ALERTED], positive.sum()),
            "precision": ratio(positive[ALERTED], decided[ALERTED]),
            "cost_per_1000": 1000 * cost / decided.sum(),
        }
        # A file's actions, if it has any, were not the live policy's.
        figures = {
            name: np.nan if self.from_file else float(one) for name, one in of_actions.items()
        }
        rate, area = usual.positive_rate[index], usual.roc_auc[index]
        return figures | {"positive_rate": float(rate), "roc_auc": float(area)}

    def hours_worth(self, alerting: Mask) -> Floats:
        """By action: the share of an average hour's information that one decision will bring."""
        eventual = self.delay.arrived[:, 1, -1]
        labelled = [eventual[alerting == side].max(initial=0) for side in (False, True)]
        hourly = self.scores.decisions[0].sum(axis=1) / self.scores.hours
        each = ratio(self.information, hourly * (self.information @ labelled), 0)
        return np.asarray(each[alerting * 1] * (eventual > 0))

    def reach(self, model: Model) -> int:
        """How many hours back windows go. Labels count for as long as they are accepted."""
        ample = _AMPLE_INFORMATION / max(self.information.sum(), 1e-9)
        matured = max(min(int(ample), model.detail // HOUR), LONGEST)
        return max(model.labels.keep // HOUR, model.labels.horizon // HOUR + matured)

    def sampled_from(self, model: Model, now: int) -> int:
        """The midnight from which every day's sampled rows are there."""
        is_trickle = 24 * self.hourly_decisions < _TRICKLE and not model.sample.keep
        longer = (now - model.labels.horizon - model.detail) // DAY * DAY
        return min(kept_from(model, now), longer if is_trickle else now)

    def rescored(self, view: View, first: int, end: int, calibrated: bool) -> Self:
        """With a new version's scores, as seen in these hours; cycles and swings carry over."""
        decisions = _decisions(view, view.cells(first * HOUR, end * HOUR), self.segments)
        if decisions[0].sum() < MIN_REFERENCE_DECISIONS:
            return self
        as_scored = np.broadcast_to(CELL_LOG_ODDS, self.log_odds.shape)
        # A segment that these hours hardly saw takes the whole's scores.
        decisions += decisions[0] / decisions[0].sum()
        scores = ScoreSignals.fit(
            decisions, as_scored if calibrated else self.log_odds, end - first
        )
        series = scores.series(view.counts.timeline, self.segments, view.alerting, first, end)
        baseline = self.score_baseline.relevelled(series, scores.noise(series))
        degraded = np.s_[:, ScoreSignal.DEGRADED]
        baseline.seasonality.level[degraded] = self.score_baseline.seasonality.level[degraded]
        return replace(self, scores=scores, score_baseline=baseline)

    def with_recent_delays(self, view: View) -> Self:
        """Labels may come sooner or later than they did, but no more or fewer in the end."""
        start = view.mature_before - LOOK_BACK
        recent = fit_delay(view, view.cells(start, view.clock + 1, 0), start, view.clock + 1)
        ages = max(one.arrived.shape[2] for one in (recent, self.delay))
        old, new = (
            one.arrived.take(np.arange(ages), axis=2, mode="clip") for one in (self.delay, recent)
        )
        rescaled = new * np.where(old[..., -1:] > 0, ratio(old[..., -1:], new[..., -1:], 0), 1)
        arrived = np.where(new[..., -1:] > 0, rescaled, old)
        return self.with_delay(replace(self.delay, arrived=arrived))

    def with_delay(self, delay: Delay) -> Self:
        return replace(self, delay=delay)


def fit_reference(view: View, first: int, end: int, noise: LabelNoise) -> Reference | None:
    """Fit on the hours `first` to `end`, with the labels in `view`. None: insufficient data."""
    cells = view.cells(first * HOUR, end * HOUR)
    segments = TestedSegments.of(
        cells.where(cells.outcome == DECIDED), view.counts.vocabulary.segments
    )
    return fit_segments(view, segments, range(first, end), noise) if len(segments) else None


def fit_segments(
    view: View,
    segments: TestedSegments,
    hours: range,
    noise: LabelNoise,
    earlier: Reference | None = None,
) -> Reference:
    """With `earlier`, it is fitted on live traffic alone, and with that one's signals."""
    timeline, first, end = view.counts.timeline, hours.start, hours.stop
    cells = view.cells(first * HOUR, end * HOUR)
    cells = cells.where(segments.positions[cells.segment] >= 0)
    delay = fit_delay(view, cells.where(cells.segment == 0), first * HOUR, end * HOUR)
    validation = view.cells(VALIDATION_HOUR * HOUR, (VALIDATION_HOUR + 1) * HOUR)
    from_file = len(validation.time) > 0 and not earlier
    taught = validation if from_file else cells
    curve = fit_steady(view, Delay.none() if from_file else delay, taught, noise)
    log_odds = curve.log_odds + curve.segments.of(segments.codes)[0][:, None]
    # A validation file has its own actions, if any.
    action_offsets = curve.actions.of(np.arange(MAX_ACTIONS))[0] * (not from_file)

    scores = ScoreSignals.fit(_decisions(view, cells, segments), log_odds, end - first)
    series = scores.series(timeline, segments, view.alerting, first, end)
    baseline = Baseline.fit(series, scores.noise(series))
    if from_file:
        validated = scores.series(
            timeline, segments, view.alerting, VALIDATION_HOUR, VALIDATION_HOUR + 1
        )
        validated.counts[..., ScoreSignal.ALERTS :] = 0
        baseline = baseline.levelled_on(validated, series)
    signals = earlier.features.signals if earlier and earlier.features else None
    return Reference(
        first=first,
        end=end,
        segments=segments,
        delay=delay,
        log_odds=log_odds,
        action_offsets=action_offsets,
        usual=_operating_point(
            view, curve, taught.where(segments.positions[taught.segment] >= 0), segments
        ),
        scores=scores,
        score_baseline=baseline,
        features=FeatureReference.fit(view, segments, scores, hours, from_file, signals),
        from_file=from_file,
        routine_versions=_routine_versions(timeline, first, end),
    )


def _decisions(view: View, cells: Tally, segments: TestedSegments) -> Floats:
    """By tested segment, whether they alerted, and score cell."""
    decided = cells.where((cells.outcome == DECIDED) & (segments.positions[cells.segment] >= 0))
    place = segments.positions[decided.segment], view.alerting[decided.action] * 1, decided.bin
    return grid_total(place, decided.count, (len(segments), 2, CELLS))


def _operating_point(
    view: View, curve: Nowcast, cells: Tally, segments: TestedSegments
) -> OperatingPoint:
    """Worked out as the daily rows are, so that incidents agree with them."""
    sheet = Sheet(view, curve, cells, segments.positions[cells.segment], len(segments))
    estimates, positive = Estimates(sheet), sheet.positive + sheet.coming_positive
    amounts, misses = (sheet.by_side(positive, one)[ALLOWED] for one in (Sum.AMOUNT, Sum.COUNT))
    return OperatingPoint(
        estimates.counted.T, estimates.positives.T, ratio(amounts, misses, 1), sheet.roc_auc()
    )


def _routine_versions(timeline: Timeline, first: int, end: int) -> list[str]:
    codes = np.unique(
        SERVING.unpack(timeline.servings.between(SERVING, first, end).keys, "serving")
    )
    served = [timeline.versions(code) for code in codes]
    return [
        name for name in VERSION_FIELDS if len({one[name] for one in served}) >= _ROUTINE_VERSIONS
    ]
