"""Signals summed over windows, and how far they stand from what the reference shows is usual.

Arrays are indexed by window, segment and signal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from baserate.arrays import Floats, Ints

WINDOWS = np.array([1, 3, 6, 12, 24, 48, 96, 168])
LONGEST = int(WINDOWS[-1])
DAY_WINDOW = int(np.searchsorted(WINDOWS, 24))
_TINY = 1e-30


@dataclass(frozen=True)
class Evidence:
    """`residual / weight` is the signal's effect, in its own unit."""

    residual: Floats
    variance: Floats  # Of the residual, from sampling alone.
    weight: Floats


# The evidence of the hours from each start up to, but not including, each end.
Between = Callable[[Ints, Ints], Evidence]


@dataclass(frozen=True)
class Reading:
    residual: Floats
    variance: Floats
    weight: Floats
    wobble: Floats  # The variance of the effect that no amount of data removes.
    threshold: Floats  # In standard errors.
    least: Floats  # The smallest effect that matters.

    @cached_property
    def effect(self) -> Floats:
        return self.residual / (self.weight + _TINY)

    @cached_property
    def error(self) -> Floats:
        """The residual's standard error."""
        return np.sqrt(self.variance + self.weight**2 * self.wobble + _TINY)

    @cached_property
    def sigmas(self) -> Floats:
        return self.residual / self.error

    @cached_property
    def fit(self) -> Floats:
        """How much of the data a change explains. Wobble is left out: it blurs where and when."""
        return self.residual**2 / (self.variance + _TINY)

    @cached_property
    def alarm(self) -> Floats:
        """At least 1 where the change is both credible and large enough."""
        return np.minimum(np.abs(self.sigmas) / self.threshold, np.abs(self.effect) / self.least)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(column[index] for column in self._columns))

    def without(self, silenced: np.ndarray) -> Self:
        """With no evidence at all where `silenced`."""
        kept = ~silenced
        return replace(
            self,
            residual=self.residual * kept,
            variance=self.variance * kept,
            weight=self.weight * kept,
        )

    def or_nearer(self, other: Self) -> Self:
        """Whichever of two explanations lies nearer to the data."""
        nearer = np.abs(other.sigmas) < np.abs(self.sigmas)
        pairs = zip(other._columns, self._columns, strict=True)
        return type(self)(*(np.where(nearer, theirs, own) for theirs, own in pairs))

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """Join signals. Parts that cover only the first segments say nothing of the others."""
        windows, segments, _ = parts[0].residual.shape
        ends = np.cumsum([part.residual.shape[2] for part in parts])
        joined = np.zeros((6, windows, segments, ends[-1]))
        joined[4:] = np.inf
        for part, end in zip(parts, ends, strict=True):
            _, covered, signals = part.residual.shape
            joined[:, :, :covered, end - signals : end] = part._columns
        return cls(*joined)

    @property
    def _columns(self) -> tuple[Floats, ...]:
        return self.residual, self.variance, self.weight, self.wobble, self.threshold, self.least


def running(hourly: Floats) -> Floats:
    """Running totals from 0, so that any window is a difference of two rows."""
    totals = np.zeros((len(hourly) + 1, *hourly.shape[1:]))
    np.cumsum(hourly, axis=0, out=totals[1:])
    return totals


def guarded(variance: Floats, residual: Floats, skew: Floats) -> Floats:
    """Widen the variance on the side of the long tail, as Bernstein's inequality does.

    `skew` is the third cumulant over the second: the size of a typical rare jump.
    """
    return variance + np.maximum(residual * skew, 0) / 3
