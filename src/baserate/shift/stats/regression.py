"""Takes known changes out of the tests of every segment that they show in."""

from dataclasses import replace

import numpy as np

from baserate.arrays import Floats, ratio
from baserate.shift.stats.segments import TestedSegments
from baserate.shift.stats.windows import WindowTest

# Two segments that share all but this much are one.
_NOTHING_LEFT = 0.05


def explain_away(
    test: WindowTest, causes: list[int], segments: TestedSegments, wary: bool
) -> WindowTest:
    """Regress out a change in each of those segments, by Gram and Schmidt's method.

    Fields are seldom quite independent, effects quite even, or a changed segment as quiet as it
    was. So if `wary`, what is left must be sizeable, and clearer than usual, to be an alarm.
    """
    whole, shared = test.weight, [_shared_weight(test.weight, own, segments) for own in causes]
    for position, own in enumerate(causes):
        common = shared[position]
        residual, weight, variance = (
            one[:, own, None] for one in (test.residual, test.weight, test.variance)
        )
        slope = ratio(common, weight, 0)
        left = (1 - ratio(slope * common, test.weight, 0)).clip(0, 1)
        # A rare jump in the cause's own segment must not be passed on to the others as a change.
        jumps = np.maximum(variance - weight * ratio(test.variance, test.weight, 0), 0)
        taken = np.abs(ratio(slope * residual, whole, 0)) * wary
        for later in range(position + 1, len(causes)):
            shared[later] = shared[later] - slope * common[:, causes[later], None]
        # Where a cause's own segment has too little data to tell its size, nothing can be said.
        untold = (whole[:, own, None] == 0) & (segments.overlap(own)[: whole.shape[1], None] > 0)
        test = replace(
            test,
            residual=test.residual - slope * residual,
            variance=test.variance * left + slope**2 * jumps,
            weight=test.weight * left,
            threshold=test.threshold * np.sqrt(1 + np.minimum(taken / test.min_effect, 1)),
            min_effect=test.min_effect + taken,
        ).without(untold | (test.weight * left < _NOTHING_LEFT * whole))
    return test


def _shared_weight(weight: Floats, own: int, segments: TestedSegments) -> Floats:
    """By its weight or by its decisions, whichever is more: weights shrink in a large shift."""
    overlap, shares = (
        one[: weight.shape[1], None] for one in (segments.overlap(own), segments.shares)
    )
    shared = np.maximum(weight[:, own, None], weight * shares[own] / shares) * overlap
    return np.asarray(np.minimum(shared, np.minimum(weight, weight[:, own, None])))
