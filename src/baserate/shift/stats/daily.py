"""Tests of means of sampled rows, against how those means differed between the reference's days."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import stdtrit

from baserate.arrays import Floats, Ints, Mask
from baserate.shift.stats.attribution import MOVED
from baserate.shift.stats.estimate import Estimate

# Four days of the heaviest traffic, and weeks of a trickle.
_MOST_BLOCKS = 24
# The mean of fewer rows is not near enough to normal.
_LEAST_ROWS = 30
# A signal has surely left a size at this many standard errors.
SURE_SIGMAS = 3


@dataclass(frozen=True)
class Sums:
    """By day or window: those of the rows' weights, of their squares, and of weighted values."""

    weight: Floats
    squared_weight: Floats
    values: Floats

    @classmethod
    def of(cls, weights: Floats, values: Floats) -> Self:
        return cls(np.array([weights.sum()]), np.array([weights @ weights]), values[None])

    @classmethod
    def stacked(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in parts), strict=True)))

    def __getitem__(self, some: slice) -> Self:
        return type(self)(*(one[some] for one in vars(self).values()))

    def from_each_on(self) -> Self:
        return type(self)(*(np.cumsum(one[::-1], axis=0)[::-1] for one in vars(self).values()))

    @property
    def rows(self) -> Floats:
        """Kish's effective sample size."""
        return self.weight**2 / self.squared_weight

    @property
    def means(self) -> Floats:
        return np.asarray((self.values.T / self.weight).T)


@dataclass
class Blocks:
    """The latest runs of hours, oldest first. A window is a block and all that follow it."""

    starts: list[int] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)

    def add(self, start: int, sums: Sums) -> None:
        self.starts = [*self.starts, start][-_MOST_BLOCKS:]
        self.sums = [*self.sums, sums][-_MOST_BLOCKS:]

    def drop_before(self, start: int) -> None:
        first = bisect_left(self.starts, start)
        del self.starts[:first], self.sums[:first]

    def drop_from(self, start: int) -> None:
        first = bisect_left(self.starts, start)
        del self.starts[first:], self.sums[first:]

    def windows(self, end: int) -> "Windows":
        starts = np.array(self.starts)
        return Windows(starts, end - starts, Sums.stacked(self.sums).from_each_on())


@dataclass(frozen=True)
class Windows:
    starts: Ints
    hours: Ints
    sums: Sums

    @property
    def telling(self) -> Mask:
        """Only a whole day can be set against the reference's days."""
        return (self.hours >= 24) & (self.sums.rows >= _LEAST_ROWS)


@dataclass(frozen=True)
class DailyNull:
    """By signal: the variance of one row's value, and that of a day's mean beyond sampling."""

    row_variance: Floats
    excess_variance: Floats
    days: int
    rows: float
    daily_weight: float

    @classmethod
    def fit(cls, departures: Floats, days: Sums, row_variance: Floats) -> Self:
        """From each day's departure from the usual. The excess is taken one standard error high."""
        rows, count = days.rows, len(departures)
        squares = rows @ departures**2 / (count - 1)
        excess = (squares * (1 + np.sqrt(2 / (count - 1))) - row_variance) / rows.mean()
        return cls(row_variance, excess.clip(0), count, rows.sum(), float(days.weight.mean()))

    def errors(self, windows: Windows) -> Floats:
        """By window and signal. Days are not taken to be independent, so their excess fades slowly;
        and a thin day may have clumps as large as a full one's."""
        days = np.minimum(windows.sums.weight / self.daily_weight, windows.hours / 24)
        fading = np.maximum(1 / days, days**-0.5) + 1 / self.days
        sampling = np.outer(1 / windows.sums.rows + 1 / self.rows, self.row_variance)
        return np.asarray(np.sqrt(sampling + np.outer(fading, self.excess_variance)))

    def threshold(self, chance: float) -> float:
        """Student's, as the excess is known from few days. Each window is a test of its own."""
        tests = len(self.row_variance) * np.log2(_MOST_BLOCKS)
        return float(-stdtrit(self.days - 1, chance / tests))


@dataclass(frozen=True)
class DailyTest:
    """Of a rise, by window and signal. One that cannot be told has an infinite error."""

    windows: Windows
    effect: Floats
    error: Floats
    threshold: float
    min_effect: Floats

    @property
    def alarms(self) -> Mask:
        """By signal."""
        beyond = self.effect >= np.maximum(self.threshold * self.error, self.min_effect)
        return np.asarray(beyond[self.windows.telling].any(axis=0))

    def since_onset(self, signal: int) -> tuple[int, Estimate]:
        """The likeliest start of its rise, and the size since then."""
        effect, error = self.effect[:, signal], self.error[:, signal]
        # By decisions, as the first hours of a day have more than their share of its sample.
        fit = effect * np.sqrt(self.windows.sums.weight) * np.isfinite(error)
        rows = self.windows.sums.rows
        best = int(fit[: max(np.count_nonzero(rows >= _LEAST_ROWS), 1)].argmax())
        return int(self.windows.starts[best]), Estimate(float(effect[best]), float(error[best]))

    def before_onset(self, signal: int) -> int:
        """The start of the block before the likeliest one."""
        starts = self.windows.starts
        return int(starts[starts < self.since_onset(signal)[0]].max(initial=starts[0]))

    def calm_from(self, signal: int, size: float, since: int) -> int | None:
        """The start of the shortest window that shows a rise of this size to be over."""
        effect, error = self.effect[:, signal], self.error[:, signal]
        calm = effect < np.minimum(MOVED * self.min_effect[signal], size - SURE_SIGMAS * error)
        starts = self.windows.starts[calm & self.windows.telling & (self.windows.starts >= since)]
        return int(starts[-1]) if len(starts) else None
