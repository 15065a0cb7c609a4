"""Whole fetches from kafka-python, as Arrow arrays, through one of its private classes.

Its `poll()` builds Python objects for each record, which costs more than all the rest of our work.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.consumer import IsolationLevel
from numpy.typing import NDArray

from baserate.errors import BaserateError

# Bounds memory however well a topic compresses. The rest of a fetch is fetched again.
MAX_UNPACKED_BYTES = 32 << 20
_RECEIVE_BYTES = 1 << 20
_BATCH_FORMAT = 2
_MICROSECONDS_PER_MILLISECOND = 1000
_NULL = -1


@dataclass(frozen=True)
class Records:
    """Consecutive records of a partition; there may be none, where only markers were passed."""

    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]  # Microseconds.
    keys: pa.LargeBinaryArray
    values: pa.BinaryViewArray  # Of the fetch's own bytes, which are not copied.
    next_offset: int

    @property
    def offset(self) -> int:
        """kafka-python drops what it is handed if this is before the offset that it asked for."""
        return self.next_offset


def poll_whole_fetches(consumer: KafkaConsumer) -> KafkaConsumer:
    """Make the consumer's `poll()` return `Records` in place of single records."""
    consumer._fetcher.PartitionRecords = _WholeFetch
    KafkaTCPTransport._sock_recv = _receive_in_bulk
    return consumer


def _receive_in_bulk(transport: Any, stock: Any = KafkaTCPTransport._sock_recv) -> Any:
    """The stock method reads 4 KB at a time. It still meets every error, and the stream's end."""
    with suppress(OSError):
        if data := transport._sock.recv(_RECEIVE_BYTES):
            return data, None
    return stock(transport)


class _WholeFetch(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(
        self, partition: TopicPartition, fetched: Any, *_: Any
    ) -> Iterator[Records]:
        try:
            headers: list[int] = []
            bodies, size, last = [], 0, None
            for batch in fetched:
                self._check(partition, batch)
                last = batch
                if self._is_data(batch):
                    batch._maybe_uncompress()
                    bodies.append(memoryview(batch._buffer)[batch._pos :])
                    logged_at = batch.max_timestamp if batch.timestamp_type else _NULL
                    header = batch.records_count, batch.base_offset, batch.first_timestamp
                    headers += (*header, logged_at)
                    size += len(bodies[-1])
                    if size > MAX_UNPACKED_BYTES:
                        break
            if last is not None:
                records = _unpack(b"".join(bodies), headers, self.fetch_offset, last.next_offset)
                self.next_fetch_offset, self.leader_epoch = last.next_offset, last.leader_epoch
                self.bytes_read = size  # Sends the partition to the back of the next fetch.
                yield records
        finally:
            self.drain()  # Left undrained after an error, it would make the next poll spin.

    def _check(self, partition: TopicPartition, batch: Any) -> None:
        if batch.magic != _BATCH_FORMAT:
            raise BaserateError(f"{partition.topic} holds records from before Kafka 0.11")
        if not batch.validate_crc():
            raise CorruptRecordError(f"{partition} fails its checksum at {batch.base_offset}")

    def _is_data(self, batch: Any) -> bool:
        if not batch.is_transactional:
            return not batch.is_control_batch
        if self.isolation_level == IsolationLevel.READ_COMMITTED:
            self._consume_aborted_transactions_up_to(batch.last_offset)
            # Compaction can empty a control batch, which the stock helper does not expect.
            if batch.records_count and self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
        return not batch.is_control_batch and not self._is_batch_aborted(batch)


def _unpack(body: bytes, headers: list[int], first_offset: int, next_offset: int) -> Records:
    try:
        offsets, timestamps, edges, nulls = _locate(
            np.frombuffer(body, np.uint8), np.array(headers, np.int64).reshape(-1, 4)
        )
    except IndexError:
        raise CorruptRecordError("a record overruns its batch") from None
    # Keys, values and the gaps between them tile the body, so Arrow can pick either out.
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(body)]
    tiles = pa.Array.from_buffers(pa.large_binary(), edges.size - 1, buffers)
    wanted = np.flatnonzero(offsets >= first_offset)
    keys = tiles.take(pa.array(4 * wanted, mask=nulls[wanted, 0]))
    values = _view(tiles, 4 * wanted + 2, nulls[wanted, 1])
    timestamps = timestamps[wanted] * _MICROSECONDS_PER_MILLISECOND
    return Records(offsets[wanted], timestamps, keys, values, next_offset)


def _view(tiles: pa.Array, rows: NDArray[np.intp], nulls: NDArray[np.bool_]) -> pa.Array:
    """Arrow's `take` has no kernel for views, each of which is 16 bytes."""
    _, views, *data = tiles.cast(pa.binary_view()).buffers()
    taken = pa.py_buffer(np.frombuffer(views, "V16").take(rows).view(np.uint8))
    valid = pa.array(~nulls).buffers()[1]
    return pa.Array.from_buffers(pa.binary_view(), len(rows), [valid, taken, *data])


@numba.njit(cache=True, boundscheck=True)  # type: ignore[untyped-decorator]
def _locate(body: NDArray[np.uint8], headers: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """Each record's offset and time, where its key and value start and end, and which are null."""
    total = headers[:, 0].sum()
    offsets, timestamps = np.empty(total, np.int64), np.empty(total, np.int64)
    edges, nulls = np.full(4 * total + 1, len(body), np.int64), np.empty((total, 2), np.bool_)
    record = position = 0
    for count, base_offset, base_timestamp, logged_at in headers:
        for _ in range(count):
            length, position = _varint(body, position)
            end = position + length
            delay, position = _varint(body, position + 1)  # After one byte of attributes.
            step, position = _varint(body, position)
            offsets[record] = base_offset + step
            timestamps[record] = base_timestamp + delay if logged_at == _NULL else logged_at
            for field in range(2):
                length, position = _varint(body, position)
                nulls[record, field] = length < 0
                edges[4 * record + 2 * field] = position
                position += max(length, 0)
                edges[4 * record + 2 * field + 1] = position
            if not 0 <= position <= end <= len(body):
                raise IndexError
            record, position = record + 1, end
    return offsets, timestamps, edges, nulls


@numba.njit(cache=True, boundscheck=True)  # type: ignore[untyped-decorator]
def _varint(body: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """A zigzag integer, seven bits to a byte, and the position after it."""
    value = shift = 0
    while True:
        byte = int(body[position])
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), position
