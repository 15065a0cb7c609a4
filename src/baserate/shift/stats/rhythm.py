"""Hourly counts against the same hours of earlier weeks, for noticing that a feed has broken."""

from dataclasses import dataclass

import numpy as np
from scipy.special import pdtr, pdtrc

from baserate.arrays import Floats, Ints, Mask
from baserate.shift.stats.seasonality import is_weekend
from baserate.shift.stats.windows import running

LENGTHS = np.array([1, 2, 3, 6, 12, 24, 48, 96, 168])
_WEEK = 168
_WEEKS = 4
LOOK_BACK = _WEEKS * _WEEK + int(LENGTHS[-1]) + 8
# Each earlier period is also taken an hour early and late, for daylight saving.
_CLOCK_CHANGES = np.array([-1, 0, 1])
# The quietest fifth of the comparisons is set aside, so that one earlier outage hides no other.
_SET_ASIDE = 0.2
# The Poisson chance below which a count is not luck, over thousands of tests a month.
_UNLIKELY = 1e-6
# A feed is back at half the usual, over a window in which this many records are due.
BACK_SHARE, TELLING_RECORDS = 0.5, 10


@dataclass(frozen=True)
class Beat:
    """By window length and series: the count now, and the usual range."""

    observed: Floats
    low: Floats
    middle: Floats
    high: Floats
    weekly: bool

    def fell_below(self, share: float | Floats) -> Mask:
        fell = (self.observed <= share * self.low) & (self.low > 0)
        if fell.any():
            fell &= pdtr(self.observed, self.low) < _UNLIKELY
        return fell

    def is_back(self, series: int) -> bool:
        """Judged over the shortest window in which enough records are due to tell."""
        window = int((self.low[:, series] >= TELLING_RECORDS).argmax())
        return bool(self.observed[window, series] > BACK_SHARE * self.low[window, series])

    def rose_above(self, factor: float) -> Mask:
        rose = (self.observed > factor * self.high) & (self.low > 0)
        if rose.any():
            rose &= pdtrc(self.observed - 1, factor * self.high) < _UNLIKELY
        return rose


class Rhythm:
    def __init__(self, hourly: Floats, first_hour: int, stream_start: int) -> None:
        self._totals, self._first, self._start = running(hourly), first_hour, stream_start

    def total(self, start: int, end: int) -> Floats:
        return np.asarray(
            self._totals[end - self._first] - self._totals[max(start - self._first, 0)]
        )

    def lags(self, now: int, since: int = 0) -> Ints:
        """How many hours back the periods to compare with lie: whole weeks or, until there is one
        to go by, days of the same kind."""
        age = now - max(self._start, since)
        if weeks := max(0, min(_WEEKS, (age - 24) // _WEEK)):
            return _WEEK * np.arange(1, weeks + 1)
        days = np.arange(1, age // 24 + 1)
        alike: Ints = days[is_weekend(now // 24 - days) == is_weekend(np.array(now // 24))]
        return 24 * alike

    def beat(self, now: int, grace: int = 0, since: int = 0) -> Beat:
        """What is usually there `grace` hours before now is all that is expected. History before
        the hour `since` is not gone by."""
        end, lags = now + 1 - self._first, self.lags(now, since)
        weekly = now - max(self._start, since) >= _WEEK + 24
        observed = self._totals[end] - self._totals[end - LENGTHS]
        if not len(lags):
            return Beat(observed, 0 * observed, 0 * observed, 0 * observed, weekly)
        ends = (end - lags[:, None] + _CLOCK_CHANGES).ravel()[:, None]
        usual = np.sort(
            np.maximum(self._totals[ends - grace] - self._totals[ends - LENGTHS], 0), axis=0
        )
        low = usual[int(_SET_ASIDE * len(usual))] if weekly else usual[0] * (LENGTHS <= 12)[:, None]
        return Beat(observed, low, usual[len(usual) // 2], usual[-1], weekly)
