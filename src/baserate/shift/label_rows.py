"""The hourly counts of decisions and labels, laid out for the label signals to read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints
from baserate.counts.rows import DECIDED
from baserate.counts.table import Entries
from baserate.counts.timeline import HOURLY
from baserate.shift.scope import Scope

# A segment's hourly feature means lean on those of `all` as on this many decisions of its own.
_BORROWED_DECISIONS = 20
# A feature counts as no further out than this, so that a few wild values make no slope.
_WILD_DEVIATIONS = 3
_HOUR, _SEGMENT, _ACTION, _CELL, _OUTCOME = (
    HOURLY.bits_of(name) for name in ("hour", "segment", "action", "cell", "outcome")
)


@dataclass(frozen=True)
class LabelRows:
    hours: range
    starts: Ints  # The first row of each hour, and the end of the last.
    fields: NDArray[np.int32]  # Hour, known, place, action, cell and outcome.
    counts: Floats
    features: Floats

    @classmethod
    def of(
        cls,
        labelled: list[tuple[Entries, Ints]],
        scope: Scope,
        places: range,
        hours: range,
        columns: Ints,
    ) -> Self:
        """The entries of those hours and places, with those columns of their sums."""
        chosen, sizes = [], np.zeros(len(hours), np.int64)
        for entries, _ in labelled:
            hour = HOURLY.unpack(entries.keys, "hour") - hours.start
            place = scope.positions.take(HOURLY.unpack(entries.keys, "segment"))
            inside = (hour >= 0) & (hour < len(hours))
            chosen.append(np.flatnonzero(inside & (place >= places.start) & (place < places.stop)))
            sizes += np.bincount(hour.take(chosen[-1]), minlength=len(hours))
        starts = np.append(0, np.cumsum(sizes))
        fields = np.empty((starts[-1], 6), np.int32)
        counts, features = np.empty(len(fields)), np.empty((len(fields), len(columns)))
        free = starts.copy()
        for (entries, known), rows in zip(labelled, chosen, strict=True):
            _file_by_hour(
                rows, entries.keys, known, entries.sums, scope.positions, columns, hours.start,
                free, fields, counts, features,
            )  # fmt: skip
        return cls(hours, starts, fields, counts, features)

    def starts_of(self, hours: Ints) -> Ints:
        return self.starts.take(hours - self.hours.start, mode="clip")

    def centre(self, mean: Floats, deviation: Floats, segments: int) -> None:
        """Make features deviations from what is usual at their score, in their hour and segment."""
        mean = np.ascontiguousarray(mean)
        _centre(self.starts, self.fields, self.counts, self.features, mean, 1 / deviation, segments)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _field(key: int, bits: tuple[int, int]) -> int:
    return key >> bits[0] & bits[1]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _file_by_hour(
    rows: Ints,
    keys: Ints,
    known: Ints,
    sums: Floats,
    positions: Ints,
    columns: Ints,
    first_hour: int,
    free: Ints,
    fields: NDArray[np.int32],
    counts: Floats,
    features: Floats,
) -> None:
    for row in rows:
        key = keys[row]
        hour, segment = _field(key, _HOUR), _field(key, _SEGMENT)
        to = free[hour - first_hour]
        free[hour - first_hour] += 1
        fields[to, 0], fields[to, 1], fields[to, 2] = hour, known[row], positions[segment]
        fields[to, 3], fields[to, 4] = _field(key, _ACTION), _field(key, _CELL)
        fields[to, 5] = _field(key, _OUTCOME)
        counts[to] = sums[row, 0]
        for index in range(len(columns)):
            features[to, index] = sums[row, np.uint64(columns[index])]


@njit(cache=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _centre(
    starts: Ints,
    fields: NDArray[np.int32],
    counts: Floats,
    features: Floats,
    mean: Floats,
    precision: Floats,
    segments: int,
) -> None:
    channels = features.shape[1]
    for hour in range(len(starts) - 1):
        decisions, usual = np.zeros(segments), np.zeros((segments, channels))
        for row in range(starts[hour], starts[hour + 1]):
            place, cell, count = fields[row, 2], fields[row, 4], counts[row]
            if fields[row, 5] == DECIDED:
                decisions[place] += count
                for channel in range(channels):
                    usual[place, channel] += features[row, channel] - count * mean[cell, channel]
        for channel in range(channels):
            overall = usual[0, channel] / (decisions[0] + _BORROWED_DECISIONS)
            for place in range(segments):
                usual[place, channel] += _BORROWED_DECISIONS * overall
                usual[place, channel] /= decisions[place] + _BORROWED_DECISIONS
        for row in range(starts[hour], starts[hour + 1]):
            place, cell, count = fields[row, 2], fields[row, 4], counts[row]
            limit = _WILD_DEVIATIONS * abs(count)
            for channel in range(channels):
                gap = features[row, channel] - count * (mean[cell, channel] + usual[place, channel])
                features[row, channel] = min(max(gap * precision[channel], -limit), limit)
