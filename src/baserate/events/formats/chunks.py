"""Raw records, a bounded number at a time, before any of their fields is looked at."""

from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.limits import SHOWN_LENGTH
from baserate.events.records import Failures, Rows
from baserate.events.values.cells import as_text, mask, plain


@dataclass
class JsonChunk:
    """One JSON text for each record, and its line, row or offset."""

    texts: pa.Array | pa.ChunkedArray  # Of bytes, with no nulls. A line keeps its ending.
    positions: NDArray[np.int64]
    failures: Failures = field(default_factory=dict)
    # Fields that came beside the records, such as their Kafka keys.
    outside: dict[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: list[bytes], first_position: int) -> Self:
        return cls(pa.array(texts, pa.large_binary()), numbered(first_position, len(texts)))

    def show(self, rows: Rows) -> list[str | None]:
        texts = (self.texts[row].as_py() for row in rows.tolist())  # `take` would copy every chunk.
        return [text[:SHOWN_LENGTH].decode(errors="replace").rstrip() or None for text in texts]

    def as_json(self) -> list[bytes]:
        return [text.removesuffix(b"\n") for text in self.texts.to_numpy(zero_copy_only=False)]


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


def split_lines(data: bytes, first_position: int) -> tuple[JsonChunk, int]:
    """Blank lines are no records, but they count towards line numbers. Also returns the next."""
    characters = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(characters[:-1] == ord("\n")) + 1
    edges = np.concatenate([[0], ends, [len(data)] if data else []]).astype(np.int64)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    lines = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    positions = numbered(first_position, len(lines))
    if (characters[edges[:-1]] <= ord(" ")).any():
        kept = mask(pc.match_substring_regex(lines, r"[^\s\v]"))
        lines, positions = lines.filter(kept), positions[kept]
    return JsonChunk(lines, positions), first_position + len(edges) - 1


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
