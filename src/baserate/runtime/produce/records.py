"""A file's records as JSON texts that the monitor reads as `replay` would, with their times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.events.fields import Field
from baserate.events.formats.chunks import Chunk, JsonChunk, TableChunk
from baserate.events.formats.table_columns import table_columns
from baserate.events.values.numbers import read_numbers

SCHEMA = pa.schema([("ts", pa.int64()), ("text", pa.large_binary())])


def timed(chunk: Chunk, fields: list[Field], source: str, accepted: list[pa.Table]) -> pa.Table:
    """A bad record is sent too, beside its neighbours, so that the monitor counts it."""
    positions = chunk.positions
    if isinstance(chunk, JsonChunk):
        texts = chunk.as_json()
    else:
        # A broken row's cells may be anything, so its problem is sent in their place.
        texts = [*_rows(chunk, fields, source), *map(str.encode, chunk.broken.values())]
        positions = np.append(positions, list(chunk.broken))
    times = np.zeros(len(texts), np.int64)
    if tables := [table.select(["position", "ts"]) for table in accepted if len(table)]:
        known = pa.concat_tables(tables).sort_by("position")
        nearest = np.searchsorted(known["position"].to_numpy(), positions).clip(0, len(known) - 1)
        times = known["ts"].to_numpy()[nearest]
    return pa.table([times, texts], schema=SCHEMA)


def _rows(chunk: TableChunk, fields: list[Field], source: str) -> list[bytes]:
    """Each field goes where the configuration looks for it first."""
    columns, by_place = table_columns(fields, chunk.table, source), {}
    for field in (field for field in fields if field.name in columns):
        column = columns[field.name]
        if chunk.decimal and field.kind in ("number", "score"):
            column = _unambiguous(column, chunk.decimal)
        by_place[field.places[0]] = column
    return TableChunk(pa.table(_nested(by_place)), chunk.positions, []).as_json()


def _unambiguous(texts: pa.Array, decimal: str) -> pa.Array:
    """1.234 is a thousand or so in a file with decimal commas, which one record cannot show."""
    numbers, bad = read_numbers(texts, decimal, booleans=False)
    if not bad.any():
        return pa.array(numbers, from_pandas=True)
    # Bad cells stay as they are, to be counted. With an exponent, a point is never for thousands.
    plain = pc.replace_substring_regex(pa.array(numbers).cast(pa.string()), r"^[^e]+$", r"\0e0")
    return pc.if_else(np.isnan(numbers), texts.cast(pa.string()), plain)


def _nested(by_place: dict[str, pa.Array]) -> dict[str, pa.Array]:
    flat, groups = {}, dict[str, dict[str, pa.Array]]()
    for place, column in by_place.items():
        head, _, rest = place.partition(".")
        if rest and head not in by_place:
            groups.setdefault(head, {})[rest] = column
        else:
            flat[place] = column
    return flat | {
        head: pa.record_batch(_nested(one)).to_struct_array() for head, one in groups.items()
    }
