"""A partition's fetched bytes as Arrow arrays, with no Python statement for each record."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import cramjam
import numba
import numpy as np
import pyarrow as pa
from crc32c import crc32c
from kafka import codec
from kafka.errors import CorruptRecordError
from numpy.typing import NDArray

from baserate.arrays import Ints, Mask
from baserate.errors import BaserateError

# Bounds memory however well a topic compresses. The rest of a fetch is fetched again.
MAX_UNPACKED_BYTES = 32 << 20
# Records are picked out of this much at a time, while it is still in the processor's cache.
PIECE_BYTES = 400_000

# Kafka's record batch, as its protocol documents it.
_BATCH_FORMAT = 2
_HEADER = np.dtype(
    [
        *[("base_offset", ">i8"), ("length", ">i4"), ("leader_epoch", ">i4"), ("format", "i1")],
        *[("checksum", ">u4"), ("attributes", ">i2"), ("last_step", ">i4")],
        *[("base_time", ">i8"), ("latest_time", ">i8"), ("producer", ">i8")],
        *[("producer_epoch", ">i2"), ("base_sequence", ">i4"), ("count", ">i4")],
    ]
)
_LENGTH_AT, _LENGTH_COUNTS_FROM, _CHECKED_FROM = 8, 12, 21
_CODEC, _BROKERS_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECOMPRESSORS: dict[int, Callable[[Any], Any]] = {
    0: memoryview,
    1: codec.gzip_decode,
    2: lambda body: codec.snappy_decode(bytes(body)),
    3: cramjam.lz4.decompress,
    4: cramjam.zstd.decompress,
}
_MICROSECONDS_PER_MILLISECOND = 1000
_NULL = -1
# Where Confluent's serializers may put a schema's id, in place of the start of the key or value.
_KEY_SCHEMA, _VALUE_SCHEMA = (
    np.frombuffer(b"__%s_schema_id" % one, np.uint8) for one in (b"key", b"value")
)
_OPEN, _CLOSE = b"{}"


@dataclass(frozen=True)
class Records:
    """Consecutive records of a partition; there may be none, where only markers were passed.

    A key or value whose schema id came in a header begins with it, as if it had been framed.
    """

    offsets: Ints
    timestamps: Ints  # Microseconds.
    keys: pa.ChunkedArray
    values: pa.ChunkedArray
    next_offset: int
    leader_epoch: int

    @property
    def offset(self) -> int:
        """kafka-python drops what it is handed if this is before the offset that it asked for."""
        return self.next_offset

    def part(self, rows: slice) -> Self:
        columns = ("offsets", "timestamps", "keys", "values")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


def unpack(fetched: bytes, first_offset: int, aborted: Iterable[tuple[int, int]]) -> Records | None:
    """`aborted` gives each aborted transaction's producer and first offset. None: no batch."""
    data = np.frombuffer(fetched, np.uint8)
    edges = _batch_edges(data)
    if len(edges) < 2:
        return None
    headers = _checked_headers(data, edges)
    wanted = np.flatnonzero(_are_data(headers, aborted))
    kept, last = headers[wanted], headers[-1]
    logged_at = np.where(kept["attributes"] & _BROKERS_TIME, kept["latest_time"], _NULL)
    batches = np.column_stack([kept["count"], kept["base_offset"], kept["base_time"], logged_at])
    bodies = _slices(data, edges[wanted] + _HEADER.itemsize, edges[wanted + 1])
    pieces, done, size = [], 0, 0
    for plain, count in _decompressed(bodies, kept["attributes"] & _CODEC):
        pieces.append(_records(plain, batches[done : done + count], first_offset))
        done, size = done + count, size + len(plain)
        if size > MAX_UNPACKED_BYTES and done < len(kept):
            last = kept[done - 1]
            break
    offsets, times, keys, values = zip(*pieces, strict=True)
    return Records(
        np.concatenate(offsets),
        np.concatenate(times) * _MICROSECONDS_PER_MILLISECOND,
        pa.chunked_array(keys),
        pa.chunked_array(values),
        next_offset=int(last["base_offset"] + last["last_step"] + 1),
        leader_epoch=int(last["leader_epoch"]),
    )


def _checked_headers(data: NDArray[np.uint8], edges: Ints) -> NDArray[np.void]:
    places = edges[:-1, None] + np.arange(_HEADER.itemsize)
    headers: NDArray[np.void] = data.take(places, mode="clip").view(_HEADER)[:, 0]
    if (headers["format"] != _BATCH_FORMAT).any():
        raise BaserateError("a topic holds records from before Kafka 0.11")
    checksums = list(map(crc32c, _slices(data, edges[:-1] + _CHECKED_FROM, edges[1:])))
    if (damaged := headers["checksum"] != checksums).any():
        raise CorruptRecordError(f"the batch at {headers['base_offset'][damaged][0]} is damaged")
    return headers


def _are_data(headers: NDArray[np.void], aborted: Iterable[tuple[int, int]]) -> Mask:
    """An aborted transaction runs from its first offset to its producer's next marker."""
    markers, transactional = (
        headers["attributes"] & one != 0 for one in (_CONTROL, _TRANSACTIONAL)
    )
    are_data: Mask = ~markers
    for producer, first_offset in aborted:
        since = transactional & (headers["base_offset"] + headers["last_step"] >= first_offset)
        own = np.flatnonzero(since & (headers["producer"] == producer))
        are_data[own[np.cumsum(markers[own]) == 0]] = False
    return are_data


