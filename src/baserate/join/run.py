"""Immutable rows sorted by id hash, in memory or mapped from an Arrow file."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.errors import BaserateError
from baserate.events.batches import concat
from baserate.join.lookup import Keys, Probe, build_filter, find_rows
from baserate.join.packing import Packed, Packing
from baserate.sorting import order_of_hashes

# Rows are in the order of a hash, so any of them are a fair sample.
_SAMPLED_TIMES = 1_001


@dataclass(frozen=True)
class RunFile:
    name: str
    size: int


@dataclass(frozen=True)
class PackedRows:
    packing: Packing
    keys: Keys
    packed: Packed

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        others = table.drop_columns("key")
        packing = Packing.of(others)
        return cls(packing, table["key"].to_numpy(), packing.pack(others))

    @classmethod
    def together(cls, parts: Sequence[Self]) -> list[Self]:
        """Those that are packed alike as one, since unpacking costs by the part."""
        alike: dict[Packing, list[Self]] = {}
        for part in parts:
            alike.setdefault(part.packing, []).append(part)
        return [
            cls(
                packing,
                np.concatenate([part.keys for part in group]),
                np.concatenate([part._bytes for part in group]).view(packing.dtype),
            )
            for packing, group in alike.items()
        ]

    def take(self, rows: NDArray[np.intp]) -> Self:
        packed = self._bytes.take(rows).view(self.packing.dtype)
        return type(self)(self.packing, self.keys.take(rows), packed)

    def table(self) -> pa.Table:
        return self.packing.unpack(self.packed).add_column(0, "key", [self.keys])

    @property
    def _bytes(self) -> Packed:
        """numpy copies whole records quickly only if it does not know their fields."""
        return self.packed.view(f"V{self.packed.itemsize}")


class Run:
    def __init__(self, rows: PackedRows, file: RunFile | None = None) -> None:
        self.rows, self.file = rows, file
        self.sampled_times = np.sort(rows.packed["ts"][:_SAMPLED_TIMES])
        self.median_time = int(self.sampled_times[len(self.sampled_times) // 2])
        self._filter = build_filter(rows.keys)

    @classmethod
    def of(cls, parts: Sequence[PackedRows]) -> Self:
        rows, *unlike = parts = PackedRows.together(parts) if len(parts) > 1 else parts
        if unlike:
            rows = PackedRows.of(concat([part.table() for part in parts]))
        is_sorted = (rows.keys[1:] >= rows.keys[:-1]).all()
        return cls(rows if is_sorted else rows.take(order_of_hashes(rows.keys)))

    @classmethod
    def open(cls, folder: Path, file: RunFile) -> Self:
        path = folder / file.name
        if not path.is_file() or path.stat().st_size != file.size:
            raise BaserateError(f"{path} is missing or cut short; restore the folder from a backup")
        return cls(_map(path), file)

    def __len__(self) -> int:
        return len(self.rows.keys)

    def find(self, probe: Probe) -> NDArray[np.intp]:
        return find_rows(self.rows.keys, self._filter, probe)

    def save(self, folder: Path) -> RunFile:
        """Write the run, once, and from then on read it through the page cache."""
        if self.file is None:
            path = folder / f"{uuid.uuid4().hex}.arrow"
            try:
                _write(path, self.rows)
            except OSError:
                path.unlink(missing_ok=True)  # Or each retry on a full disk would take more of it.
                raise
            self.rows = replace(_map(path), packing=self.rows.packing)
            self.file = RunFile(path.name, path.stat().st_size)
        return self.file


def _write(path: Path, rows: PackedRows) -> None:
    """Two Arrow streams: the packing's template, and then the keys and the packed rows."""
    buffers = [None, pa.py_buffer(rows.packed.view(np.uint8))]
    packed = pa.Array.from_buffers(pa.binary(rows.packed.itemsize), len(rows.keys), buffers)
    with path.open("wb") as file:
        for batch in (rows.packing.template, pa.record_batch({"key": rows.keys, "row": packed})):
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_batch(batch)
        file.flush()
        os.fsync(file.fileno())


def _map(path: Path) -> PackedRows:
    with pa.memory_map(str(path)) as file:
        [template], [batch] = (list(pa.ipc.open_stream(file)) for _ in range(2))
    packing = Packing(template)
    packed = np.frombuffer(batch["row"].buffers()[1], packing.dtype, len(batch))
    return PackedRows(packing, batch["key"].to_numpy(), packed)
