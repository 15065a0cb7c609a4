"""What each signal does when nothing is wrong, learned from the reference's own windows.

A window's residual has the variance `dispersion * sampling + weight**2 * excess_variance`. The
first factor is Wedderburn's quasi-likelihood for outcomes that come in clumps; the second term is a
random effect, for days that differ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from baserate.arrays import Floats, Ints, ratio
from baserate.shift.stats.windows import (
    DAY_WINDOW,
    LONGEST,
    WINDOWS,
    Between,
    WindowSums,
    WindowTest,
)

# Overlapping windows repeat one another: a window of w hours is a fresh test every w / 6 hours.
_FRESH_TESTS = np.minimum(1, 6 / WINDOWS)
# An alarm must pass the reference's own most extreme window by this factor.
_TAIL_MARGIN = 1.3
# Excess variance is taken to fade no faster than this power of the window's length. Independent
# days would give 1; a reference is too short to show that they are.
_FADING = 0.5
# A swing that outlasts days, such as a compromised shop's, shows little of itself within one
# reference: if it lasts about as long, later weeks differ by this many times the variance seen.
_SLOW_SWINGS_AHEAD = 5
# A signal is volatile, as the weather is, when it swings from day to day by a change that matters;
# steady up to this share of it.
_STEADY_UP_TO = 0.4
# Volatile signals have episodes far beyond any that the reference saw, so a short window's
# threshold rises by this power of its shortness.
_EPISODE_POWER = 0.4
# From this dispersion on, a few decisions at a time are as one.
_CLUMPY = 2.5
# A shorter reference is itself too uncertain for normal quantiles.
_TRUSTED_HOURS = 21 * 24


@dataclass(frozen=True)
class Limits:
    """What counts as an alarm, by window length, segment and signal."""

    threshold: Floats
    min_effect: Floats


@dataclass(frozen=True)
class NullDistribution:
    mean: Floats  # By segment and signal.
    dispersion: Floats
    excess_variance: Floats  # By window length, segment and signal.
    extreme: Floats  # The most standard errors by which a window stood out; infinite with no data.
    daily_swing: Floats  # By signal: the standard deviation that it surely has beyond sampling.
    hours: int

    @classmethod
    def fit(cls, between: Between, hours: int, least_dispersion: Floats | float = 1) -> Self:
        whole = between(np.array([0]), np.array([hours]))
        mean = ratio(whole.residual, whole.weight, 0)
        backtests = [_Backtest(between, mean, one, hours) for one in WINDOWS if 2 * one <= hours]
        dispersion = np.maximum(_dispersion(backtests, mean.shape[1:]), least_dispersion)
        shape = (len(WINDOWS), *mean.shape[1:])
        excess, extreme = np.zeros(shape), np.zeros(shape)
        sure, slow = np.zeros(shape[2]), np.zeros(shape[2])
        for index, window in enumerate(WINDOWS.tolist()):
            if index > DAY_WINDOW:
                excess[index] = excess[DAY_WINDOW] * (24 / window) ** _FADING
            if index >= len(backtests):
                continue
            seen, error = backtests[index].excess(dispersion)
            if index <= DAY_WINDOW:
                excess[index] = np.maximum(seen + error, 0)
                sure = np.maximum(sure, (seen - 2 * error)[0] * (window / 24) ** _FADING)
            if index >= DAY_WINDOW and shape[1] > 1:
                pooled, pooled_error = backtests[index].over_segments(seen, error)
                if index == DAY_WINDOW:
                    daily = pooled
                slow = np.maximum(pooled - pooled_error - daily * 24 / window, 0)
            # What moves the whole moves its parts, whether or not a small one can show it.
            excess[index] = np.maximum(excess[index], np.maximum(seen, seen[0]))
            extreme[index] = backtests[index].extreme(dispersion, excess[index])

        error_of_mean = ratio(dispersion * whole.variance, whole.weight**2, 0)
        excess += error_of_mean + excess[-1] * min(1, LONGEST / hours)
        excess[:, 1:] += _SLOW_SWINGS_AHEAD * slow
        extreme = np.where(whole.weight > 0, extreme, np.inf)
        return cls(mean[0], dispersion, excess, extreme, np.sqrt(sure), hours)

    def volatility(self, min_effect: Floats) -> Floats:
        """By signal, from 0 to 1."""
        return ((self.daily_swing / min_effect - _STEADY_UP_TO) / (1 - _STEADY_UP_TO)).clip(0, 1)

    def limits(self, alarms_per_hour: Floats, min_effect: Floats, volatility: float) -> Limits:
        """`alarms_per_hour` is each signal's budget. Each counts as at least so volatile."""
        min_effect = np.broadcast_to(min_effect, self.extreme.shape).copy()
        threshold = np.maximum(
            bonferroni_thresholds(alarms_per_hour, len(self.mean)), _TAIL_MARGIN * self.extreme
        )
        threshold *= 1 + max(0, _TRUSTED_HOURS / self.hours - 1) / 4
        # Clumps differ in size, and a short window's tail is that of its largest one.
        clumpiness = (self.dispersion / _CLUMPY - 1).clip(0, 1)
        threshold *= 1 + clumpiness / 2 / np.sqrt(WINDOWS[:, None, None])
        power = _EPISODE_POWER * np.maximum(self.volatility(min_effect[0, 0]), volatility)
        return Limits(threshold * (LONGEST / WINDOWS[:, None, None]) ** power, min_effect)

    def test(self, sums: WindowSums, hours: Floats | Ints, limits: Limits) -> WindowTest:
        """A window of any other length is held to the standard of the next shorter one."""
        index = WINDOWS[1:].searchsorted(hours, side="right")
        excess = self.excess_variance.take(index, axis=0)
        if sums.timing_error is not None:
            excess += ratio(sums.timing_error, sums.weight, 0) ** 2
        return WindowTest(
            sums.residual - self.mean * sums.weight,
            sums.variance * self.dispersion,
            sums.weight,
            excess,
            limits.threshold.take(index, axis=0),
            limits.min_effect.take(index, axis=0),
        )


