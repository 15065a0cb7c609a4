"""The hourly counts of decisions and labels, pooled into blocks for the label signals to read."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints
from baserate.counts.rows import DECIDED
from baserate.counts.table import Entries, field_of
from baserate.counts.timeline import HOURLY
from baserate.shift.stats.segments import TestedSegments
from baserate.sorting import number_keys

# A segment's feature means in an hour lean on those of `all` as on this many decisions of its own.
_BORROWED_DECISIONS = 20
_HOUR, _SEGMENT, _CELL, _OUTCOME = map(HOURLY.bits_of, ("hour", "segment", "cell", "outcome"))


@dataclass(frozen=True)
class Blocks:
    """A run of hours, cut at every multiple of `length`."""

    hours: range
    length: int

    def __len__(self) -> int:
        return int(self.of(self.hours.stop - 1)) + 1 if self.hours else 0

    def of(self, hours: Ints | int) -> Ints:
        return np.asarray(hours // self.length - self.hours.start // self.length)

    def starts(self, first: int, end: int) -> Ints:
        """Of the blocks that hold these hours, rising."""
        turns = np.arange(
            first // self.length * self.length, end if first < end else 0, self.length
        )
        return np.maximum(turns, first)


class LabelRows:
    """A row per block, segment, action, score cell and outcome, in order of block.

    Each has a count, and its channels' deviations from what is usual at their score in their own
    hour and segment. A label is let in only when the hour in which it became known is judged.
    """

    def __init__(
        self,
        labelled: list[tuple[Entries, Ints | None]],
        segments: TestedSegments,
        indexes: range,
        blocks: Blocks,
        columns: Ints,
        mean: Floats,
    ) -> None:
        """`mean` is by score cell, for each of these `columns` of the entries' sums."""
        hours, chosen, keys = blocks.hours, [], [np.empty(0, np.int64)]
        for entries, _ in labelled:
            hour = HOURLY.unpack(entries.keys, "hour")
            index = segments.positions.take(HOURLY.unpack(entries.keys, "segment"))
            inside = (hour >= hours.start) & (hour < hours.stop)
            rows = np.flatnonzero(inside & (index >= indexes.start) & (index < indexes.stop))
            chosen.append(rows)
            keys.append(HOURLY.replace(entries.keys.take(rows), "hour", blocks.of(hour.take(rows))))
        distinct, targets = number_keys(np.concatenate(keys))
        block, code, *rest = (
            HOURLY.unpack(distinct, name)
            for name in ("hour", "segment", "action", "cell", "outcome")
        )
        self.fields = np.column_stack([block, segments.positions[code], *rest]).astype(np.int32)
        self.starts = np.searchsorted(block, np.arange(len(blocks) + 1))
        self.sums = np.zeros((len(distinct), 1 + len(columns)))

        drift = np.zeros((len(hours), indexes.stop if len(columns) else 0, 1 + len(columns)))
        layout = hours.start, segments.positions, columns, np.ascontiguousarray(mean)
        for (entries, known), rows in zip(labelled, chosen, strict=True):
            if known is None and len(columns):
                _sum_decided(rows, entries.keys, entries.sums, *layout, drift)
        sizes = drift[..., :1] + _BORROWED_DECISIONS
        self._layout = *layout, (drift + _BORROWED_DECISIONS * drift[:, :1] / sizes[:, :1]) / sizes

        self._waiting: list[tuple[Ints, Ints, Entries, NDArray[np.int32]]] = []
        own_targets = np.split(targets, np.cumsum([len(rows) for rows in chosen]))
        for (entries, known), rows, own in zip(labelled, chosen, own_targets, strict=False):
            if known is None:
                _pool(rows, entries.keys, entries.sums, *self._layout, own, self.sums)
            else:
                self._waiting.append((known.take(rows), rows, entries, own))

    def admit(self, now: int) -> None:
        """Let in the labels that were known by the end of this hour."""
        for part, (known, rows, entries, targets) in enumerate(self._waiting):
            if due := int(known.searchsorted(now, side="right")):
                _pool(rows[:due], entries.keys, entries.sums, *self._layout, targets, self.sums)
                self._waiting[part] = known[due:], rows[due:], entries, targets[due:]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _sum_decided(
    rows: Ints,
    keys: Ints,
    values: Floats,
    first_hour: int,
    positions: Ints,
    columns: Ints,
    mean: Floats,
    drift: Floats,
) -> None:
    for row in rows:
        key, count = keys[row], values[row, 0]
        if field_of(key, _OUTCOME) == DECIDED:
            hour, index = field_of(key, _HOUR) - first_hour, positions[field_of(key, _SEGMENT)]
            drift[hour, index, 0] += count
            for channel in range(len(columns)):
                usual = count * mean[field_of(key, _CELL), channel]
                drift[hour, index, channel + 1] += values[row, np.uint64(columns[channel])] - usual


@njit(cache=True)  # type: ignore[untyped-decorator]
def _pool(
    rows: Ints,
    keys: Ints,
    values: Floats,
    first_hour: int,
    positions: Ints,
    columns: Ints,
    mean: Floats,
    drift: Floats,
    targets: NDArray[np.int32],
    sums: Floats,
) -> None:
    for position, row in enumerate(rows):
        key, count, target = keys[row], values[row, 0], np.uint64(targets[position])
        hour, index = field_of(key, _HOUR) - first_hour, positions[field_of(key, _SEGMENT)]
        sums[target, 0] += count
        for channel in range(len(columns)):
            usual = count * (mean[field_of(key, _CELL), channel] + drift[hour, index, channel + 1])
            sums[target, channel + 1] += values[row, np.uint64(columns[channel])] - usual
