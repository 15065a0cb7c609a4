"""What each signal does when nothing is wrong, learned from the reference's own windows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from baserate.arrays import Floats, Ints, ratio
from baserate.shift.evidence import DAY_WINDOW, LONGEST, WINDOWS, Between, Evidence, Reading

# Overlapping windows repeat one another: a window of w hours is a fresh test every w / 6 hours.
_FRESH_TESTS = np.minimum(1, 6 / WINDOWS)

# Segment `all` gets this share of a signal's false alarms, and the others divide the rest.
_SHARE_OF_ALL = 0.4
# An alarm must pass the reference's own most extreme window by this factor.
_TAIL_MARGIN = 1.3
# Wobble is taken to fade no faster than this power of the window's length. Independent days
# would give 1; a reference is too short to show that they are.
_WOBBLE_FADING = 0.5
# Wobble that outlasts days, such as a compromised shop's, shows little of itself within one
# reference: if it lasts about as long, later weeks differ by this many times the variance seen.
_SLOW_WOBBLE_AHEAD = 5
# A signal is restless, as the weather is, when its wobble over a day reaches the size of a change
# that matters; steady up to the first share of it. Such signals have episodes far beyond any that
# the reference saw, so a short window's threshold rises by this power of its shortness.
_STEADY_UP_TO, _EPISODE_POWER = 0.4, 0.4
# Wobble counts towards that only as far as it is sure, by this many standard errors.
_SURE_SIGMAS = 2


@dataclass(frozen=True)
class Null:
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
        wobble, extreme = np.zeros(shape), np.zeros(shape)
        sure, slow = np.zeros(shape[2]), np.zeros(shape[2])
        for index, window in enumerate(WINDOWS.tolist()):
            if index > DAY_WINDOW:
                wobble[index] = wobble[DAY_WINDOW] * (24 / window) ** _WOBBLE_FADING
            if 2 * window > hours:
                continue
            backtest = _Backtest(between, baseline, window, hours)
            if index <= DAY_WINDOW:
                wobble[index] = np.maximum(backtest.excess + backtest.doubt, 0)
                at_least = (backtest.excess - _SURE_SIGMAS * backtest.doubt)[0]
                sure = np.maximum(sure, at_least * (window / 24) ** _WOBBLE_FADING)
            if index >= DAY_WINDOW and shape[1] > 1:
                pooled, doubt = backtest.over_segments()
                if index == DAY_WINDOW:
                    daily = pooled
                slow = np.maximum(pooled - doubt - daily * 24 / window, 0)
            # What moves the whole moves its parts, whether or not a small one can show it.
            wobble[index] = np.maximum(
                wobble[index], np.maximum(backtest.excess, backtest.excess[0])
            )
            extreme[index] = backtest.extreme(wobble[index])

        baseline_error = ratio(whole.variance, whole.weight**2, 0)
        wobble += baseline_error + wobble[-1] * min(1, LONGEST / hours)
        wobble[:, 1:] += _SLOW_WOBBLE_AHEAD * slow
        threshold = np.maximum(_budgeted(alarms_per_hour, shape[1]), _TAIL_MARGIN * extreme)
        threshold = np.where(whole.weight > 0, threshold * _caution(hours), np.inf)
        least = np.broadcast_to(least, shape).copy()
        restless = (np.sqrt(sure) / least[0, 0] - _STEADY_UP_TO) / (1 - _STEADY_UP_TO)
        return cls(baseline[0], wobble, threshold, least, restless.clip(0, 1))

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


class _Backtest:
    """The reference's own windows of one length."""

    def __init__(self, between: Between, baseline: Floats, window: int, hours: int) -> None:
        ends = np.arange(hours, window - 1, -max(1, window // 4))
        self._own = own = between(ends - window, ends)
        self._squares = (own.residual - baseline * own.weight) ** 2
        self._weights = (own.weight**2).sum(axis=0)
        # Each window is part of the mean that it is compared with, which hides some spread.
        spread = ratio(self._squares.sum(axis=0) / (1 - window / hours), self._weights, 0)
        # The effect's variance beyond sampling, and that figure's standard error.
        self.excess = spread - ratio(own.variance.sum(axis=0), self._weights, 0)
        self.doubt = np.maximum(spread, spread - self.excess) * np.sqrt(2 * window / hours)

    def over_segments(self) -> tuple[Floats, Floats]:
        """`excess` and `doubt` with all the segments as repeats of one another."""
        shares = ratio(self._weights[1:], self._weights[1:].sum(axis=0), 0)
        doubt = np.sqrt(((shares * self.doubt[1:]) ** 2).sum(axis=0))
        return (shares * self.excess[1:]).sum(axis=0), doubt

    def extreme(self, wobble: Floats) -> Floats:
        """The most standard errors by which any window stood out."""
        spread = self._own.variance + self._own.weight**2 * wobble
        return np.asarray(np.sqrt(ratio(self._squares, spread, 0).max(axis=0)))


def _budgeted(alarms_per_hour: Floats, segments: int) -> Floats:
    """The thresholds at which normal noise would spend the budget."""
    shares = np.full(segments, (1 - _SHARE_OF_ALL) / max(1, segments - 1))
    shares[0] = _SHARE_OF_ALL if segments > 1 else 1
    level = alarms_per_hour * shares[:, None] / (len(WINDOWS) * _FRESH_TESTS[:, None, None])
    return np.asarray(-ndtri(np.minimum(level, 0.01) / 2))


def _caution(hours: int) -> float:
    """Under three weeks of reference, its wobble is itself too uncertain for normal quantiles."""
    return 1 + max(0, 21 * 24 / hours - 1) / 4
