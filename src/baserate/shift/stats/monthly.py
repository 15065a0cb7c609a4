"""What signals do on certain days of each month, such as paydays: no reference is long enough."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from baserate.arrays import Floats, Ints

# A move is expected once it has come in most of this many months.
_MONTHS = 3
# Weekends, time zones and short months move a payday by up to this many days.
_SHIFT_DAYS = 2
# A day is set against those within this many days, so that a lasting shift is no pattern. It must
# stand out by this many of their median deviations, which is three standard ones.
_AROUND_DAYS, _STANDS_OUT = 7, 4.5
# What a day may do is settled this long before it: sooner than any run of hours is prepared.
_AHEAD_DAYS = 15


@dataclass
class MonthlyPattern:
    """By day since the epoch, and signal."""

    effects: dict[int, Floats] = field(default_factory=dict)
    moves: dict[int, Floats] = field(default_factory=dict)  # The effects that stood out.
    allowances: dict[int, Floats] = field(default_factory=dict)

    def learn(self, day: int, effects: Floats, min_effect: Floats) -> None:
        """From a day's means, less their daily and weekly cycles; NaN without data."""

        def since(first: int, days: dict[int, Floats]) -> dict[int, Floats]:
            # Once the signals are others, so is their pattern.
            return {
                one: own for one, own in days.items() if one >= first and len(own) == len(effects)
            }

        oldest, middle, coming = _months_before(day, _MONTHS), day - _AROUND_DAYS, day + _AHEAD_DAYS
        self.effects = since(middle - _AROUND_DAYS, self.effects) | {day: effects}
        self.moves, self.allowances = since(oldest, self.moves), since(oldest, self.allowances)
        if middle in self.effects:
            around = np.array(list(self.effects.values()))
            usual = _median(around)
            least = np.fmax(min_effect, _STANDS_OUT * _median(np.abs(around - usual)))
            move = self.effects[middle] - usual
            if (stands_out := np.abs(move) >= least).any():
                self.moves[middle] = np.where(stands_out, move, 0)
        # A move may be split over two days, so those around the date are summed.
        moves = np.zeros((_MONTHS, len(effects)))
        for months, own in enumerate(moves, 1):
            date = _months_before(coming, months)
            own += sum(move for one, move in self.moves.items() if abs(one - date) <= _SHIFT_DAYS)
        if (allowance := _median(moves)).any():
            self.allowances[coming] = allowance

    def allowance(self, hours: Ints, signals: int) -> Floats:
        """By hour and signal: how far it may move, on the strength of earlier months."""
        allowed = np.zeros((len(hours), signals))
        for day, own in self.allowances.items():
            if len(own) == signals:
                allowed[hours // 24 == day] = own
        return allowed


def _median(rows: Floats) -> Floats:
    """The lower one, of each column's numbers. NaN sorts last."""
    middle = (np.isfinite(rows).sum(axis=0) - 1) // 2
    return np.asarray(np.sort(rows, axis=0)[middle, np.arange(rows.shape[1])])


@lru_cache  # Every model and detector asks about the same days.
def _months_before(day: int, months: int) -> int:
    """
    >>> _months_before(89, 1)  # 31 March 1970 gives 28 February.
    58
    """
    month = np.datetime64(day, "D").astype("M8[M]")
    this, first, following = (month - [0, months, months - 1]).astype("M8[D]").astype(int).tolist()
    return int(min(first + day - this, following - 1))
