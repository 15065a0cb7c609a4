"""Raw records, a bounded number at a time, before any of their fields is looked at."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.events.cells import as_text, plain
from baserate.events.limits import SHOWN_LENGTH
from baserate.events.records import Failures, Rows


@dataclass
class JsonChunk:
    """One JSON text for each record, and its line, row or offset."""

    texts: list[bytes]
    positions: NDArray[np.int64]
    failures: Failures = field(default_factory=dict)
    # Fields that came beside the records, such as their Kafka keys.
    outside: dict[str, pa.Array] = field(default_factory=dict)

    def show(self, rows: Rows) -> list[str | None]:
        texts = map(self.texts.__getitem__, rows.tolist())
        return [text[:SHOWN_LENGTH].decode(errors="replace").rstrip() or None for text in texts]

    def as_json(self) -> list[bytes]:
        return self.texts


@dataclass
class TableChunk:
    table: pa.Table
    positions: NDArray[np.int64]
    names: list[str]  # Every column of the source, including those that were not read.
    decimal: str | None = None  # The decimal mark that the source was seen to use.
    # Rows that fit no table: their position, their text and what is wrong.
    broken: list[tuple[int, str, str]] = field(default_factory=list)

    def show(self, rows: Rows) -> list[str | None]:
        return [text.decode() for text in _as_json(self.table, rows)]

    def as_json(self) -> list[bytes]:
        return _as_json(self.table, np.arange(self.table.num_rows))


Chunk = JsonChunk | TableChunk


def numbered(first: int, count: int) -> NDArray[np.int64]:
    return np.arange(first, first + count, dtype=np.int64)


def split_lines(data: bytes, first_position: int) -> JsonChunk:
    """Blank lines are no records, but they count towards line numbers."""
    lines = data.split(b"\n")
    if not lines[-1]:
        lines.pop()
    positions = numbered(first_position, len(lines))
    if all(lines) and not any(map(bytes.isspace, lines)):
        return JsonChunk(lines, positions)
    kept = [row for row, line in enumerate(lines) if line.strip()]
    return JsonChunk([lines[row] for row in kept], positions[kept])


def _as_json(table: pa.Table, rows: Rows) -> list[bytes]:
    columns = [_writable(column.combine_chunks(), rows) for column in table.columns]
    found = pa.Table.from_arrays(columns, table.column_names).to_pylist(maps_as_pydicts="lossy")
    return list(map(msgspec.json.Encoder(enc_hook=str).encode, found))


def _writable(column: pa.Array, rows: Rows) -> pa.Array:
    if pa.types.is_struct(column.type) and column.type.num_fields:
        parts = [_writable(part, rows) for part in column.flatten()]
        return pa.StructArray.from_arrays(
            parts, column.type.names, mask=column.is_null().take(rows)
        )
    taken = plain(column).take(rows)
    # Arrow can write times that Python cannot hold.
    return as_text(taken) if pa.types.is_temporal(taken.type) else taken
