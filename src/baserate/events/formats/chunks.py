"""Raw records, a bounded number at a time, before any of their fields is looked at."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.fields import fold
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

    def as_json(self) -> list[bytes]:
        return [text.removesuffix(b"\n") for text in self.texts.to_numpy(zero_copy_only=False)]

    def add_columns(self, shared: dict[str, str | None]) -> None:
        """They go first, as the later of two equal keys is the one that counts."""
        opening = json.dumps(shared)[:-1].replace("\\", "\\\\") + ","
        self.texts = pc.replace_substring_regex(self.texts, r"^\s*\{", opening, max_replacements=1)

    def part(self, rows: slice) -> "JsonChunk":
        inside = range(rows.start, rows.stop)
        failures = {row - rows.start: one for row, one in self.failures.items() if row in inside}
        outside = {name: column[rows] for name, column in self.outside.items()}
        return JsonChunk(self.texts[rows], self.positions[rows], failures, outside)

    def take(self, rows: Rows) -> "JsonChunk":
        return JsonChunk(self.texts.take(rows), self.positions[rows])


@dataclass
class TableChunk:
    table: pa.Table
    positions: NDArray[np.int64]
    names: list[str]  # Every column of the source, including those that were not read.
    decimal: str | None = None  # The decimal mark that the source was seen to use.
    # What is wrong with each row that fits no table, by its position.
    broken: dict[int, str] = field(default_factory=dict)

    def as_json(self) -> list[bytes]:
        columns = [_writable(column.combine_chunks()) for column in self.table.columns]
        table = pa.Table.from_arrays(columns, self.table.column_names)
        encoder = msgspec.json.Encoder(enc_hook=str)
        return list(map(encoder.encode, table.to_pylist(maps_as_pydicts="lossy")))

    def add_columns(self, shared: dict[str, str | None]) -> None:
        """The table's own column of a name stands."""
        own = set(map(fold, self.names))
        for name in (name for name in shared if fold(name) not in own):
            column = pa.repeat(pa.scalar(shared[name], pa.string()), self.table.num_rows)
            self.table, self.names = self.table.append_column(name, column), [*self.names, name]

    def part(self, rows: slice) -> "TableChunk":
        broken = {} if rows.start else self.broken
        return TableChunk(self.table[rows], self.positions[rows], self.names, self.decimal, broken)

    def take(self, rows: Rows) -> "TableChunk":
        columns = [plain(column.combine_chunks()).take(rows) for column in self.table.columns]
        return TableChunk(
            pa.table(columns, self.table.column_names), self.positions[rows], self.names
        )


Chunk = JsonChunk | TableChunk


def numbered(first: int, count: int) -> NDArray[np.int64]:
    return np.arange(first, first + count, dtype=np.int64)


def table_chunks(batches: Iterable[pa.RecordBatch], names: list[str]) -> Iterator[TableChunk]:
    first = 1
    for rows in batches:
        yield TableChunk(pa.Table.from_batches([rows]), numbered(first, len(rows)), names)
        first += len(rows)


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


def _writable(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type) and column.type.num_fields:
        parts = list(map(_writable, column.flatten()))
        return pa.StructArray.from_arrays(parts, column.type.names, mask=column.is_null())
    column = plain(column)
    # Arrow can write times that Python cannot hold.
    return as_text(column) if pa.types.is_temporal(column.type) else column
