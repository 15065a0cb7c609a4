"""What signals do on certain days of each month, such as paydays: no reference is long enough."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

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
    allowances: dict[int, Floats] = field(default_factory=dict)

    def learn(self, day: int, effects: Floats, min_effect: Floats) -> None:
        """From a day's means, less their daily and weekly cycles; NaN without data."""
        oldest = _months_before(day, _MONTHS + 1)
        # Once the signals are others, so is their pattern.
        self.effects, self.allowances = (
            {one: own for one, own in part.items() if one > oldest and len(own) == len(effects)}
            for part in (self.effects, self.allowances)
        )
        self.effects[day] = effects
        coming = day + _AHEAD_DAYS
        moves = [self._move(_months_before(coming, 1 + one), min_effect) for one in range(_MONTHS)]
        if (allowance := np.median(moves, axis=0)).any():
            self.allowances[coming] = allowance

    def allowance(self, hours: Ints, signals: int) -> Floats:
        """By hour and signal: how far it may move, on the strength of earlier months."""
        allowed = np.zeros((len(hours), signals))
        for day, own in self.allowances.items():
            if len(own) == signals:
                allowed[hours // 24 == day] = own
        return allowed

    def _move(self, day: int, min_effect: Floats) -> Floats:
        """The sum of the moves around a day, as one may be split over two."""
        around = {one: own for one, own in self.effects.items() if abs(one - day) <= _AROUND_DAYS}
        if not around:
            return 0 * min_effect
        effects = pd.DataFrame(list(around.values()))
        moves = effects - effects.median()
        least = np.fmax(min_effect, _STANDS_OUT * moves.abs().median().to_numpy())
        near = moves.to_numpy(np.float64)[[abs(one - day) <= _SHIFT_DAYS for one in around]]
        return np.asarray(near.sum(axis=0, where=np.abs(near) >= least))


def _months_before(day: int, months: int) -> int:
    """
    >>> _months_before(89, 1)  # 31 March 1970 gives 28 February.
    58
    """
    epoch = pd.Timestamp(0)
    return (epoch + pd.Timedelta(days=day) - pd.DateOffset(months=months) - epoch).days
