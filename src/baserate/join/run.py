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
from baserate.join.lookup import Keys, Probe, build_filter, find_rows
from baserate.join.packing import pack, unpack
from baserate.sorting import order_of_hashes

# Rows are in the order of a hash, so any of them are a fair sample.
_SAMPLED_TIMES = 1_001


@dataclass(frozen=True)
class RunFile:
    name: str
    size: int


class Run:
    def __init__(self, table: pa.Table) -> None:
        self._hold(table)
        self.file: RunFile | None = None
        times = np.sort(table["ts"][:_SAMPLED_TIMES].to_numpy())
        self.median_time = int(times[len(times) // 2])
        self._filter = build_filter(self._keys)

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        keys = table["key"].to_numpy()
        return cls(take(table, order_of_hashes(keys)) if (keys[1:] < keys[:-1]).any() else table)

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
        return find_rows(self._keys, self._filter, probe)

    def rows(self, which: NDArray[np.intp] | None = None) -> pa.Table:
        return unpack(self.table if which is None else self.table.take(which).combine_chunks())

    def save(self, folder: Path) -> RunFile:
        """Write the run, once, and from then on read it through the page cache."""
        if self.file is None:
            path = folder / f"{uuid.uuid4().hex}.arrow"
            table = pack(self.table)
            try:
                with path.open("wb") as file:
                    with pa.ipc.new_file(file, table.schema) as writer:
                        writer.write_table(table)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                path.unlink(missing_ok=True)  # Or each retry on a full disk would take more of it.
                raise
            self._hold(_map(path))
            self.file = RunFile(path.name, path.stat().st_size)
        return self.file

    def _hold(self, table: pa.Table) -> None:
        self.table = table
        self._keys: Keys = table["key"].to_numpy()


def _map(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
