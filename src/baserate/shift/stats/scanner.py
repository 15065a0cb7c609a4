"""Label-free signals: hourly means of something about each decision, against their seasonality."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.shift.stats.monthly import MonthlyPattern
from baserate.shift.stats.null import Limits, NullDistribution
from baserate.shift.stats.seasonality import Seasonality
from baserate.shift.stats.windows import (
    WindowSums,
    WindowTest,
    added_up,
    bernstein_variance,
    running,
)

# A mean over fewer decisions than this is insufficient data.
MIN_DECISIONS = 20


@dataclass(frozen=True)
class Series:
    """Indexed by hour, segment and signal."""

    first_hour: int
    sums: Floats
    counts: Floats
    # What a change of prior alone would have added to `sums`.
    by_prior: Floats | None = None

    @property
    def hours(self) -> Ints:
        return self.first_hour + np.arange(len(self.sums))


@dataclass(frozen=True)
class Noise:
    """Of one decision's value, by segment and signal."""

    variance: Floats
    jump: Floats  # As `bernstein_variance` takes it.
    # By signal: whether it is a relative rate, whose variance rises and falls with its cycle.
    is_rate: Mask
    enough: Floats  # The fewest decisions over which its mean says anything.


@dataclass(frozen=True)
class Baseline:
    seasonality: Seasonality
    noise: Noise
    null: NullDistribution

    @classmethod
    def fit(cls, series: Series, noise: Noise) -> Self:
        seasonality = Seasonality.fit(series.hours, series.sums, series.counts)
        windows = _Windows(series, seasonality, noise)
        return cls(seasonality, noise, NullDistribution.fit(windows.between, len(series.sums)))

    def relevelled(self, series: Series, noise: Noise) -> Self:
        """The same cycles and swings, around the level of `series` wherever it has data."""
        left = series.sums - series.counts * self.seasonality.expected(series.hours)
        counts = series.counts.sum(axis=0)
        return replace(self, noise=noise)._moved(ratio(left.sum(axis=0), counts, 0), counts)

    def levelled_on(self, validation: Series, live: Series) -> Self:
        """Cycles and swings as seen live, around a validation file's means."""
        counts = validation.counts[0]
        live_mean = ratio(live.sums.sum(axis=0), live.counts.sum(axis=0), 0)
        gap = ratio(validation.sums[0], counts, 0) - live_mean
        return self._moved(gap * (counts > 0), np.where(counts > 0, counts, np.inf))

    def _moved(self, gap: Floats, counts: Floats) -> Self:
        """With its level moved by `gap`, measured on `counts` decisions and a few days."""
        excess = self.null.excess_variance
        excess = excess + excess[-2] + self.noise.variance / np.maximum(counts, 1)
        return replace(
            self,
            seasonality=replace(self.seasonality, level=self.seasonality.level + gap),
            null=replace(self.null, excess_variance=excess),
        )


