"""What a slice must show before it is believed, in a stream that is as restless as its baseline."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Ints, Mask, grid_total, ratio
from baserate.config import Model
from baserate.config.time import DAY, HOUR
from baserate.slices.conditions import Slice
from baserate.slices.contrast import Contrast
from baserate.slices.levels import LEVELS, Levels

# The evidence must come from this many hours at least. A spell of weather, or a tour group's stay,
# can fill several days, so in a stream with episodes it must come from a week of them.
_LEAST_HOURS, _LEAST_DAYS = 2, 7
# Overdispersion counts from this size, and only beyond this many of its standard errors.
_STEADY, _SIGMAS = 1.2, 3
# For a validation file, which has no days to compare, and for bursts too rare to show in them.
_UNKNOWN_DISPERSION = 2.0
# One great storm in the baseline must not rule out every later explanation.
_MOST_DISPERSION = 4.0
_PARTS_OF_A_NUMBER = 4
# A stolen card is used up within about this long.
_BURST = 3 * HOUR


@dataclass(frozen=True)
class Standard:
    # Of one day's positives in one part of the traffic, net of that day's and that part's level.
    dispersion: float = 1.0

    @classmethod
    def of(cls, baseline: Contrast, model: Model, has_bursts: bool) -> Self:
        days, day = np.unique(baseline.table["ts"].to_numpy() // DAY, return_inverse=True)
        if len(days) < 2:
            return cls(_UNKNOWN_DISPERSION)
        levels, rows = Levels.of(baseline.table, model), baseline.net_of(day)
        parts = (
            codes if names else codes // (LEVELS // _PARTS_OF_A_NUMBER)
            for codes, names in zip(levels.codes.astype(np.int64), levels.categories, strict=True)
        )
        found = max((_dispersion(rows, day, part) for part in parts), default=1.0)
        found = max(found, _UNKNOWN_DISPERSION * has_bursts)
        return cls(min(found, _MOST_DISPERSION) if found > _STEADY else 1.0)

    @property
    def has_episodes(self) -> bool:
        """Such as a storm, or a tour group: a slice is far off for a day, and then fine."""
        return self.dispersion > 1

    def is_met(
        self,
        rows: Contrast,
        baseline: Contrast | None,
        one: Slice,
        least: float,
        lasting: bool = False,
    ) -> bool:
        """Against its scores, the other rows, and what it did in the baseline; never by one
        episode, and if it must be `lasting`, not by a few. `least` is a log likelihood ratio."""
        inside = one.holds(rows.table)
        if not inside.any() or inside.all():
            return False
        as_it_was = rows.lifted([(one, baseline.lift_of(one))]) if baseline else rows
        against = [each.gains_against_rest(inside) for each in (rows, as_it_was)]
        times = rows.table["ts"].to_numpy()[inside] // (DAY if self.has_episodes else HOUR)
        episode = np.unique(times, return_inverse=True)[1]
        # The cap on each day does half of this, but nothing against clumps that come every day.
        least *= max(self.dispersion**0.5, clumping(rows, inside) * (lasting and self.has_episodes))
        lasts = _LEAST_DAYS if self.has_episodes else _LEAST_HOURS
        most = least / (lasts if lasting else self.dispersion)
        evidence = [
            [np.bincount(episode, column).clip(None, most).sum() for column in gains.T]
            for gains in (rows.where(inside).gains(), *against)
        ]
        return bool(np.min(evidence, axis=0).max() >= least)


def clumping(rows: Contrast, inside: Mask) -> float:
    """The size of the burst that one of these cases is in: 1 if they come as the decisions do."""
    times, cases = rows.table["ts"].to_numpy() // _BURST, inside & rows.is_case
    if not cases.any():
        return 1.0
    since = times >= times[cases].min()
    due = np.bincount(times[since] - times[cases].min(), rows.expected[since])
    sizes = np.unique(times[cases], return_counts=True)[1]
    by_chance = (sizes.sum() - 1) * (due @ due) / due.sum() ** 2
    return float(max(sizes @ sizes / sizes.sum() - by_chance, 1))


def _dispersion(rows: Contrast, day: Ints, part: Ints) -> float:
    """By pairs of cases in one cell, which unlike Pearson's statistic bears nearly empty cells."""
    shape = int(day.max()) + 1, int(part.max()) + 1
    cases = grid_total((day, part), rows.is_case.astype(np.float64), shape)
    expected = grid_total((day, part), rows.chance, shape)
    expected *= ratio(cases.sum(axis=0), expected.sum(axis=0), 0)
    excess = ((cases - expected) ** 2 - cases).sum() - _SIGMAS * np.sqrt(2 * (expected**2).sum())
    return float(1 + ratio(excess, expected.sum(), 0))
