"""Label-free signals: hourly means of something about each decision, against their usual cycles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.shift.cycles import Cycles
from baserate.shift.evidence import Evidence, Reading, guarded, running
from baserate.shift.null import Null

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
    skew: Floats
    # By signal: whether it is a relative rate, whose variance rises and falls with its cycle.
    is_rate: Mask
    enough: Floats  # The fewest decisions over which its mean says anything.


@dataclass(frozen=True)
class Norm:
    cycles: Cycles
    noise: Noise
    null: Null

    @classmethod
    def fit(cls, series: Series, noise: Noise, alarms_per_hour: Floats, least: Floats) -> Self:
        cycles = Cycles.fit(series.hours, series.sums, series.counts)
        windows = _Windows(series, cycles, noise, innocent=False)
        return cls(
            cycles, noise, Null.fit(windows.between, len(series.sums), alarms_per_hour, least)
        )

    def relevelled(self, series: Series, noise: Noise) -> Self:
        """The same cycles and wobble, around the level of `series` wherever it has data."""
        left = series.sums - series.counts * self.cycles.expected(series.hours)
        counts = series.counts.sum(axis=0)
        return replace(self, noise=noise).moved(ratio(left.sum(axis=0), counts, 0), counts)

    def moved(self, gap: Floats, counts: Floats) -> Self:
        """With its level moved by `gap`, measured on `counts` decisions and a few days."""
        level = self.cycles.level + gap
        wobble = (
            self.null.wobble + self.null.wobble[-2] + self.noise.variance / np.maximum(counts, 1)
        )
        return replace(
            self, cycles=replace(self.cycles, level=level), null=replace(self.null, wobble=wobble)
        )


class Panel:
    """Readings for any hour of a series."""

    def __init__(self, series: Series, norm: Norm) -> None:
        self._first_hour, self._null = series.first_hour, norm.null
        self._windows = _Windows(series, norm.cycles, norm.noise, innocent=True)

    def read(self, hour: int, lengths: Ints) -> Reading:
        end = np.array([hour + 1 - self._first_hour])
        return self._null.read(self._windows.between(np.maximum(end - lengths, 0), end), lengths)


class _Windows:
    """With `innocent`, a residual is only what no innocent explanation covers: the clocks changing
    by an hour, or a change of prior, which has a signal of its own."""

    def __init__(self, series: Series, cycles: Cycles, noise: Noise, innocent: bool) -> None:
        self._skew, self._enough = noise.skew, noise.enough
        self._counts = running(series.counts)
        cycle = np.maximum(1 + noise.is_rate * (cycles.expected(series.hours) - cycles.level), 0.5)
        self._variances = running(series.counts * cycle * noise.variance)
        residuals = [
            series.sums - series.counts * cycles.expected(series.hours + change)
            for change in ((0, -1, 1) if innocent else (0,))
        ]
        if innocent and series.by_prior is not None:
            residuals.append(residuals[0] - series.by_prior)
        self._residuals = running(np.stack(residuals, axis=1))

    def between(self, starts: Ints, ends: Ints) -> Evidence:
        counts = self._counts[ends] - self._counts[starts]
        counts *= counts >= self._enough
        residuals = self._residuals[ends] - self._residuals[starts]
        residual = np.maximum(residuals.min(axis=1), 0) + np.minimum(residuals.max(axis=1), 0)
        residual *= counts > 0
        variance = (self._variances[ends] - self._variances[starts]) * (counts > 0)
        return Evidence(residual, guarded(variance, residual, self._skew), counts)


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, variance and skew, as `guarded` takes it, along the last axis."""
    share = ratio(weights, weights.sum(axis=-1, keepdims=True), 0)
    mean = (share * values).sum(axis=-1)
    gap = values - mean[..., None]
    variance = (share * gap**2).sum(axis=-1)
    return mean, variance, ratio((share * gap**3).sum(axis=-1), variance, 0)
