"""Merging, sharding and serialising slim rows."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.rows import TEXT, Batch, Rejected


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """One contiguous table; a column that some of them lack is null there."""
    filled = [table for table in tables if table.num_rows] or tables[:1]
    return pa.concat_tables(filled, promote_options="default").combine_chunks()


def take(table: pa.Table, rows: NDArray[np.intp]) -> pa.Table:
    """Arrow would check the rows' bounds again for each column."""
    if len(rows) and not 0 <= rows.min() <= rows.max() < len(table):
        raise IndexError(f"a row is outside the table's {len(table)}")
    return as_text_columns(pc.take(table, rows, boundscheck=False).combine_chunks())


def as_text_columns(table: pa.Table) -> pa.Table:
    """Each dictionary as `TEXT`, and without its texts where they are mostly other rows'."""
    for index, kind in enumerate(table.schema.types):
        if isinstance(kind, pa.DictionaryType):
            column = table.column(index)
            if column.num_chunks and len(column.chunk(0).dictionary) > len(column):
                column = column.cast(pa.string()).dictionary_encode()
            elif kind == TEXT:
                continue
            table = table.set_column(index, table.field(index).name, column.cast(TEXT))
    return table


def merge(batches: Iterable[Batch]) -> Batch:
    merged = Batch()
    decisions: dict[str, list[pa.Table]] = {}
    labels: dict[str, list[pa.Table]] = {}
    for batch in batches:
        for parts, tables in ((decisions, batch.decisions), (labels, batch.labels)):
            for name, table in tables.items():
                parts.setdefault(name, []).append(table)
        merged.rejected += batch.rejected
        merged.unmonitored += batch.unmonitored
        for name, notes in batch.notes.items():
            merged.notes.setdefault(name, Counter()).update(notes)
    merged.decisions = {name: concat(parts) for name, parts in decisions.items()}
    merged.labels = {name: concat(parts) for name, parts in labels.items()}
    return merged


def split(batch: Batch, shards: int) -> list[Batch]:
    """Rows by their id's shard. Rejects and notes go with the first, so that they count once."""
    if shards == 1:
        return [batch]

    parts = [Batch() for _ in range(shards)]
    sides = [
        (batch.decisions, [part.decisions for part in parts]),
        (batch.labels, [part.labels for part in parts]),
    ]
    for tables, shares in sides:
        for name, table in tables.items():
            # The runs' filters use `key`, so sharding on it would leave them lopsided.
            homes = table["check"].to_numpy() % shards
            for shard, share in enumerate(shares):
                if len(rows := np.flatnonzero(homes == shard)):
                    share[name] = take(table, rows)
    parts[0].rejected, parts[0].notes = batch.rejected, batch.notes
    return parts


def encode_table(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def decode_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def encode(batch: Batch) -> bytes:
    tables = [
        {name: encode_table(table) for name, table in side.items()}
        for side in (batch.decisions, batch.labels)
    ]
    notes = {name: dict(notes) for name, notes in batch.notes.items()}
    return msgspec.msgpack.encode((*tables, batch.rejected, notes))


def decode(data: bytes) -> Batch:
    decisions, labels, rejected, notes = msgspec.msgpack.decode(
        data,
        type=tuple[dict[str, bytes], dict[str, bytes], list[Rejected], dict[str, dict[str, int]]],
    )
    return Batch(
        {name: decode_table(table) for name, table in decisions.items()},
        {name: decode_table(table) for name, table in labels.items()},
        rejected,
        {name: Counter(counts) for name, counts in notes.items()},
    )
