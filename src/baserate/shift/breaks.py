"""A break in a feed: the hours that showed it, and what ends it."""

from dataclasses import dataclass
from typing import Self

from baserate.arrays import Mask
from baserate.shift.stats.deliveries import BREAK_FACTOR, TELLING_RECORDS
from baserate.shift.stats.rhythm import LENGTHS, Windows

WITHDRAWN = "It is withdrawn: they have come after all, and were only sent late."
# A feed is back at this share of the usual.
_BACK_SHARE = 0.5


@dataclass(frozen=True)
class Break:
    """`usual` is the nearer end of the usual range for the hours from `start` to `end`."""

    series: int
    start: int
    end: int
    observed: float
    usual: float

    @classmethod
    def shortest(cls, broken: Mask, windows: Windows, series: int, since: int) -> Self | None:
        """Windows that reach back before `since` hold a break that is over."""
        starts = windows.end - LENGTHS
        broken = broken & (starts >= since)
        if not broken.any():
            return None
        window = broken.argmax()
        observed = float(windows.observed[window])
        usual = float(min(max(observed, windows.low[window]), windows.high[window]))
        return cls(series, int(starts[window]), windows.end, observed, usual)

    @property
    def comparison(self) -> str:
        bound = "least" if self.observed < self.usual else "most"
        return f"{self.observed:,.0f} came where at {bound} {self.usual:,.0f} are usual"

    def is_disproved_by(self, records: float) -> bool:
        """Whether so many, dated within its hours, show that they were late and not missing."""
        return records - self.observed > _BACK_SHARE * (self.usual - self.observed) > 0

    def is_over(self, windows: Windows, came_since: float) -> bool:
        """Judged by the shortest window in which about as many are due as it was found by. Without
        one, as between a monthly feed's deliveries, by what has come since."""
        telling = windows.low >= max(TELLING_RECORDS, self.usual / BREAK_FACTOR)
        if not telling.any():
            return windows.flowing and came_since > _BACK_SHARE * self.usual
        window = telling.argmax()
        if self.observed > self.usual:
            return windows.flowing and not windows.rose()[window]
        return windows.flowing and bool(
            windows.observed[window] > _BACK_SHARE * windows.low[window]
        )
