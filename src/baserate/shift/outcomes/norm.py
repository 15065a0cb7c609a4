"""What the label signals do in the reference, and so what counts as an alarm."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, ratio
from baserate.config.time import HOUR
from baserate.counts.views import View
from baserate.quality.delay import timing_spread
from baserate.quality.nowcast import LabelNoise
from baserate.shift.reference import Reference
from baserate.shift.signals.label_arrival import LabelsDue
from baserate.shift.signals.label_rows import Blocks
from baserate.shift.signals.labels import Crossing, LabelCohorts, LabelSignal, Moments
from baserate.shift.signals.scores import MIN_SCORE_EFFECT, ScoreSignal
from baserate.shift.stats.null import Limits, NullDistribution
from baserate.shift.stats.windows import DAY_WINDOW, running

# Below these a signal is not worth an incident: a `LabelSignal`, and a feature's.
_MIN_EFFECT, _MIN_FEATURE_EFFECT = np.array([0.3, 0.15, 0.25]), np.array([0.2])
# The budget goes in equal parts to the offset, the prior, those two pooled, and the features. The
# slope and the coverage share a fifth.
_PARTS = 5
_OFFSET = slice(LabelSignal.OFFSET, LabelSignal.OFFSET + 1)
# Well short of an alarm, so that a segment's own timing is noticed before it can raise one.
_OWN_TIMING_SIGMAS = 2.5


@dataclass(frozen=True)
class OutcomeNorm:
    labels: NullDistribution
    label_limits: Limits
    features: NullDistribution | None
    feature_limits: Limits | None
    score_limits: Limits
    noise: LabelNoise
    timing_scale: Floats  # By segment: how many times further its labels' timing may be off.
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
            # A customer who repeats has the same features each time, as well as the same outcome.
            clumps = labels.dispersion[: totals.features.shape[1], _OFFSET]
            features = fitted(
                NullDistribution.fit(
                    lambda *ends: between(*ends).of_features(crossing), hours, clumps
                )
            )
            each = np.array(part / max(1, len(crossing.columns)))
            feature_limits = features.limits(each, _MIN_FEATURE_EFFECT, volatility)

        budgets = np.full(len(ScoreSignal), part)
        score_limits = reference.score_baseline.null.limits(budgets, MIN_SCORE_EFFECT, volatility)
        if not (reference.delay.labels or reference.from_file or view.model.score.is_probability):
            # Without labels, a ranking says nothing of how many positives there are.
            score_limits.threshold[...] = np.inf
        dispersion = float(labels.dispersion[0, LabelSignal.OFFSET])
        period = reference.first * HOUR, reference.end * HOUR
        noise = LabelNoise(dispersion, timing_spread(view, reference.delay, *period, dispersion))
        scale = _timing_scale(view, reference, labels, noise)
        limited = labels, label_limits, features, feature_limits, score_limits
        return cls(*limited, noise, scale, float(volatility))


def _timing_scale(
    view: View, reference: Reference, null: NullDistribution, noise: LabelNoise
) -> Floats:
    """One region's chargebacks may always come sooner than the others'. A score test on the days
    whose labels are still coming says by how many timing errors, if credibly by any."""
    now = view.clock // HOUR
    first = max(now - view.model.labels.horizon // HOUR, reference.first)
    blocks = Blocks(range(first, now + 1), 24)
    days = _by_block(view, reference, None, blocks, noise).of_scores()
    residual, variance, weight, timing = (
        np.asarray(one)[..., _OFFSET] for one in vars(days).values()
    )
    variance = variance * null.dispersion[:, _OFFSET]
    variance += weight**2 * null.excess_variance[DAY_WINDOW, :, _OFFSET]
    score, information = (
        ratio(timing * one, variance, 0).sum(axis=0) for one in (residual, timing)
    )
    credible = score**2 > _OWN_TIMING_SIGMAS**2 * information
    return np.abs(ratio(score * credible, information, 0)).clip(1)


def _by_block(
    view: View, reference: Reference, crossing: Crossing | None, blocks: Blocks, noise: LabelNoise
) -> Moments:
    """The latest first."""
    timeline, now = view.counts.timeline, view.clock // HOUR
    cohorts = LabelCohorts(timeline, reference.segments, crossing, blocks, now)
    cohorts.admit(now)
    due = LabelsDue(timeline, reference.delay, noise.timing_spread, blocks.hours, now)
    edges = np.arange(len(blocks), -1, -1)
    return cohorts.moments(edges, due.at(now, blocks), reference.calibration)


def _hourly_totals(view: View, reference: Reference) -> Moments:
    """Running totals over the reference's hours, as far as their labels have begun to come."""
    blocks = Blocks(range(reference.first, reference.end), 1)
    hourly = _by_block(view, reference, reference.crossing, blocks, LabelNoise())
    unlabelled = int(hourly.scores.any(axis=(1, 2)).argmax())
    return Moments(*(running(one[unlabelled:][::-1]) for one in (hourly.scores, hourly.features)))
