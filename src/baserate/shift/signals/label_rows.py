"""The hourly counts of decisions and labels, pooled into blocks for the label signals to read."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, grid_total
from baserate.counts.rows import DECIDED
from baserate.counts.table import Entries
from baserate.counts.timeline import HOURLY
from baserate.shift.stats.segments import TestedSegments
from baserate.sorting import number_keys

# A segment's feature means in a block lean on those of `all` as on this many decisions of its own.
_BORROWED_DECISIONS = 20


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

    A label is let in only when the hour in which it became known is judged.
    """

    def __init__(
        self,
        labelled: list[tuple[Entries, Ints | None]],
        segments: TestedSegments,
        indexes: range,
        blocks: Blocks,
        columns: Ints,
    ) -> None:
        self._columns = np.append(0, columns)
        chosen, keys = [], [np.empty(0, np.int64)]
        for entries, _ in labelled:
            hour = HOURLY.unpack(entries.keys, "hour")
            index = segments.positions.take(HOURLY.unpack(entries.keys, "segment"))
            inside = (hour >= blocks.hours.start) & (hour < blocks.hours.stop)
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
        self.sums = np.zeros((len(distinct), len(self._columns)))  # The count, then the columns.
        self._waiting: list[tuple[Ints, Ints, Floats, NDArray[np.int32]]] = []
        own_targets = np.split(targets, np.cumsum([len(rows) for rows in chosen]))
        for (entries, known), rows, own in zip(labelled, chosen, own_targets, strict=False):
            if known is None:
                _pool(rows, entries.sums, self._columns, own, self.sums)
            else:
                self._waiting.append((known.take(rows), rows, entries.sums, own))

    def admit(self, now: int) -> None:
        """Let in the labels that were known by the end of this hour."""
        for part, (known, rows, sums, targets) in enumerate(self._waiting):
            if due := int(known.searchsorted(now, side="right")):
                _pool(rows[:due], sums, self._columns, targets[:due], self.sums)
                self._waiting[part] = known[due:], rows[due:], sums, targets[due:]

    def drift(self, mean: Floats, segments: int) -> Floats:
        """By block, segment and column: how far decisions lie from the `mean` at their score."""
        decided = np.flatnonzero(self.fields[:, 4] == DECIDED)
        block, index, _, cell, _ = self.fields[decided].T
        shape, count = (len(self.starts) - 1, segments), self.sums[decided, 0]
        gaps = self.sums[decided, 1:] - count[:, None] * mean[cell]
        sums = np.zeros((shape[0] * segments, gaps.shape[1]))
        every = np.arange(gaps.shape[1])
        _pool(np.arange(len(gaps)), gaps, every, block * np.int32(segments) + index, sums)
        sums = sums.reshape(*shape, gaps.shape[1])
        sizes = grid_total((block, index), count, shape)[..., None] + _BORROWED_DECISIONS
        return np.asarray((sums + _BORROWED_DECISIONS * sums[:, :1] / sizes[:, :1]) / sizes)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _pool(
    rows: Ints, values: Floats, columns: Ints, targets: NDArray[np.int32], sums: Floats
) -> None:
    for position in range(len(rows)):
        row, target = np.uint64(rows[position]), np.uint64(targets[position])
        for column in range(len(columns)):
            sums[target, column] += values[row, np.uint64(columns[column])]
