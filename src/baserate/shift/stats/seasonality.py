"""A signal's usual level by segment, hour of the day and day of the week."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, Mask, ratio

# Hour 0 of the epoch was on a Thursday.
_FIRST_WEEKDAY = 3
_WEEKEND = np.array([0, 0, 0, 0, 0, 1, 1])
# A weekly pattern must be seen on this many days for each level that it fits.
_DAYS_PER_LEVEL = 2
# A harmonic is dropped unless its square is this many times its noise.
_SHRINKAGE = 2


@dataclass(frozen=True)
class Seasonality:
    """The last two axes are segment and signal."""

    level: Floats
    by_hour: Floats
    by_weekday: Floats

    @classmethod
    def fit(cls, hours: Ints, sums: Floats, counts: Floats) -> Self:
        """Every segment follows the cycles of `all`, and departs from them only on evidence."""
        level = ratio(sums.sum(axis=0), counts.sum(axis=0), 0)
        cycles = cls(level, np.zeros((24, *level.shape)), np.zeros((7, *level.shape)))
        for source in (slice(0, 1), slice(None)):
            for fit, part in (
                (_waves, cycles.by_hour),
                (_weekly, cycles.by_weekday),
                (_daily, cycles.by_hour),
            ):
                left = (sums - counts * cycles.expected(hours))[:, source]
                part += fit(hours, left, counts[:, source])
            level += ratio(
                (sums - counts * cycles.expected(hours)).sum(axis=0), counts.sum(axis=0), 0
            )
        return cycles

    def expected(self, hours: Ints) -> Floats:
        return self.level + self.by_hour[hours % 24] + self.by_weekday[_weekday(hours // 24)]


def _weekday(days: Ints) -> Ints:
    return (days + _FIRST_WEEKDAY) % 7


def _by(index: Ints, size: int, values: Floats | Mask) -> Floats:
    return np.tensordot(np.eye(size)[index].T, values, 1)


def _waves(hours: Ints, left: Floats, counts: Floats) -> Floats:
    """The first two daily harmonics, each shrunk by its share of noise.

    They catch a smooth cycle that is too faint to show hour by hour.
    """
    left, fitted = left.copy(), np.zeros((24, *left.shape[1:]))
    for period in (24, 12):
        for wave in (
            np.cos(2 * np.pi * np.arange(24) / period),
            np.sin(2 * np.pi * np.arange(24) / period),
        ):
            shape = wave[:, None, None] - ratio(
                np.tensordot(wave[hours % 24], counts, 1), counts.sum(axis=0), 0
            )
            hourly = shape[hours % 24]
            # Days vary independently where hours do not, so the noise is measured between days.
            by_day = np.add.reduceat(left * hourly, np.arange(0, len(hours), 24))
            noise = by_day.var(axis=0) * len(by_day) ** 2 / max(1, len(by_day) - 1)
            signal = by_day.sum(axis=0)
            trusted = np.maximum(1 - _SHRINKAGE * ratio(noise, signal**2, 1), 0)
            size = trusted * ratio(signal, (counts * hourly**2).sum(axis=0), 0)
            fitted += shape * size
            left -= counts * hourly * size
    return fitted


def _daily(hours: Ints, left: Floats, counts: Floats) -> Floats:
    """The mean of each hour of the day, shrunk by its share of noise."""
    of_day = hours % 24
    weights = _by(of_day, 24, counts)
    means = ratio(_by(of_day, 24, left), weights, 0)
    squares = _by(of_day, 24, (left - counts * means[of_day]) ** 2)
    days = _by(of_day, 24, counts > 0)
    noise = ratio(squares * days, weights**2 * (days - 1), np.inf)
    noise = np.where(days > 1, noise, np.inf)
    usable = weights * (days > 1)
    pattern = ratio(
        (usable * (means**2 - np.where(days > 1, noise, 0))).sum(axis=0), usable.sum(axis=0), 0
    )
    pattern = np.maximum(pattern, 0)
    return means * ratio(pattern, pattern + noise, 0)


def _weekly(hours: Ints, left: Floats, counts: Floats) -> Floats:
    """No pattern, a weekend level, or a level for each day: whichever has the best BIC."""
    days, index = np.unique(hours // 24, return_inverse=True)
    left, counts = _by(index, len(days), left), _by(index, len(days), counts)
    seen = np.maximum((counts > 0).sum(axis=0), 1)
    best, best_score = np.zeros((7, *left.shape[1:])), np.full(left.shape[1:], np.inf)
    for level_of_weekday in (np.zeros(7, int), _WEEKEND, np.arange(7)):
        levels, level = level_of_weekday.max() + 1, level_of_weekday[_weekday(days)]
        means = ratio(_by(level, levels, left), _by(level, levels, counts), 0)
        squares = ratio((left - counts * means[level]) ** 2, counts, 0).sum(axis=0)
        score = seen * np.log(squares + 1e-30) + levels * np.log(seen + 1) * 2
        enough = _by(level, levels, counts > 0).min(axis=0) >= _DAYS_PER_LEVEL
        better = (score < best_score) & (enough | (levels == 1))
        best, best_score = (
            np.where(better, means[level_of_weekday], best),
            np.where(better, score, best_score),
        )
    return best
