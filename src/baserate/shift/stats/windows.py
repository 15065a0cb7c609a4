"""Signals summed over windows, and how far they stand from what the reference shows is usual.

Arrays are indexed by window, segment and signal. Every window ends now.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numba import njit
from numba.extending import register_jitable

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.shift.stats.estimate import Estimate

# The lengths, in hours' worth of evidence, at which the null distribution is learned.
WINDOWS = np.array([1, 3, 6, 12, 24, 48, 96, 168])
LONGEST = int(WINDOWS[-1])
DAY_WINDOW = int(np.searchsorted(WINDOWS, 24))
_TINY = 1e-30


@dataclass(frozen=True)
class WindowSums:
    """`residual / weight` is the signal's effect, in its own unit."""

    residual: Floats
    variance: Floats  # Of the residual, were the decisions independent.
    weight: Floats
    # The standard error that the residual owes to when labels come.
    timing_error: Floats | None = None


# The sums of the hours from each start up to, but not including, each end.
Between = Callable[[Ints, Ints], WindowSums]


@dataclass(frozen=True)
class WindowTest:
    """A score test of each window against the null distribution.

    >>> test = WindowTest(*np.array([[30.0], [100], [100], [0], [2], [0.1]]))
    >>> test.effect, test.sigmas, test.alarm
    (array([0.3]), array([3.]), array([1.5]))
    """

    residual: Floats
    variance: Floats  # Of the residual, from sampling.
    weight: Floats
    excess_variance: Floats  # Of the effect: what no amount of data removes.
    threshold: Floats  # In standard errors.
    min_effect: Floats  # The smallest effect that matters.

    @cached_property
    def effect(self) -> Floats:
        return self.residual / (self.weight + _TINY)

    @cached_property
    def error(self) -> Floats:
        """The residual's standard error."""
        return np.sqrt(self.variance + self.weight**2 * self.excess_variance + _TINY)

    @cached_property
    def sigmas(self) -> Floats:
        return self.residual / self.error

    @cached_property
    def chi_squared(self) -> Floats:
        """How much of the data a change explains. Excess variance would blur where and when."""
        return self.residual**2 / (self.variance + _TINY)

    @cached_property
    def alarm(self) -> Floats:
        """At least 1 where the change is both credible and large enough."""
        return np.minimum(
            np.abs(self.sigmas) / self.threshold, np.abs(self.effect) / self.min_effect
        )

    @property
    def estimate(self) -> Estimate:
        """The effect of a single window, segment and signal."""
        if self.weight <= 0:
            return Estimate(0.0, np.inf)
        return Estimate(float(self.effect), float(self.error / self.weight))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(column[index] for column in self._columns))

    def without(self, silenced: Mask) -> Self:
        """With no evidence at all where `silenced`."""
        if not silenced.any():
            return self
        kept = ~silenced
        return replace(
            self,
            residual=self.residual * kept,
            variance=self.variance * kept,
            weight=self.weight * kept,
        )

    def or_nearer(self, other: Self) -> Self:
        """Whichever of two explanations lies nearer to the data, which may also lie between."""
        nearer = np.abs(other.sigmas) < np.abs(self.sigmas)
        pairs = zip(other._columns, self._columns, strict=True)
        test = type(self)(*(np.where(nearer, theirs, own) for theirs, own in pairs))
        return replace(test, residual=test.residual * (self.residual * other.residual > 0))

    def pooled_with(self, other: Self) -> Self:
        """Two tests of one effect, each by its precision. They share their excess variance."""
        own, theirs = (part.weight / part.error**2 for part in (self, other))
        weight = own * self.weight + theirs * other.weight
        spread = own * self.weight * np.sqrt(self.excess_variance)
        spread += theirs * other.weight * np.sqrt(other.excess_variance)
        return type(self)(
            own * self.residual + theirs * other.residual,
            own**2 * self.variance + theirs**2 * other.variance,
            weight,
            ratio(spread, weight, 0) ** 2,
            np.maximum(self.threshold, other.threshold),
            other.min_effect,
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """Join signals. Parts that cover only the first segments say nothing of the others."""
        windows, segments, _ = parts[0].residual.shape
        ends = list(accumulate(part.residual.shape[2] for part in parts))
        joined = np.zeros((6, windows, segments, ends[-1]))
        joined[4:] = np.inf
        for part, end in zip(parts, ends, strict=True):
            _, covered, signals = part.residual.shape
            joined[:, :, :covered, end - signals : end] = part._columns
        return cls(*joined)

    @property
    def _columns(self) -> tuple[Floats, ...]:
        return (
            *(self.residual, self.variance, self.weight),
            *(self.excess_variance, self.threshold, self.min_effect),
        )


def running(hourly: Floats) -> Floats:
    """Running totals from 0, so that any window is a difference of two rows.

    >>> running(np.array([1.0, 2, 3]))
    array([0., 1., 3., 6.])
    """
    totals = np.zeros((len(hourly) + 1, *hourly.shape[1:]))
    totals[1:] = hourly
    return added_up(totals)


def added_up(hourly: Floats) -> Floats:
    """`cumsum` along the first axis, in place. numpy goes by columns, which misses the cache."""
    _add_earlier(hourly.reshape(-1), hourly[0].size)
    return hourly


@njit(cache=True)  # type: ignore[untyped-decorator]
def _add_earlier(flat: Floats, width: int) -> None:
    later = flat[width:]
    for place in range(len(later)):
        later[place] += flat[place]


@register_jitable  # type: ignore[untyped-decorator]
def bernstein_variance(variance: Floats, residual: Floats, jump: Floats | float = 1) -> Floats:
    """Widen the variance on the side of the long tail, as Bernstein's inequality does.

    `jump` is the third cumulant over the second: the size of a typical rare event.
    """
    return variance + np.maximum(residual * jump, 0) / 3