class _Backtest:
    """The reference's own windows of one length."""

    def __init__(self, between: Between, mean: Floats, window: int, hours: int) -> None:
        ends = np.arange(hours, window - 1, -max(1, window // 4))
        self._windows = windows = between(ends - window, ends)
        self._squares = (windows.residual - mean * windows.weight) ** 2
        self._weights = (windows.weight**2).sum(axis=0)
        self.relative_error = np.sqrt(2 * window / hours)
        # Each window is part of the mean that it is compared with, which hides some spread.
        self.spread = ratio(self._squares.sum(axis=0) / (1 - window / hours), self._weights, 0)
        self.sampling = ratio(windows.variance.sum(axis=0), self._weights, 0)

    def excess(self, dispersion: Floats) -> tuple[Floats, Floats]:
        """The effect's variance beyond sampling, and that figure's standard error."""
        sampling = dispersion * self.sampling
        return self.spread - sampling, np.maximum(self.spread, sampling) * self.relative_error

    def over_segments(self, excess: Floats, error: Floats) -> tuple[Floats, Floats]:
        """The same two, with all the segments as repeats of one another."""
        shares = ratio(self._weights[1:], self._weights[1:].sum(axis=0), 0)
        return (shares * excess[1:]).sum(axis=0), np.sqrt(((shares * error[1:]) ** 2).sum(axis=0))

    def extreme(self, dispersion: Floats, excess: Floats) -> Floats:
        spread = dispersion * self._windows.variance + self._windows.weight**2 * excess
        return np.asarray(np.sqrt(ratio(self._squares, spread, 0).max(axis=0)))


def _dispersion(backtests: list[_Backtest], shape: tuple[int, ...]) -> Floats:
    """Pearson's ratio of spread to sampling, carried back to a window of no length.

    Clumps raise it alike in every window, and days that differ in proportion to the window.
    Segments share the mean of theirs, unless one's own is surely higher, as that of tour groups is.
    """
    if len(backtests) <= DAY_WINDOW:
        return np.ones(shape)
    short, day = (
        ratio(one.spread, one.sampling, 0) for one in (backtests[1], backtests[DAY_WINDOW])
    )
    # A sliding day straddles two, so it holds two thirds of what one day's swing would give.
    own = short - (day - short) * WINDOWS[1] / (24 * 2 / 3 - WINDOWS[1])
    shared = ratio(np.minimum(own, short).sum(axis=0), (short > 0).sum(axis=0), 1)
    surely = np.minimum(own, short) / (1 + 2 * backtests[DAY_WINDOW].relative_error)
    surely[0] = 0
    return np.asarray(np.maximum(surely, shared)).clip(1)


def bonferroni_thresholds(alarms_per_hour: Floats, segments: int) -> Floats:
    """Where normal noise would spend the budget: half in `all`, and half in the other segments."""
    shares = np.full(segments, 0.5 / max(1, segments - 1))
    shares[0] = 0.5 if segments > 1 else 1
    level = alarms_per_hour * shares[:, None] / (len(WINDOWS) * _FRESH_TESTS[:, None, None])
    return np.asarray(-ndtri(np.minimum(level, 0.01) / 2))
