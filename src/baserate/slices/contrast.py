"""Sampled rows as a case-control study: which are cases, and how likely each was to be one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, Mask, logit, total
from baserate.counts.names import texts
from baserate.events.batches import take
from baserate.events.rows import SEGMENT
from baserate.slices.conditions import Slice

# From the odds under the null, and their mean: those under each alternative.
Alternatives = Callable[[Floats, float], Iterable[Floats]]

# A group's odds are moved as if it had this many more cases, all as expected.
_PRIOR_CASES = 2.0
_ROUNDS = 3
# Bands of log odds this wide are narrow enough to have one error of calibration.
_BAND = 1.5


def pockets(odds: Floats, usual: float) -> Iterable[Floats]:
    """New positives that come whatever the score, from few to most; or more of the old kind."""
    return [*(odds + usual * times for times in (1, 4, 16)), odds * 4]


def any_change(odds: Floats, usual: float) -> Iterable[Floats]:
    return [*pockets(odds, usual), odds + usual * 64, odds * 1.7, odds / 4]


def growth(odds: Floats, usual: float) -> Iterable[Floats]:
    return [odds * times for times in (1.5, 3, 10, 100)]


@dataclass(frozen=True)
class Contrast:
    table: pa.Table
    is_case: Mask
    odds: Floats  # Of being a case in the end, if nothing has changed.
    seen: Floats  # The chance that a case is known as one by now.
    sampling_odds: Floats
    alternatives: Alternatives
    usual_odds: float
    # The size of each row's group of repeats, which together are one piece of evidence.
    repeats: Floats

    def __len__(self) -> int:
        return len(self.is_case)

    @cached_property
    def weight(self) -> Floats:
        return np.asarray(self.table["weight"].to_numpy())

    @cached_property
    def expected(self) -> Floats:
        """The known cases that the decisions which each row stands for should have."""
        return self.weight * self.seen * self.odds / (1 + self.odds)

    @property
    def chance(self) -> Floats:
        """That a row is a case, given that it is in the sample."""
        sampled = self._sampled(self.odds)
        return sampled / (1 + sampled)

    def where(self, mask: Mask) -> Self:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        columns = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return replace(self, table=take(self.table, rows), **columns)

    def gains(self) -> NDArray[np.float32]:
        """Each row's log likelihood ratio, by alternative. It is exact whatever the sampling."""
        null = self._sampled(self.odds).astype(np.float32)[:, None]
        odds = [self._sampled(one) for one in self.alternatives(self.odds, self.usual_odds)]
        others = np.stack(odds, axis=1, dtype=np.float32)
        gains: NDArray[np.float32] = np.log((1 + null) / (1 + others))
        gains[self.is_case] += np.log(others[self.is_case] / null[self.is_case])
        gains /= self.repeats[:, None]
        return gains

    def lifts(self, groups: Ints, among: Mask | bool = True) -> Floats:
        """By group: the factor on the odds that brings its expected cases to those that it has."""
        size = int(groups.max(initial=0)) + 1
        lifts, cases = np.ones(size), total(groups, self.is_case & among, size)
        for _ in range(_ROUNDS):
            sampled = self._sampled(self.odds * lifts[groups])
            expected = total(groups, among * sampled / (1 + sampled), size)
            lifts *= (cases + _PRIOR_CASES) / (expected + _PRIOR_CASES * lifts)
        return lifts

    def net_of(self, groups: Ints, among: Mask | bool = True) -> Self:
        return replace(self, odds=self.odds * self.lifts(groups, among)[groups])

    def lift_of(self, one: Slice) -> float:
        """Against the other rows."""
        lifts = self.lifts(one.holds(self.table) * 1) if len(self) else np.ones(1)
        return float(lifts[-1] / lifts[0])

    def lifted(self, lifts: Iterable[tuple[Slice, float]]) -> Self:
        odds = self.odds
        for one, lift in lifts:
            odds = np.where(one.holds(self.table), odds * lift, odds)
        return replace(self, odds=odds)

    def gains_against_rest(self, inside: Mask) -> NDArray[np.float32]:
        """Of these rows, net of any change in the others at the same odds, or in their segments."""
        bands = np.floor(logit(self.odds / (1 + self.odds)) / _BAND).astype(np.int64)
        net = self.net_of(np.zeros_like(bands), ~inside).net_of(bands - bands.min(), ~inside)
        for column in self.table.column_names:
            if column.startswith(SEGMENT):  # Its labels may come sooner than the whole's.
                net = net.net_of(texts(self.table, [column])[1], ~inside)
        return net.where(inside).gains()

    def _sampled(self, odds: Floats) -> Floats:
        return odds * self.seen * self.sampling_odds / (1 + odds * (1 - self.seen))


_BY_ROW = ("is_case", "odds", "seen", "sampling_odds", "repeats")
