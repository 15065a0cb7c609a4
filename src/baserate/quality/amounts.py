"""What the amounts of positives are like, beside those of negatives that scored the same."""

from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Floats, grid_total, ratio
from baserate.config.time import DAY, HOUR
from baserate.counts.bins import CELLS
from baserate.counts.rows import DECIDED, POSITIVE
from baserate.counts.tallies import Sum
from baserate.counts.views import View

# Until this many positives say otherwise, their amounts are like the rest, and exponential.
_PRIOR_POSITIVES = 3
# Matured decisions that the fit looks back on, beside those that are pending.
_LOOK_BACK = 28 * DAY


@dataclass(frozen=True)
class Amounts:
    """By side: the decisions that did not alert, and those that did. Variances are relative."""

    lift: Floats = field(default_factory=lambda: np.ones(2))  # A positive's mean over a negative's.
    variance: Floats = field(default_factory=lambda: np.zeros(2))  # Of one positive's amount.
    lift_variance: Floats = field(default_factory=lambda: np.zeros(2))


def fit_amounts(view: View) -> Amounts:
    """Fraud is often dearer than its score shows, so pending amounts alone would understate it."""
    if view.counts.timeline.scores.width == 1 and not view.counts.waiting:
        return Amounts()  # No decision has had one.
    first_day = max(view.mature_before - _LOOK_BACK, view.counts.start or 0) // DAY
    cells = view.cells(first_day * DAY, view.clock + HOUR, 0)
    day = cells.time // DAY - first_day
    place = cells.outcome, view.alerting[cells.action] * 1, day, cells.bin
    shape = 3, 2, int(day.max(initial=0)) + 1, CELLS
    counts, sums = (grid_total(place, cells.sums[:, one], shape) for one in (Sum.COUNT, Sum.AMOUNT))
    if np.array_equal(counts[DECIDED], sums[DECIDED]):
        return Amounts()

    def by_side(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=(1, 2)))

    positives, amount = counts[POSITIVE], sums[POSITIVE]
    others = counts[DECIDED] - positives
    compared = by_side(positives * (others > 0))
    expected = by_side(positives * ratio(sums[DECIDED] - amount, others, 0))
    lift = ratio(by_side(amount * (others > 0)), expected, 1)

    # No squares are stored, but the days' sums scatter as much as their amounts do.
    in_cell = positives.sum(axis=1, keepdims=True)
    residual = amount - positives * ratio(amount.sum(axis=1, keepdims=True), in_cell, 0)
    freedom = by_side(positives * (1 - ratio(positives, in_cell, 0)))
    scatter = ratio(by_side(residual**2), ratio(by_side(amount), by_side(positives), 0) ** 2, 0)
    variance = (scatter + _PRIOR_POSITIVES) / (freedom + _PRIOR_POSITIVES)
    evidence = compared + _PRIOR_POSITIVES
    return Amounts((compared * lift + _PRIOR_POSITIVES) / evidence, variance, variance / evidence)
