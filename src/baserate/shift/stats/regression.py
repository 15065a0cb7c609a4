"""Takes known changes out of the tests of every segment that they show in."""

from dataclasses import replace

import numpy as np

from baserate.arrays import ratio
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
    shares = segments.shares[: test.weight.shape[1], None]
    overlaps = [segments.overlap(own)[: len(shares), None] for own in causes]
    # The regression is on shares of decisions, since weights do not add up over segments.
    size, shared = shares, [one * shares[own] for one, own in zip(overlaps, causes, strict=True)]
    for position, own in enumerate(causes):
        if size[own] < _NOTHING_LEFT * shares[own]:
            continue
        cause, common = test[:, own, None], shared[position]
        inside, slope = ratio(common, size, 0), common / size[own]
        left = (1 - inside * slope).clip(0, 1)
        # A segment can make up more of the evidence than of the decisions, or less. Whatever lies
        # between those two shares of its change is accounted for.
        richer = ratio(cause.weight * size, test.weight * size[own], 1)
        by_evidence = np.where(inside < 1 - _NOTHING_LEFT, np.minimum(inside * richer, 1), inside)
        gaps = np.array([test.effect - one * cause.effect for one in (inside, by_evidence)])
        gap = np.maximum(gaps.min(axis=0), 0) + np.minimum(gaps.max(axis=0), 0)
        # A rare jump in the cause's own segment must not be passed on to the others as a change.
        noise = ratio(cause.variance, cause.weight**2, 0) * (inside * test.weight) ** 2
        jumps = np.maximum(noise - test.variance * (1 - left), 0)
        taken = np.abs(inside * cause.effect) * wary
        for later in range(position + 1, len(causes)):
            shared[later] = shared[later] - slope * common[causes[later]]
        size = size * left
        # Where a cause's own segment has too little data to tell its size, nothing can be said.
        untold = (cause.weight == 0) & (overlaps[position] > 0)
        test = replace(
            test,
            residual=gap * test.weight,
            variance=test.variance * left + jumps,
            weight=test.weight * left,
            excess_variance=test.excess_variance / np.maximum(left, _NOTHING_LEFT),
            threshold=test.threshold * np.sqrt(1 + np.minimum(taken / test.min_effect, 1)),
            min_effect=test.min_effect + taken,
        ).without(untold | (size < _NOTHING_LEFT * shares))
    return test
