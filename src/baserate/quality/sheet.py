"""Score cells sorted into groups, with each entry's part in the counts that figures are made of."""

from functools import cached_property

import numpy as np

from baserate.arrays import Floats, Ints, Mask, grid_total, ratio, total
from baserate.config.time import DAY
from baserate.counts.bins import CELLS
from baserate.counts.rows import DECIDED, NEGATIVE, POSITIVE
from baserate.counts.tallies import Sum
from baserate.counts.views import Tally, View
from baserate.quality.nowcast import Nowcast
from baserate.quality.ranking import area_under_roc


class Sheet:
    """Each factor says how an entry adds to one kind of decision: 1, 0, -1 or a chance."""

    def __init__(
        self, view: View, nowcast: Nowcast, cells: Tally, group: Ints, groups: int
    ) -> None:
        self.view, self.nowcast, self.cells = view, nowcast, cells
        self.group, self.groups = group, groups
        self.alerted = view.alerting[cells.action]
        mature = view.is_mature(cells)
        self.decided = (cells.outcome == DECIDED) * 1.0
        self.positive = (cells.outcome == POSITIVE) * 1.0
        self.labelled_negative = (cells.outcome == NEGATIVE) * 1.0
        self.pending = cells.unlabelled * ~mature
        assumed = cells.unlabelled * (mature & view.negative_if_missing[cells.action])
        self.negative = self.labelled_negative + assumed

        # For a pending decision: the chances of each outcome, and the doubt about its log odds.
        self.chance_positive, self.chance_negative, self.doubt = np.zeros((3, len(mature)))
        self.chance_positive[~mature], self.chance_negative[~mature], self.doubt[~mature] = (
            nowcast.awaited(view, cells.where(~mature))
        )

    @cached_property
    def coming_positive(self) -> Floats:
        return self.pending * self.chance_positive

    @cached_property
    def coming_negative(self) -> Floats:
        return self.pending * self.chance_negative

    @cached_property
    def with_outcome(self) -> Floats:
        """The decisions whose outcome is known, or will be."""
        return np.asarray(
            self.positive + self.negative + self.coming_positive + self.coming_negative
        )

    @cached_property
    def coming_amount(self) -> Floats:
        """`coming_positive` for amounts, of which positives may have more than their share."""
        lift, chance = self.nowcast.amounts.lift[self.alerted * 1], self.chance_positive
        return self.coming_positive * ratio(lift, 1 + (lift - 1) * chance, 1)

    @cached_property
    def one_sided(self) -> Mask:
        """By side: whether some of its decisions only ever get a label if they are positive."""
        return self.has(self.nowcast.delay.positives_only)

    @cached_property
    def audited(self) -> Mask:
        """By side: whether an audit's labels stand for the rest, which takes all of its days."""
        has_weights = self.by_side(1 - self.decided, Sum.EXTRA_WEIGHT) > 0
        has_weights &= self.by_side(self.decided, Sum.EXTRA_WEIGHT) == 0
        if not has_weights.any():
            return has_weights
        days = self.cells.time // DAY
        covered = self.view.weighted_days(days.min() * DAY, (days.max() + 1) * DAY)
        has_weights &= self.by_side(self.decided * ~np.isin(days, covered)) == 0
        return has_weights

    def has(self, actions: Mask) -> Mask:
        return self.by_side(self.decided * actions[self.cells.action]) > 0

    def total(self, factor: Floats, column: Sum = Sum.COUNT) -> Floats:
        return total(self.group, factor * self._sums[column], self.groups)

    def by_side(self, factor: Floats, column: Sum = Sum.COUNT) -> Floats:
        """A row for the decisions that did not alert, and one for those that did."""
        return total(self._side, factor * self._sums[column], 2 * self.groups).reshape(2, -1)

    def by(self, part: Ints, parts: int, factor: Floats, column: Sum = Sum.COUNT) -> Floats:
        return grid_total((part, self.group), factor * self._sums[column], (parts, self.groups))

    def roc_auc(self) -> Floats:
        """Once the labels are in. Scores in one cell count as tied."""
        positives, negatives = (
            self.by(self.cells.bin, CELLS, factor).T
            for factor in (
                self.positive + self.coming_positive,
                self.negative + self.coming_negative,
            )
        )
        return area_under_roc(positives, negatives)

    @cached_property
    def _sums(self) -> Floats:
        return self.cells.sums.T.copy()

    @cached_property
    def _side(self) -> Ints:
        return self.alerted * self.groups + self.group