class WindowScanner:
    """Tests of any windows of a series."""

    def __init__(self, series: Series, baseline: Baseline, monthly: MonthlyPattern) -> None:
        self._first_hour, self._null = series.first_hour, baseline.null
        self._series, self._seasonality, self._monthly = series, baseline.seasonality, monthly
        self._windows = _Windows(series, baseline.seasonality, baseline.noise, monthly)
        self._no_limits = Limits(*np.full((2, *self._null.extreme.shape), np.inf))

    def test(
        self, now: int, starts: Ints, limits: Limits | None = None, moved: Mask | None = None
    ) -> WindowTest:
        """Without `limits`, nothing is an alarm. No change of prior excuses the signals `moved`."""
        first, end = np.maximum(starts - self._first_hour, 0), now + 1 - self._first_hour
        sums = self._windows.between(np.minimum(first, end), np.full(len(first), end), moved)
        return self._null.test(sums, now + 1 - starts, limits or self._no_limits)

    def learn_day(self, now: int, min_effect: Floats) -> None:
        """Add the day that ends with this hour to the monthly pattern, for the whole traffic."""
        midnight = now // 24 * 24 - self._first_hour
        day = slice(max(midnight, 0), max(midnight + 24, 0))
        sums, counts = self._series.sums[day, 0], self._series.counts[day, 0]
        left = sums - counts * self._seasonality.expected(self._series.hours[day])[:, 0]
        self._monthly.learn(now // 24, ratio(left.sum(axis=0), counts.sum(axis=0)), min_effect)


class _Windows:
    """With `monthly`, a residual is only what no innocent explanation covers: that pattern, the
    clocks changing by an hour, or a change of prior, which has a signal of its own."""

    def __init__(
        self,
        series: Series,
        seasonality: Seasonality,
        noise: Noise,
        monthly: MonthlyPattern | None = None,
    ) -> None:
        self._jump, self._enough = noise.jump, noise.enough
        self._unmoved = np.zeros(series.sums.shape[2], bool)
        self._counts = running(series.counts)
        hours = np.arange(series.first_hour - 1, series.first_hour + len(series.sums) + 1)
        expected = seasonality.expected(hours)
        variances, rates = series.counts * noise.variance, np.flatnonzero(noise.is_rate)
        cycle = expected[1:-1, :, rates] - seasonality.level[:, rates]
        variances[..., rates] *= np.maximum(1 + cycle, 0.5)
        self._variances = running(variances)

        means = [expected[1:-1], expected[:-2], expected[2:]][: 3 if monthly else 1]
        if monthly and monthly.allowances:
            means.append(means[0] + monthly.allowance(series.hours, series.sums.shape[2])[:, None])
        by_prior = [series.by_prior] if monthly and series.by_prior is not None else []
        shape = len(series.sums) + 1, len(means) + len(by_prior), *series.sums.shape[1:]
        residuals = np.zeros(shape)
        for place, mean in enumerate(means):
            np.subtract(series.sums, series.counts * mean, out=residuals[1:, place])
        for moved in by_prior:
            np.subtract(residuals[1:, 0], moved, out=residuals[1:, -1])
        self._residuals = added_up(residuals)

    def between(self, starts: Ints, ends: Ints, moved: Mask | None = None) -> WindowSums:
        sums = np.zeros((3, len(starts), *self._jump.shape))
        _sum_windows(
            starts, ends, self._counts, self._variances, self._residuals,
            self._enough, self._jump, self._unmoved if moved is None else moved, sums,
        )  # fmt: skip
        return WindowSums(*sums)


@njit(cache=True, boundscheck=True)  # type: ignore[untyped-decorator]
def _sum_windows(
    starts: Ints,
    ends: Ints,
    counts: Floats,
    variances: Floats,
    residuals: Floats,
    enough: Floats,
    jump: Floats,
    moved: Mask,
    sums: Floats,
) -> None:
    """From running totals. The residual is the one nearest to zero, or none if they lie on both
    sides of it. The last explanation does not count for the signals `moved`."""
    for window, segment, signal in np.ndindex(sums.shape[1:]):
        start, end = starts[window], ends[window]
        count = counts[end, segment, signal] - counts[start, segment, signal]
        if not count or count < enough[segment, signal]:
            continue
        least, most = np.inf, -np.inf
        for explanation in range(max(residuals.shape[1] - moved[signal], 1)):
            left = residuals[end, explanation, segment, signal]
            left -= residuals[start, explanation, segment, signal]
            least, most = min(least, left), max(most, left)
        residual = max(least, 0.0) + min(most, 0.0)
        variance = variances[end, segment, signal] - variances[start, segment, signal]
        sums[0, window, segment, signal] = residual
        sums[1, window, segment, signal] = bernstein_variance(
            variance, residual, jump[segment, signal]
        )
        sums[2, window, segment, signal] = count


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, the variance and the third cumulant over the second, along the last axis.

    >>> [round(float(one), 2) for one in moments(np.array([0.0, 1]), np.array([9.0, 1]))]
    [0.1, 0.09, 0.8]
    """
    share = ratio(weights, weights.sum(axis=-1, keepdims=True), 0)
    mean = (share * values).sum(axis=-1)
    gap = values - mean[..., None]
    variance = (share * gap**2).sum(axis=-1)
    return mean, variance, ratio((share * gap**3).sum(axis=-1), variance, 0)
