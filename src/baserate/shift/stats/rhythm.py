"""A feed's hourly counts against the same hours of earlier periods, to notice that it has broken.

The steady part of the flow is expected on the hour. A delivery is expected only by a window that
holds its usual time with the schedule's slack to spare on both sides.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from numba import njit
from scipy.special import chdtri, pdtr, pdtrc

from baserate.arrays import Floats, Ints, Mask
from baserate.shift.stats.deliveries import (
    BREAK_FACTOR,
    DAY,
    PERIODS,
    SET_ASIDE,
    WEEK,
    schedule_of,
    steady_part,
)
from baserate.shift.stats.windows import running

LENGTHS = np.array([1, 2, 3, 6, 9, 12, 18, 24, 36, 48, 72, 96, 168, 336, 672, 1008])
# A feed that has only thinned or swollen must have done so for this long.
LASTING_HOURS = 3
# Each earlier period is also taken an hour early and late, for daylight saving.
_CLOCK_CHANGES = (-1, 0, 1)
# The Poisson chance below which a count is not luck, over thousands of tests a month.
_UNLIKELY = 1e-6
# Where no more than this are due, even none is not so unlikely.
_TOO_FEW = -log(_UNLIKELY)
# This share of a feed is as good as nothing: health checks in an outage, or a trial long ago.
NEGLIGIBLE = 0.01
# In hours of the week since the epoch, a Thursday: from Friday to noon on Monday in UTC.
_WEEKEND_SOMEWHERE = range(DAY, 4 * DAY + DAY // 2)


@dataclass(frozen=True)
class Windows:
    """For each of `LENGTHS`, up to the hour `end`: the count, and the range of earlier periods.

    With a leading axis, they are those of each hour of the day that ends then.
    """

    end: int
    observed: Floats
    low: Floats
    high: Floats
    steady: Floats  # The recent hourly counts, without their deliveries.
    flowing: bool  # Whether the last hour had any record.

    def fell_to(self, share: float | Floats) -> Mask:
        """Where no more than this share of the usual came, and the last hour is no better."""
        observed, low = self.observed, self.low
        fell: Mask = (np.maximum(observed, observed[..., :1] * LENGTHS) <= share * low) & (
            low > _TOO_FEW
        )
        if fell.any():
            fell[fell] = pdtr(observed[fell] / self._clump, low[fell] / self._clump) < _UNLIKELY
        return fell

    def rose(self) -> Mask:
        rose = (self.observed > BREAK_FACTOR * self.high) & (self.low > 0)
        if rose.any():
            limit = BREAK_FACTOR * self.high[rose] / self._clump
            rose[rose] = pdtrc(self.observed[rose] / self._clump - 1, limit) < _UNLIKELY
        return rose

    @cached_property
    def _clump(self) -> float:
        """The records that count as one, against chance."""
        return dispersion(self.steady)


class Rhythm:
    """What is expected of a feed in each hour of a day, learned from the days before it.

    `hourly` ends with that day, at the hour `end`. Its `special` hours, such as holidays, are taken
    to have been like the period before, so they are neither missed nor learned from.
    """

    def __init__(self, hourly: Floats, end: int, special: Mask) -> None:
        before = np.cumsum(hourly[:-DAY])
        start = int(np.searchsorted(before, NEGLIGIBLE * before[-1:].sum(), "right"))
        hourly, special = hourly[start:], special[start:]
        history = hourly[:-DAY]
        self.period = WEEK if len(history) >= WEEK else DAY
        if self.period == DAY:  # Until a whole week has been seen, any weekend may be a rest.
            special = special | np.isin(
                np.arange(end - len(hourly), end) % WEEK, _WEEKEND_SOMEWHERE
            )
        self._first, self._today, self._special = end - len(hourly), hourly[-DAY:], special[-DAY:]
        self.schedule = schedule = schedule_of(history)
        self.slack = schedule.slack if schedule else 0
        period = schedule.period if schedule and schedule.period > DAY else self.period
        ordinary = _ordinary(hourly, special, period)
        steady = steady_part(_ordinary(hourly, special, self.period)[:-DAY])

        low, high = _usual_range(steady, self.period, 0)
        if schedule:
            low = np.maximum(low, _usual_range(ordinary[:-DAY], period, self.slack)[0])
        if schedule or (steady != ordinary[:-DAY]).any():
            high = _usual_range(ordinary[:-DAY], period, -self.slack)[1]
        if special.any():
            high[_window_sums(special.astype(np.float64)) > 0] = np.inf
        observed = _window_sums(np.maximum(hourly, ordinary))
        self._day = day = Windows(end, observed, low, high, steady[-PERIODS * WEEK :], False)
        self._amiss = np.asarray((day.fell_to(1 / BREAK_FACTOR) | day.rose()).any(axis=1))

    def is_amiss(self, now: int) -> bool:
        """Whether any window has fallen or risen by `BREAK_FACTOR`. Most hours have none."""
        return bool(self._amiss[now % DAY])

    def windows(self, now: int) -> Windows:
        day, hour = self._day, now % DAY
        parts = day.observed[hour], day.low[hour], day.high[hour]
        return Windows(now + 1, *parts, day.steady, flowing=bool(self._today[hour] > 0))

    def same_hours(self, now: int) -> Ints:
        """Those of earlier periods with which this hour is compared; none if it is special."""
        hours = now - self.period * np.arange(1, PERIODS + 1)
        return np.asarray(hours[(hours > self._first) & ~self._special[now % DAY]])


def dispersion(hourly: Floats) -> float:
    """The variance over the mean, from Pearson's statistic of neighbouring hours. It is above 1
    where records come in clumps, as one customer's do. The largest steps are cycles, and set aside.

    >>> round(dispersion(4.0 * np.random.default_rng(0).poisson(9, 5_000)))
    4
    """
    pairs = hourly[1:] + hourly[:-1]
    steps = np.diff(hourly)[pairs > 0] ** 2 / pairs[pairs > 0]
    if not len(steps):
        return 1
    return max(float(np.quantile(steps, 1 - SET_ASIDE) / chdtri(1, SET_ASIDE)), 1)


def _ordinary(hourly: Floats, special: Mask, period: int) -> Floats:
    """Each special hour as it was a period before, or else a period later in the history."""
    if not special.any():
        return hourly
    ordinary, hours = np.where(special, np.nan, hourly), np.flatnonzero(special)
    for hour in hours[hours >= period].tolist():
        ordinary[hour] = ordinary[hour - period]
    for hour in hours[np.isnan(ordinary[hours]) & (hours + period < len(hourly) - DAY)][::-1]:
        ordinary[hour] = ordinary[hour + period]
    return np.nan_to_num(ordinary)


def _window_sums(hourly: Floats) -> Floats:
    """By hour of the last day, and window."""
    ends = len(hourly) - DAY + 1 + np.arange(DAY)[:, None]
    return sums_between(hourly, ends - LENGTHS, ends)


def sums_between(hourly: Floats, starts: Ints, ends: Ints) -> Floats:
    """Hours outside the counts add nothing."""
    totals = running(hourly)
    sums: Floats = totals.take(ends, mode="clip") - totals.take(starts, mode="clip")
    return sums.clip(0)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _usual_range(history: Floats, period: int, trim: int) -> tuple[Floats, Floats]:
    """For the next day's windows, by hour and length: the least and the most in earlier periods.

    Those are `trim` hours shorter at both ends, and must not be from before the feed began.
    """
    totals = np.zeros(len(history) + 1)
    for hour in range(len(history)):
        totals[hour + 1] = totals[hour] + history[hour]
    low, high = np.zeros((DAY, len(LENGTHS))), np.full((DAY, len(LENGTHS)), np.inf)
    rising = np.empty(PERIODS * len(_CLOCK_CHANGES))
    for hour in range(DAY):
        for window, length in enumerate(LENGTHS):
            seen, nearest = 0, max(length // period, 1)
            for periods in range(nearest, nearest + PERIODS):
                for change in _CLOCK_CHANGES:
                    end = len(history) + 1 + hour - period * periods - change
                    if end - length + max(trim, 0) < _CLOCK_CHANGES[0]:
                        continue
                    count = totals[min(max(end - trim, 0), len(history))]
                    count -= totals[min(max(end - length + trim, 0), len(history))]
                    rising[seen] = np.inf
                    seen += 1
                    for place in range(seen):  # Sorted by insertion.
                        rising[place], count = min(rising[place], count), max(rising[place], count)
            if seen:
                low[hour, window] = max(rising[int(SET_ASIDE * seen)], 0)
                high[hour, window] = max(rising[seen - 1], 0)
    return low, high
