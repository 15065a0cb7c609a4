"""Signals summed over windows, and how far they stand from what the reference shows is usual.

Arrays are indexed by window, segment and signal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from baserate.arrays import Floats, Ints, ratio

WINDOWS = np.array([1, 3, 6, 12, 24, 48, 96, 168])
LONGEST = int(WINDOWS[-1])
# Overlapping windows repeat one another: a window of w hours is a fresh test every w / 6 hours.
_FRESH_TESTS = np.minimum(1, 6 / WINDOWS)

# Segment `all` gets this share of a signal's false alarms, and the others divide the rest.
_SHARE_OF_ALL = 0.4
# An alarm must pass the reference's own most extreme window by this factor.
_TAIL_MARGIN = 1.3
# Wobble is taken to fade no faster than this power of the window's length. Independent days
# would give 1; a reference is too short to show that they are.
_WOBBLE_FADING = 0.5
DAY_WINDOW = int(np.searchsorted(WINDOWS, 24))
# A signal is restless, as the weather is, when its wobble over a day reaches the size of a change
# that matters; steady up to the first share of it. Such signals have episodes far beyond any that
# the reference saw, so a short window's threshold rises by this power of its shortness.
_STEADY_UP_TO, _EPISODE_POWER = 0.4, 0.4
# Wobble counts towards that only as far as it is sure, by this many standard errors.
_SURE_SIGMAS = 2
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


@dataclass(frozen=True)
class Null:
    """What each signal does when nothing is wrong."""

    baseline: Floats
    wobble: Floats
    threshold: Floats
    least: Floats
    restless: Floats  # By signal, from 0 to 1.

    @classmethod
    def fit(cls, between: Between, hours: int, alarms_per_hour: Floats, least: Floats) -> Self:
        """Learn from the reference's own windows. `alarms_per_hour` is each signal's budget."""
        whole = between(np.array([0]), np.array([hours]))
        baseline = ratio(whole.residual, whole.weight, 0)
        shape = (len(WINDOWS), *baseline.shape[1:])
        wobble, extreme, sure = np.zeros(shape), np.zeros(shape), np.zeros(shape[2])
        for index, window in enumerate(WINDOWS):
            if index > DAY_WINDOW:
                wobble[index] = wobble[DAY_WINDOW] * (24 / window) ** _WOBBLE_FADING
            if 2 * window > hours:
                continue
            ends = np.arange(hours, window - 1, -max(1, window // 4))
            own = between(ends - window, ends)
            squares = (own.residual - baseline * own.weight) ** 2
            squared_weights = (own.weight**2).sum(axis=0)
            # Each window is part of the mean that it is compared with, which hides some spread.
            excess = ratio(
                (squares / (1 - window / hours) - own.variance).sum(axis=0), squared_weights, 0
            )
            sampling = ratio(own.variance.sum(axis=0), squared_weights, 0)
            doubt = (np.maximum(excess, 0) + sampling) * np.sqrt(2 * window / hours)
            found = np.maximum(excess + doubt, 0) if index <= DAY_WINDOW else excess
            wobble[index] = np.maximum(wobble[index], found)
            if index <= DAY_WINDOW:
                sure = np.maximum(
                    sure, (excess - _SURE_SIGMAS * doubt)[0] * (window / 24) ** _WOBBLE_FADING
                )
            # What moves the whole moves its parts, whether or not a small one can show it.
            wobble[index] = np.maximum(wobble[index], np.minimum(excess[0], wobble[index, 0]))
            spread = own.variance + own.weight**2 * wobble[index]
            extreme[index] = np.sqrt(ratio(squares, spread, 0).max(axis=0))

        baseline_error = ratio(whole.variance, whole.weight**2, 0) + wobble[-1] * min(
            1, LONGEST / hours
        )
        segments = shape[1]
        shares = np.full(segments, (1 - _SHARE_OF_ALL) / max(1, segments - 1))
        shares[0] = _SHARE_OF_ALL if segments > 1 else 1
        level = alarms_per_hour * shares[:, None] / (len(WINDOWS) * _FRESH_TESTS[:, None, None])
        threshold = np.maximum(-ndtri(np.minimum(level, 0.01) / 2), _TAIL_MARGIN * extreme)
        threshold = np.where(whole.weight > 0, threshold * _caution(hours), np.inf)
        least = np.broadcast_to(least, shape).copy()
        restless = (np.sqrt(sure) / least[0, 0] - _STEADY_UP_TO) / (1 - _STEADY_UP_TO)
        return cls(baseline[0], wobble + baseline_error, threshold, least, restless.clip(0, 1))

    def wary(self, restless: Floats | float) -> Self:
        """With the thresholds that its signals need, if each is at least this restless."""
        restless = np.maximum(self.restless, restless)
        factor = (LONGEST / WINDOWS[:, None, None]) ** (_EPISODE_POWER * restless)
        return replace(self, threshold=self.threshold * factor, restless=restless)

    def read(self, evidence: Evidence, hours: Ints, baseline: bool = True) -> Reading:
        """A window of any other length is held to the standard of the next shorter one."""
        index = np.searchsorted(WINDOWS, hours, side="right") - 1
        return Reading(
            evidence.residual - baseline * self.baseline * evidence.weight,
            evidence.variance,
            evidence.weight,
            self.wobble[index],
            self.threshold[index],
            self.least[index],
        )


def _caution(hours: int) -> float:
    """Under three weeks of reference, its wobble is itself too uncertain for normal quantiles."""
    return 1 + max(0, 21 * 24 / hours - 1) / 4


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
