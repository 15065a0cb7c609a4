"""What one stage sends the next. A message's key is a header; its value is rows, or empty.

Rows are cut into messages that each stand alone, because several workers write to one partition.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from baserate.engine.commands import Command
from baserate.errors import BaserateError
from baserate.events.batches import encode, take
from baserate.events.rows import Batch, Input
from baserate.join.changes import Changes, encode_changes
from baserate.join.retention import Retention
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.transactions import MESSAGE_BYTES, Outgoing

# Of all that the workers keep in Kafka and on disk.
FORMAT = 2
# A generous allowance for a column's schema and framing, which `nbytes` leaves out.
_COLUMN_BYTES = 500


class Stored(msgspec.Struct, kw_only=True):
    format: int = FORMAT


class RowsOnly(Stored, tag="Rows"):
    """Says nothing but that the value holds rows."""


class InputFrontier(msgspec.Struct, array_like=True, frozen=True):
    """How far the decisions or the labels of one input partition have come."""

    input: Input
    seen: int
    time: int


class PartitionReport(msgspec.Struct, array_like=True, frozen=True):
    topic: str
    partition: int
    lagging: bool
    readings: list[InputFrontier]


class InputProgress(Stored, tag="Progress"):
    """From a parsing worker to every shard, behind the rows that it covers."""

    at: int  # Wall time.
    partitions: dict[str, int]  # How many each input topic has.
    reports: list[PartitionReport]


class Passed(Stored, tag=True):
    """From a shard to every evaluator, behind the changes that it covers."""

    shard: int
    judge_until: int
    forget_before: int
    latest: int  # The inputs' latest time, whichever model it was for.
    quiet: bool  # No input has lag, or has spoken lately.
    at: int = 0  # Wall time.
    open_from: dict[str, int] = msgspec.field(default_factory=dict)  # As the shard's join has it.


class Days(Stored, tag=True):
    """From a parsing worker to every shard, ahead of decisions that fall on these days."""

    classifier: str
    days: list[int]


class Recall(Stored, tag=True):
    """From a shard to itself, before it trims its log: what the trimmed part has taught it."""

    classifier: str
    retention: Retention
    needed_from: int  # On the last of them; the log may be trimmed to here once this is read.


class Gap(Stored, tag=True):
    """Input records that Kafka deleted before any worker had read them."""

    topic: str
    partition: int
    expected: int
    found: int
    at: int  # Wall time.


Header = RowsOnly | InputProgress | Passed | Days | Recall | Gap | Command


@dataclass(frozen=True)
class Message:
    offset: int
    header: Header
    value: Any  # Bytes, or a view of them.


def read_messages(records: Records) -> Iterator[Message]:
    keys = records.keys.to_pylist()
    for offset, key, value in zip(records.offsets.tolist(), keys, records.values, strict=True):
        yield Message(offset, load(key or b"", Header), memoryview(value.as_buffer()))


def dump(stored: Stored | Command) -> bytes:
    """In today's format, whichever it was read in."""
    if isinstance(stored, Stored):
        return msgspec.msgpack.encode(msgspec.structs.replace(stored, format=FORMAT))
    return msgspec.msgpack.encode(msgspec.to_builtins(stored) | {"format": FORMAT})


def load(data: bytes, shape: Any, codec: Any = msgspec.msgpack) -> Any:
    try:
        found = codec.decode(data, type=Stored).format
        if found <= FORMAT:  # So far, formats differ only by fields with defaults.
            return codec.decode(data, type=shape)
    except msgspec.DecodeError as error:
        raise BaserateError(f"the stored state holds something foreign ({error})") from None
    raise BaserateError(f"the stored state has format {found}, and this baserate reads {FORMAT}")


def batch_messages(to: TopicPartition, batch: Batch, header: Header) -> list[Outgoing]:
    tables = [*batch.decisions.values(), *batch.labels.values()]
    pieces = [batch] if tables or batch.notes else []
    if sum(map(_size, tables)) > MESSAGE_BYTES:
        pieces = [
            *(Batch({name: cut}) for name, one in batch.decisions.items() for cut in _cut(one)),
            *(Batch({}, {name: cut}) for name, one in batch.labels.items() for cut in _cut(one)),
        ]
        pieces[-1].notes = batch.notes
    return _messages(to, list(map(encode, pieces)), header)


def change_messages(
    to: TopicPartition, changes: dict[str, Changes], header: Header
) -> list[Outgoing]:
    tables = [table for one in changes.values() for table in (one.decisions, one.labels) if table]
    pieces = [changes] if changes else []
    if sum(map(_size, tables)) > MESSAGE_BYTES:
        pieces = []
        for name, one in changes.items():
            pieces += [{name: Changes(decisions=cut)} for cut in _cut(one.decisions)]
            pieces += [{name: Changes(labels=cut)} for cut in _cut(one.labels)]
        pieces += [
            {name: replace(one, decisions=None, labels=None) for name, one in changes.items()}
        ]
    return _messages(to, list(map(encode_changes, pieces)), header)


def _messages(to: TopicPartition, values: list[bytes], header: Header) -> list[Outgoing]:
    """The header speaks for all the rows, so it goes with the last of them."""
    *first, last = values or [b""]
    return [
        *(Outgoing(to, value, dump(RowsOnly())) for value in first),
        Outgoing(to, last, dump(header)),
    ]


def _cut(table: pa.Table | None) -> Iterator[pa.Table]:
    if table is None:
        return
    if _size(table) <= MESSAGE_BYTES or len(table) == 1:
        yield table
        return
    rows = math.ceil(len(table) / (_size(table) // MESSAGE_BYTES + 1))
    for start in range(0, len(table), rows):
        piece = table.slice(start, rows)
        if _size(piece) > MESSAGE_BYTES:  # A slice keeps the whole table's dictionaries.
            piece = take(piece, np.arange(len(piece)))
        yield from _cut(piece)


def _size(table: pa.Table) -> int:
    return int(table.nbytes + _COLUMN_BYTES * table.num_columns)
