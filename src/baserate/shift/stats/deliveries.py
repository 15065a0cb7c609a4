"""The bursts in a feed's hourly counts (batches, files, office days), and their schedule."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.ndimage import grey_opening

from baserate.arrays import Floats, Ints, Mask

DAY, WEEK = 24, 168
# Counts are of another order, and no longer the same traffic, at this factor up or down.
BREAK_FACTOR = 4
# Fewer records than this tell nothing: chance alone brings them, or keeps them away.
TELLING_RECORDS = 10
# So many earlier periods are gone by. The worst is set aside, so that one outage excuses no other.
PERIODS = 4
SET_ASIDE = 1 / PERIODS
# However punctual it has been, a batch may be late by this share of the gap: 4 hours in a day.
_BATCH_GRACE = 1 / 6


@dataclass(frozen=True)
class Schedule:
    """In hours. `slack` is how far from its usual time a delivery may come."""

    gap: int
    period: int  # After which the deliveries repeat: a week, for one on each weekday.
    slack: int
    in_batches: bool  # Or in sessions that last for hours.
    regular: bool


def delivery_starts(hourly: Floats) -> Ints:
    """The hours in which the count leaps.

    >>> delivery_starts(np.array([0, 50, 60, 0, 3, 0, 200, 0])).tolist()
    [1, 6]
    """
    leap = hourly.copy()
    leap[1:] -= BREAK_FACTOR * hourly[:-1]
    return np.flatnonzero(leap > TELLING_RECORDS)


def steady_part(hourly: Floats) -> Floats:
    """The counts without their deliveries: after a leap, only what lasts for over a day is left."""
    if not len(starts := delivery_starts(hourly)):
        return hourly
    delivering = np.zeros(len(hourly), bool)
    delivering.put(starts[:, None] + np.arange(DAY), True, mode="clip")
    return np.where(delivering, grey_opening(hourly, DAY + 1, mode="constant"), hourly)


def schedule_of(hourly: Floats) -> Schedule | None:
    """None until three deliveries have shown it. The counts begin with the feed's first.

    >>> nightly = np.tile(np.eye(DAY)[0] * 500, 14)
    >>> schedule_of(nightly)
    Schedule(gap=24, period=168, slack=4, in_batches=True, regular=True)
    """
    every_start = delivery_starts(hourly)
    if len(every_start) < 2:
        return None
    # Only the latest count, so that a change of schedule is followed.
    starts, hours = every_start[-PERIODS * WEEK // DAY :, None], np.flatnonzero(hourly)
    # For each delivery, the earlier hours that were anything like it, and those that began a run.
    leaps = np.bincount(every_start, minlength=len(hourly))[hours] > 0
    alike = ((BREAK_FACTOR * hourly[hours] >= hourly[starts]) | leaps) & (hours < starts)
    began = alike & (leaps | (BREAK_FACTOR * np.append(0, hourly)[hours] < hourly[starts]))
    gaps = np.sort(_distances(starts, hours, alike))
    if len(gaps) < 2:
        return None
    # A quartile of the time spent waiting, so neither the parts of one delivery nor weekends count.
    gap = int(gaps[np.searchsorted(np.cumsum(gaps), gaps.sum() / 4)])
    seen = int((gaps >= gap / 2).sum())
    jitters = {}
    for period in (WEEK, max(1, round(gap / DAY)) * DAY):
        distances = _distances(starts - period, hours, began & (starts >= period - DAY // 2))
        if len(distances) > 1:
            # A few deliveries may have been punctual by luck.
            jitter = np.sort(distances)[ceil((1 - SET_ASIDE) * (len(distances) - 1))]
            jitters[period] = jitter * (1 + 2 / len(distances))
    if seen < 2 or not jitters:
        return None
    # Days of the week differ, so go by the week unless deliveries fall on other days each time.
    period = min(jitters, key=lambda period: jitters[period] + DAY / 2 * (period != WEEK))
    delivered = hourly - steady_part(hourly)
    at_once = delivered[np.union1d(starts, np.minimum(starts + 1, len(hourly) - 1))].sum()
    in_batches = bool(at_once > delivered[starts.min() :].sum() / 2)
    grace = max(2 * gap // seen**2, _BATCH_GRACE * gap * in_batches)
    # Deliveries at random also come close together, which few on a schedule do.
    regular = bool(2 * jitters[period] <= gap * seen / len(gaps))
    slack = max(2 * jitters[period], grace) if regular else gaps[-1]
    return Schedule(gap, period, round(slack), in_batches, regular)


def _distances(targets: Ints, hours: Ints, allowed: Mask) -> Ints:
    """From each target that has any allowed hour to the nearest one."""
    far = np.iinfo(np.int64).max
    nearest: Ints = np.where(allowed, np.abs(targets - hours), far).min(axis=1)
    return nearest[nearest < far]
