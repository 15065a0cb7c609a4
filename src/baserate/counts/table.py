"""A sparse table of sums, keyed by packed integers whose highest field is a time."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from baserate.arrays import Floats, Ints, Mask
from baserate.sorting import number_keys

# A run is merged with the later ones once they outweigh it this much: few runs, few rewrites.
_MERGE_RATIO = 3


class Layout:
    """Named bit fields of a key, from the highest down."""

    def __init__(self, **bits: int) -> None:
        self._bits = bits
        shifts = sum(bits.values()) - np.cumsum(list(bits.values()))
        self._shifts: dict[str, int] = dict(zip(bits, shifts.tolist(), strict=True))

    def pack(self, **fields: ArrayLike) -> Ints:
        key = np.zeros((), np.int64)
        for name, values in fields.items():
            key = key | np.asarray(values, np.int64) << self._shifts[name]
        return key

    def unpack(self, keys: Ints, name: str) -> Ints:
        return keys >> self._shifts[name] & self.limit(name) - 1

    def replace(self, keys: Ints, name: str, values: ArrayLike) -> Ints:
        return keys & ~self.pack(**{name: self.limit(name) - 1}) | self.pack(**{name: values})

    def limit(self, name: str) -> int:
        return 1 << self._bits[name]

    def start_of(self, time: int) -> int:
        """The least key at this time."""
        name = next(iter(self._bits))
        return min(max(int(time), 0), self.limit(name) - 1) << self._shifts[name]


@dataclass(frozen=True)
class Entries:
    """Keys, each with a row of sums. A key may repeat, and then its rows add."""

    keys: Ints
    sums: Floats

    @classmethod
    def concat(cls, parts: list[Self], width: int) -> Self:
        keys = np.concatenate([np.empty(0, np.int64), *(part.keys for part in parts)])
        return cls(keys, np.concatenate([np.empty((0, width)), *(part.sums for part in parts)]))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.keys[rows], self.sums[rows])

    def reduced(self) -> "Entries":
        """Sorted, with each key once, and without those that have cancelled out."""
        return _merged([self])


def _merged(parts: list[Entries]) -> Entries:
    keys = np.concatenate([part.keys for part in parts])
    merged = Grouping(keys, np.ones(len(keys)), presorted=True).sum_parts([p.sums for p in parts])
    if merged.sums[:, 0].all():
        return merged
    return merged[np.flatnonzero(merged.sums.any(axis=1))]


class Grouping:
    """Signed rows grouped by key, once, for any number of sums.

    `keys` may have a leading axis, which puts each row in several groups: one per segmentation.
    """

    def __init__(self, keys: Ints, signs: Floats, presorted: bool = False) -> None:
        self.keys, groups = number_keys(keys.ravel(), presorted)
        self._groups, self._signs = groups.reshape(np.atleast_2d(keys).shape), signs

    def count(self) -> Entries:
        return self.sum(np.ones((len(self._signs), 1)))

    def sum(self, values: NDArray[np.floating], wanted: Mask | None = None) -> Entries:
        return self.sum_parts([values], wanted)

    def sum_parts(self, parts: list[NDArray[np.floating]], wanted: Mask | None = None) -> Entries:
        """The rows' values come in consecutive parts, which are not worth copying into one."""
        keys, groups = self.keys, self._groups
        if wanted is not None and not wanted.all():
            keys, groups = keys[wanted], np.where(wanted, np.cumsum(wanted) - 1, -1)[groups]
        sums, first = np.zeros((len(keys), parts[0].shape[1])), 0
        for values in parts:
            rows = slice(first, first := first + len(values))
            _add_rows(
                *map(np.ascontiguousarray, (groups[:, rows], self._signs[rows], values)), sums
            )
        return Entries(keys, sums)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _add_rows(groups: Ints, signs: Floats, values: Floats, sums: Floats) -> None:
    for row in range(len(signs)):
        for segmentation in range(len(groups)):
            group, sign = groups[segmentation, row], signs[row]
            if group >= 0:
                for column in range(values.shape[1]):
                    sums[group, column] += sign * values[row, column]


@dataclass
class Table:
    """A few sorted runs. Adding is cheap, and a period is a slice of each."""

    width: int = 1
    runs: list[Entries] = field(default_factory=list)

    def add(self, entries: Entries) -> None:
        """Add entries that are sorted by key."""
        if not len(entries):
            return
        self.runs.append(entries)
        sizes = np.array([len(run) for run in self.runs])
        outweighed = sizes.sum() - np.cumsum(sizes) >= _MERGE_RATIO * sizes
        if outweighed.any():
            first = int(outweighed.argmax())
            self.runs[first:] = [_merged(self.runs[first:])]

    def between(self, layout: Layout, start: int, end: int) -> Entries:
        bounds = [layout.start_of(start), layout.start_of(end)]
        parts = [run[slice(*np.searchsorted(run.keys, bounds))] for run in self.runs]
        return Entries.concat(parts, self.width)

    def remove(self, layout: Layout, start: int, end: int) -> Entries:
        """Take a period out of the table, and return it."""
        removed = self.between(layout, start, end)
        bounds = [layout.start_of(start), layout.start_of(end)]
        for index, run in enumerate(self.runs):
            first, last = np.searchsorted(run.keys, bounds)
            # A few entries off the front are no reason to copy the rest. A view holds on to all.
            whole = run.sums if run.sums.base is None else run.sums.base
            if first == 0 < last and 2 * run[last:].sums.nbytes > whole.nbytes:
                self.runs[index] = run[last:]
            elif first < last:
                self.runs[index] = Entries.concat([run[:first], run[last:]], self.width)
        self.runs = [run for run in self.runs if len(run)]
        return removed

    def next_time(self, layout: Layout, start: int) -> int | None:
        """The first time with an entry, from `start` on."""
        later = (run.keys[np.searchsorted(run.keys, layout.start_of(start)) :] for run in self.runs)
        first = min((int(keys[0]) for keys in later if len(keys)), default=None)
        return None if first is None else first // layout.start_of(1)

    def widen(self, width: int) -> None:
        """Add columns, which are zero so far."""
        padding = ((0, 0), (0, width - self.width))
        self.runs = [Entries(run.keys, np.pad(run.sums, padding)) for run in self.runs]
        self.width = width
