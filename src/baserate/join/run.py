"""An immutable table sorted by id hash, in memory or mapped from an Arrow file."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.errors import BaserateError
from baserate.events.batches import take

# Four keys to a 64-bit filter word, with four bits each, lets under 1% of absent keys through.
_KEYS_PER_WORD = 4
_BITS_PER_KEY = 4


@dataclass(frozen=True)
class RunFile:
    name: str
    size: int


class Probe:
    """Sorted keys to look for. Sorted, so that filters and files are read front to back."""

    def __init__(self, keys: NDArray[np.uint64]) -> None:
        self.keys = keys
        self.bits = _filter_bits(keys)


class Run:
    def __init__(self, table: pa.Table) -> None:
        self._hold(table)
        self.file: RunFile | None = None
        self.median_time = int(np.median(table["ts"].to_numpy()))
        word_bits = max(1, (len(self) // _KEYS_PER_WORD).bit_length())
        self._shift = np.uint64(64 - word_bits)
        self._filter = np.zeros(1 << word_bits, np.uint64)
        np.bitwise_or.at(self._filter, self._words(self._keys), _filter_bits(self._keys))

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(take(table, np.argsort(table["key"].to_numpy())))

    @classmethod
    def open(cls, folder: Path, file: RunFile) -> Self:
        path = folder / file.name
        if not path.is_file() or path.stat().st_size != file.size:
            raise BaserateError(f"{path} is missing or cut short; restore the folder from a backup")
        run = cls(_map(path))
        run.file = file
        return run

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, probe: Probe) -> NDArray[np.intp]:
        """The rows with any of the probe's keys."""
        likely = probe.keys[self._filter[self._words(probe.keys)] & probe.bits == probe.bits]
        first = np.searchsorted(self._keys, likely)
        counts = np.searchsorted(self._keys, likely, side="right") - first
        return np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

    def save(self, folder: Path) -> RunFile:
        """Write the run, once, and from then on read it through the page cache."""
        if self.file is None:
            path = folder / f"{uuid.uuid4().hex}.arrow"
            table = pa.table([_narrow(one) for one in self.table.columns], self.table.column_names)
            with path.open("wb") as file:
                with pa.ipc.new_file(file, table.schema) as writer:
                    writer.write_table(table)
                file.flush()
                os.fsync(file.fileno())
            self._hold(_map(path))
            self.file = RunFile(path.name, path.stat().st_size)
        return self.file

    def rows(self) -> pa.Table:
        return take(self.table, np.arange(len(self))) if self.file else self.table

    def _hold(self, table: pa.Table) -> None:
        self.table = table
        self._keys: NDArray[np.uint64] = table["key"].to_numpy()

    def _words(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (keys >> self._shift).view(np.int64)


def _filter_bits(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    bits = np.zeros_like(keys)
    for index in range(_BITS_PER_KEY):
        bits |= np.uint64(1) << (keys >> np.uint64(6 * index) & np.uint64(63))
    return bits


def _map(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _narrow(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text column takes a byte a row on disk, where it has few distinct values."""
    if not pa.types.is_dictionary(column.type):
        return column
    index = np.min_scalar_type(-len(column.chunk(0).dictionary) - 1)
    return column.cast(pa.dictionary(pa.from_numpy_dtype(index), pa.string()))
