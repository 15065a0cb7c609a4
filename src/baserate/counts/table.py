"""A sparse table of sums, keyed by packed integers whose highest field is a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from baserate.arrays import Floats, Ints, Mask
from baserate.sorting import Order, number_keys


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

    def bits_of(self, name: str) -> tuple[int, int]:
        """A field's shift and mask, for `field_of`."""
        return self._shifts[name], self.limit(name) - 1

    def limit(self, name: str) -> int:
        return 1 << self._bits[name]

    def start_of(self, time: int) -> int:
        """The least key at this time."""
        name = next(iter(self._bits))
        return min(max(int(time), 0), self.limit(name) - 1) << self._shifts[name]


@njit(inline="always")  # type: ignore[untyped-decorator]
def field_of(key: int, bits: tuple[int, int]) -> int:
    """`Layout.unpack` for compiled code."""
    return key >> bits[0] & bits[1]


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
        if isinstance(rows, slice):
            return type(self)(self.keys[rows], self.sums[rows])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(self.keys.take(rows), self.sums.take(rows, axis=0))

    def reduced(self) -> "Entries":
        """Sorted, with each key once, and without those that have cancelled out."""
        return merged([self])


def merged(parts: list[Entries]) -> Entries:
    """Like `reduced`, for one or more parts that are not worth copying into one."""
    keys, groups = number_keys(np.concatenate([part.keys for part in parts]), in_stretches=True)
    sums, first = np.zeros((len(keys), parts[0].sums.shape[1])), 0
    for part in parts:
        own = groups[None, first : (first := first + len(part))]
        _add_rows(own, np.ones(len(part)), np.ascontiguousarray(part.sums), sums)
    entries = Entries(keys, sums)
    return entries if sums[:, 0].all() else entries[np.flatnonzero(sums.any(axis=1))]


class Grouping:
    """Signed rows grouped by key, once, for any number of sums.

    `keys` may have a leading axis, which puts each row in several groups: one per segmentation.
    """

    def __init__(self, keys: Ints, signs: Floats, presorted: bool = False) -> None:
        self.keys, groups = number_keys(keys.ravel(), presorted)
        self._groups = groups.reshape(np.atleast_2d(keys).shape)
        self._signs = np.ascontiguousarray(signs)

    def count(self) -> Entries:
        counts = np.zeros(len(self.keys))
        _count_rows(self._groups, self._signs, counts)
        return Entries(self.keys, counts[:, None])

    def sum(self, values: NDArray[np.floating], wanted: Mask | None = None) -> Entries:
        keys, groups = self.keys, self._groups
        if wanted is not None and not wanted.all():
            places = np.where(wanted, np.cumsum(wanted) - 1, -1).astype(groups.dtype)
            keys, groups = keys[wanted], places[groups]
        sums = np.zeros((len(keys), values.shape[1]))
        _add_rows(groups, self._signs, np.ascontiguousarray(values), sums)
        return Entries(keys, sums)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _count_rows(groups: Order, signs: Floats, counts: Floats) -> None:
    for row in range(len(signs)):
        for segmentation in range(len(groups)):
            counts[np.uint32(groups[segmentation, row])] += signs[row]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _add_rows(groups: Order, signs: Floats, values: Floats, sums: Floats) -> None:
    # Flat, and with indexes that cannot be negative, the innermost loop has no checks.
    width, sources, targets = values.shape[1], values.ravel(), sums.ravel()
    for row in range(len(signs)):
        sign, source = signs[row], np.uint64(row * width)
        for segmentation in range(len(groups)):
            if groups[segmentation, row] >= 0:
                target = np.uint64(groups[segmentation, row] * width)
                for column in range(np.uint64(width)):
                    targets[target + column] += sign * sources[source + column]


@dataclass
class Table:
    """A few sorted runs. Adding is cheap, and a period is a slice of each."""

    width: int = 1
    # A run is merged with the later ones once they outweigh it this much: few runs, few rewrites.
    merge_ratio: int = 3
    runs: list[Entries] = field(default_factory=list)

    def add(self, entries: Entries) -> None:
        """Add entries that are sorted by key."""
        if not len(entries):
            return
        self.runs.append(entries)
        sizes = np.array([len(run) for run in self.runs])
        outweighed = sizes.sum() - np.cumsum(sizes) >= self.merge_ratio * sizes
        if outweighed.any():
            first = int(outweighed.argmax())
            self.runs[first:] = [merged(self.runs[first:])]

    def slices(self, layout: Layout, start: int, end: int) -> list[Entries]:
        """A period's entries, as views of the runs that have any."""
        bounds = [layout.start_of(start), layout.start_of(end)]
        parts = (run[slice(*run.keys.searchsorted(bounds))] for run in self.runs)
        return [part for part in parts if len(part)]

    def between(self, layout: Layout, start: int, end: int) -> Entries:
        return Entries.concat(self.slices(layout, start, end), self.width)

    def remove(self, layout: Layout, start: int, end: int) -> None:
        bounds = [layout.start_of(start), layout.start_of(end)]
        for index, run in enumerate(self.runs):
            first, last = run.keys.searchsorted(bounds)
            # A few entries off the front are no reason to copy the rest. A view holds on to all.
            whole = run.sums if run.sums.base is None else run.sums.base
            if first == 0 < last and 2 * run[last:].sums.nbytes > whole.nbytes:
                self.runs[index] = run[last:]
            elif first < last:
                self.runs[index] = Entries.concat([run[:first], run[last:]], self.width)
        self.runs = [run for run in self.runs if len(run)]

    def move(
        self, layout: Layout, start: int, end: int, rekey: Callable[[Ints], Ints], to: "Table"
    ) -> None:
        """Take a period out, and add it under other keys to a table, which may be this one."""
        if parts := self.slices(layout, start, end):
            self.remove(layout, start, end)
            to.add(merged([Entries(rekey(part.keys), part.sums) for part in parts]))

    def next_time(self, layout: Layout, start: int) -> int | None:
        """The first time with an entry, from `start` on."""
        later = (run.keys[np.searchsorted(run.keys, layout.start_of(start)) :] for run in self.runs)
        first = min((int(keys[0]) for keys in later if len(keys)), default=None)
        return None if first is None else first // layout.start_of(1)

    def widen(self, width: int) -> None:
        """Add columns, which are zero so far."""
        if width == self.width:
            return
        padding = ((0, 0), (0, width - self.width))
        self.runs = [Entries(run.keys, np.pad(run.sums, padding)) for run in self.runs]
        self.width = width


@dataclass(kw_only=True)
class FilteredTable(Table):
    """Another table's runs, of which only the keys that it `keeps` are read."""

    keeps: Callable[[Ints], Mask]

    def slices(self, layout: Layout, start: int, end: int) -> list[Entries]:
        parts = (part[self.keeps(part.keys)] for part in super().slices(layout, start, end))
        return [part for part in parts if len(part)]
