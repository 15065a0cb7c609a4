"""Time as the evidence keeps it. Labels that take 30 days tell nothing yet of the last 30."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.shift.stats.windows import LONGEST, WINDOWS

# Onsets are chosen among this many starts, about a fifth apart in evidence.
_ONSETS = 30


@dataclass(frozen=True)
class Clock:
    """Evidence is counted in hours' worth: what an average hour gives once it is all in.

    Here the last two days have no labels yet, and the three before them have half of theirs:

    >>> clock = Clock(np.array([96, 72, 48, 24, 0]), np.array([0, 0, 12, 24, 36.0]), 72)
    >>> clock.holding(np.array([1, 24]))
    array([48, 24])
    >>> clock.end_of(0)
    72
    """

    starts: Ints  # The hours at which a window can begin, falling.
    evidence: Floats  # From each start until now.
    # The hour before which every kind of evidence has begun to come, so that calm means something.
    settled: int

    @classmethod
    def by_the_hour(cls, now: int, reach: int) -> Self:
        """For evidence that comes with the decisions."""
        hours = np.arange(1, reach + 1)
        return cls(now + 1 - hours, hours.astype(np.float64), now + 1)

    def index(self, starts: Ints | int) -> Ints:
        """Of the nearest starts that there are."""
        return np.asarray(self._between.searchsorted(-starts))

    @cached_property
    def _between(self) -> Floats:
        """The midpoints of the starts, negated so that they rise."""
        return (self.starts[:-1] + self.starts[1:]) / -2

    def since(self, start: int) -> float:
        """The evidence from that hour on. Hours out of reach count as whole."""
        return float(self.evidence[self.index(start)]) + max(int(self.starts[-1]) - start, 0)

    def holding(self, amounts: Floats | Ints) -> Ints:
        """The latest starts with that much evidence, as far as the clock reaches."""
        most = np.minimum(amounts, self.evidence[-1])
        return np.asarray(self.starts[self.evidence.searchsorted(most)])

    def later_part(self, start: int, share: float) -> int:
        """Where the latest share of a window's evidence begins."""
        return int(self.holding(share * self.evidence[self.index(start)]))

    def end_of(self, start: int) -> int:
        """The hour after which a window has next to none of its evidence."""
        index = int(self.index(self.later_part(start, 1 / 20)))
        return (
            int(self.starts[index - 1] if index else self.starts[0] + 1)
            if self.since(start)
            else start
        )

    def windows(self, least: float = 0) -> Ints:
        """The starts of windows that about double in evidence, from `least` to all there is."""
        doublings = int(np.log2(max(self.evidence[-1] / LONGEST, 1)))
        amounts = [*WINDOWS.tolist(), *(LONGEST << more for more in range(1, doublings + 2))]
        return falling(self.holding(np.maximum(amounts, least)))

    def onsets(self, start: int) -> Ints:
        """Where a change may have begun that shows in the window from `start`."""
        most = 2 * self.evidence[self.index(start)]
        return falling(np.append(self.holding(most * np.geomspace(1 / 200, 1, _ONSETS)), start))


def falling(starts: Ints) -> Ints:
    return np.array(sorted(set(starts.tolist()), reverse=True))
