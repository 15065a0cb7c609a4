"""What the label signals do in the reference, and so what counts as an alarm."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from baserate.arrays import Ints
from baserate.config.time import HOUR
from baserate.counts.views import View
from baserate.quality.delay import timing_spread
from baserate.quality.nowcast import LabelNoise
from baserate.shift.reference import Reference
from baserate.shift.signals.label_arrival import LabelsDue
from baserate.shift.signals.label_rows import Blocks
from baserate.shift.signals.labels import LabelCohorts, LabelSignal, Moments
from baserate.shift.signals.scores import MIN_SCORE_EFFECT, ScoreSignal
from baserate.shift.stats.null import Limits, NullDistribution
from baserate.shift.stats.windows import DAY_WINDOW, running

# Below these a signal is not worth an incident: a `LabelSignal`, and a feature's.
_MIN_EFFECT, _MIN_FEATURE_EFFECT = np.array([0.3, 0.15, 0.25]), np.array([0.2])
# The budget goes in equal parts to the offset, the prior, those two pooled, and the features. The
# slope and the coverage share a fifth.
_PARTS = 5


@dataclass(frozen=True)
class OutcomeNorm:
    labels: NullDistribution
    label_limits: Limits
    features: NullDistribution | None
    feature_limits: Limits | None
    score_limits: Limits
    noise: LabelNoise
    volatility: float

    @classmethod
    def fit(cls, view: View, reference: Reference, budget: float) -> Self:
        totals, part = _hourly_totals(view, reference), budget / _PARTS
        hours = len(totals.scores) - 1

        def between(starts: Ints, ends: Ints) -> Moments:
            return totals[ends] - totals[starts]

        def fitted(null: NullDistribution) -> NullDistribution:
            """Against a validation file, how the live period differs is the very thing to find."""
            return replace(null, mean=null.mean * (not reference.from_file))

        labels = fitted(NullDistribution.fit(lambda *ends: between(*ends).of_scores(), hours))
        volatility = max(reference.volatility, labels.volatility(_MIN_EFFECT)[LabelSignal.OFFSET])
        label_limits = labels.limits(part / np.array([1, 2, 2]), _MIN_EFFECT, volatility)
        # Within a day, labels that are merely a little late would pass for labels that are lost.
        label_limits.threshold[: DAY_WINDOW + 1, :, LabelSignal.COVERAGE] = np.inf
        features = feature_limits = None
        if crossing := reference.crossing:
            features = fitted(
                NullDistribution.fit(lambda *ends: between(*ends).of_features(crossing), hours)
            )
            each = np.array(part / max(1, len(crossing.columns)))
            feature_limits = features.limits(each, _MIN_FEATURE_EFFECT, volatility)

        budgets = np.full(len(ScoreSignal), part)
        score_limits = reference.score_baseline.null.limits(budgets, MIN_SCORE_EFFECT, volatility)
        if not (reference.delay.labels or reference.from_file or view.model.score.is_probability):
            # Without labels, a ranking says nothing of how many positives there are.
            score_limits.threshold[...] = np.inf
        dispersion = float(labels.dispersion[LabelSignal.OFFSET])
        period = reference.first * HOUR, reference.end * HOUR
        noise = LabelNoise(dispersion, timing_spread(view, reference.delay, *period, dispersion))
        return cls(
            labels, label_limits, features, feature_limits, score_limits, noise, float(volatility)
        )


def _hourly_totals(view: View, reference: Reference) -> Moments:
    """Running totals over the reference's hours, as far as their labels have begun to come."""
    timeline, now = view.counts.timeline, view.clock // HOUR
    blocks = Blocks(range(reference.first, reference.end), 1)
    cohorts = LabelCohorts(timeline, reference.segments, reference.crossing, blocks, now)
    cohorts.admit(now)
    due = LabelsDue(timeline, reference.delay, LabelNoise().timing_spread, blocks.hours, now)
    hourly = cohorts.moments(
        np.arange(len(blocks), -1, -1), due.at(now, blocks), reference.calibration
    )
    unlabelled = int(hourly.scores.any(axis=(1, 2)).argmax())
    return Moments(*(running(one[unlabelled:][::-1]) for one in (hourly.scores, hourly.features)))
