"""A feed's hourly counts against the same hours of earlier periods, to notice that it has broken.

The steady part of the flow is expected on the hour. A delivery is expected only by a window that
holds its usual time with the schedule's slack to spare on both sides.
"""

from dataclasses import dataclass

import numpy as np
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

LENGTHS = np.array([1, 2, 3, 6, 9, 12, 18, 24, 36, 48, 72, 96, 168, 336, 672, 1008])
# A feed that has only thinned or swollen must have done so for this long.
LASTING_HOURS = 3
# Each earlier period is also taken an hour early and late, for daylight saving.
_CLOCK_CHANGES = np.array([-1, 0, 1])
# The Poisson chance below which a count is not luck, over thousands of tests a month.
_UNLIKELY = 1e-6
# This share of a feed is as good as nothing: health checks in an outage, or a trial long ago.
NEGLIGIBLE = 0.01
# In hours of the week since the epoch, a Thursday: from Friday to noon on Monday in UTC.
_WEEKEND_SOMEWHERE = range(DAY, 4 * DAY + DAY // 2)


@dataclass(frozen=True)
class Windows:
    """For each of `LENGTHS`, up to the hour `end`: the count, and the range of earlier periods."""

    end: int
    observed: Floats
    low: Floats
    high: Floats
    clump: float  # The records that count as one, against chance.
    flowing: bool  # Whether the last hour had any record.

    def fell_to(self, share: float | Floats) -> Mask:
        """Where no more than this share of the usual came, and the last hour is no better."""
        limit = share * self.low
        fell: Mask = (
            (self.observed <= limit) & (self.observed[0] * LENGTHS <= limit) & (self.low > 0)
        )
        if fell.any():
            fell &= pdtr(self.observed / self.clump, self.low / self.clump) < _UNLIKELY
        return fell

    def rose(self) -> Mask:
        rose = (self.observed > BREAK_FACTOR * self.high) & (self.low > 0)
        if rose.any():
            limit = BREAK_FACTOR * self.high / self.clump
            rose &= pdtrc(self.observed / self.clump - 1, limit) < _UNLIKELY
        return rose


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

        self._clump = dispersion(steady[-PERIODS * WEEK :])
        self._observed = _window_sums(np.maximum(hourly, ordinary))
        self._low = _low(_earlier(steady, self.period, 0))
        if schedule:
            self._low = np.maximum(self._low, _low(_earlier(ordinary[:-DAY], period, self.slack)))
        self._high = np.fmax.reduce(_earlier(ordinary[:-DAY], period, -self.slack))
        self._high[np.isnan(self._high) | (_window_sums(special.astype(np.float64)) > 0)] = np.inf

    def windows(self, now: int) -> Windows:
        hour = now % DAY
        parts = self._observed[hour], self._low[hour], self._high[hour]
        return Windows(now + 1, *parts, self._clump, flowing=bool(self._today[hour] > 0))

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
    totals = np.append(0, np.cumsum(hourly))
    sums: Floats = totals.take(ends, mode="clip") - totals.take(starts, mode="clip")
    return sums.clip(0)


def _earlier(history: Floats, period: int, trim: int) -> Floats:
    """The next day's windows in earlier periods, by comparison, hour and window. Each is `trim`
    hours shorter at both ends, and NaN if it is from before the feed began."""
    periods = np.maximum(LENGTHS // period, 1) + np.arange(PERIODS)[:, None]
    lags = (period * periods[:, None] + _CLOCK_CHANGES[:, None]).reshape(-1, 1, len(LENGTHS))
    ends = len(history) + 1 + np.arange(DAY)[:, None] - lags
    sums = sums_between(history, ends - LENGTHS + trim, ends - trim)
    return np.where(ends - LENGTHS + max(trim, 0) >= -_CLOCK_CHANGES.max(), sums, np.nan)


def _low(earlier: Floats) -> Floats:
    rank = (SET_ASIDE * np.isfinite(earlier).sum(axis=0, keepdims=True)).astype(int)
    low: Floats = np.take_along_axis(np.sort(earlier, axis=0), rank, 0)[0]
    return np.nan_to_num(low)