def _decompressed(bodies: Iterable[memoryview], codecs: Ints) -> Iterator[tuple[Any, int]]:
    """At least one piece: some batches' records, and how many batches that is."""
    gathered, size = [], 0
    for body, number in zip(bodies, codecs.tolist(), strict=True):
        gathered.append(_DECOMPRESSORS[number](body))
        size += len(gathered[-1])
        if size >= PIECE_BYTES:
            yield gathered[0] if len(gathered) == 1 else b"".join(gathered), len(gathered)
            gathered, size = [], 0
    yield b"".join(gathered), len(gathered)


def _slices(data: NDArray[np.uint8], starts: Ints, ends: Ints) -> Iterable[memoryview]:
    return map(data.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))


def _records(plain: Any, batches: Ints, first_offset: int) -> tuple[Ints, Ints, pa.Array, pa.Array]:
    data = np.frombuffer(plain, np.uint8)
    try:
        offsets, times, spans = _locate(data, batches.astype(np.int64))
    except IndexError:
        raise CorruptRecordError("a record overruns its batch") from None
    first = offsets.searchsorted(first_offset)
    keys, values = (_as_array(data, field[first:]) for field in spans)
    return offsets[first:], times[first:], keys, values


def _as_array(data: NDArray[np.uint8], spans: Ints) -> pa.Array:
    valid = np.packbits(spans[:, 1] != _NULL, bitorder="little")
    buffers = list(map(pa.py_buffer, (valid, *_gather(data, spans))))
    return pa.Array.from_buffers(pa.large_binary(), len(spans), buffers)


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _gather(data: NDArray[np.uint8], spans: Ints) -> tuple[Ints, NDArray[np.uint8]]:
    edges = np.zeros(len(spans) + 1, np.int64)
    for row in range(len(spans)):
        edges[row + 1] = edges[row] + spans[row, 3] + max(spans[row, 1], 0)
    gathered = np.empty(edges[-1], np.uint8)
    for row in range(len(spans)):
        for byte in range(spans[row, 3]):
            gathered[edges[row] + byte] = data[spans[row, 2] + byte]
        source, target = (
            data[spans[row, 0] :],
            gathered[edges[row] + spans[row, 3] : edges[row + 1]],
        )
        for byte in range(len(target)):
            target[byte] = source[byte]
    return edges, gathered


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _batch_edges(data: NDArray[np.uint8]) -> Ints:
    """A fetch may end in part of a batch, which is left out."""
    edges, count = np.empty(len(data) // _LENGTH_COUNTS_FROM + 1, np.int64), 0
    edges[0] = 0
    while edges[count] + _LENGTH_COUNTS_FROM <= len(data):
        length = 0
        for byte in data[edges[count] + _LENGTH_AT : edges[count] + _LENGTH_COUNTS_FROM]:
            length = length << 8 | byte
        end = edges[count] + _LENGTH_COUNTS_FROM + length
        if end > len(data):
            break
        count += 1
        edges[count] = end
    return edges[: count + 1]


@numba.njit(cache=True, boundscheck=True)  # type: ignore[untyped-decorator]
def _locate(data: NDArray[np.uint8], batches: Ints) -> tuple[Ints, Ints, Ints]:
    """Each record's offset and time, and its key's and value's spans: a start and a length, -1 for
    null, and the same for a schema id that is to go in front."""
    total, record, position = batches[:, 0].sum(), 0, 0
    offsets, times = np.empty(total, np.int64), np.empty(total, np.int64)
    spans = np.zeros((2, total, 4), np.int64)
    for count, base_offset, base_time, logged_at in batches:
        for _ in range(count):
            length, position = _varint(data, position)
            end = position + length
            delay, position = _varint(data, position + 1)  # After one byte of attributes.
            step, position = _varint(data, position)
            offsets[record] = base_offset + step
            times[record] = base_time + delay if logged_at == _NULL else logged_at
            for field in range(2):
                length, position = _varint(data, position)
                spans[field, record, 0], spans[field, record, 1] = position, length
                position += max(length, 0)
            if not 0 <= position <= end <= len(data):
                raise IndexError
            if data[position]:  # The number of headers.
                _locate_schema_ids(data[:end], position, spans[:, record])
            record, position = record + 1, end
    return offsets, times, spans


@numba.njit(cache=True, boundscheck=True)  # type: ignore[untyped-decorator]
def _locate_schema_ids(data: NDArray[np.uint8], position: int, spans: Ints) -> None:
    count, position = _varint(data, position)
    for _ in range(count):
        length, position = _varint(data, position)
        name = data[position : position + length]
        length, position = _varint(data, position + max(length, 0))
        if position + length > len(data):
            raise IndexError
        for field, wanted in enumerate((_KEY_SCHEMA, _VALUE_SCHEMA)):
            start, size = spans[field, 0], spans[field, 1]
            # JSON needs no schema, and so no registry.
            is_json = size > 1 and data[start] == _OPEN and data[start + size - 1] == _CLOSE
            if size != _NULL and not is_json and np.array_equal(name, wanted):
                spans[field, 2], spans[field, 3] = position, max(length, 0)
        position += max(length, 0)


@numba.njit(inline="always", boundscheck=True)  # type: ignore[untyped-decorator]
def _varint(data: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """A zigzag integer, seven bits to a byte, and the position after it."""
    value = shift = 0
    while True:
        byte = int(data[position])
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), position
