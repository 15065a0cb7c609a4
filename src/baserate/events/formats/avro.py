"""Avro values as JSON. A kernel writes the usual ones just as they come out of fastavro, several
times as fast, and leaves it the rest: bytes, decimals, dates, and whatever is damaged."""

import io
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import fastavro
import msgspec
import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Ints, Mask
from baserate.config.time import SECOND
from baserate.events.formats.avro_program import Op, program_of
from baserate.events.formats.varints import varint
from baserate.events.values.cells import bytes_of

Bytes = NDArray[np.uint8]

# Bytes that no JSON text has. Each holds the place of a value that msgspec is to write.
_FLOAT_HOLE, _TIME_HOLE = 0, 1
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _ZERO, _SPACE = b'"\\,-0 '
_TRUE, _FALSE, _HEX = (
    np.frombuffer(one, np.uint8) for one in (b"true", b"false", b"0123456789abcdef")
)
_UUID_LENGTH, _UUID_HYPHENS = 36, (8, 13, 18, 23)
_LAST_TIME = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) * SECOND
_LONGEST_VARINT, _LONGEST_NUMBER = 10, 20
# Room for this much JSON to a byte of Avro, as a null with a long name takes. What is not used is
# never touched, and so costs nothing.
_GROWTH = 64


class AvroDecoder:
    """`texts` has the schema last, after those that it refers to."""

    def __init__(self, texts: list[str]) -> None:
        named: dict[str, Any] = {}
        for text in texts:
            # fastavro keeps referenced types only with a record. One of one field adds no byte.
            field = {"name": "value", "type": msgspec.json.decode(text)}
            whole = {"type": "record", "name": "_", "fields": [field]}
            self._schema: Any = fastavro.parse_schema(whole, named)
        ops, numbers, words = zip(
            *program_of(self._schema["fields"][0]["type"], named), strict=True
        )
        ends = np.cumsum([0, *map(len, words)])
        self._program = np.column_stack([ops, numbers, ends[:-1], ends[1:]])
        self._words = np.frombuffer(b"".join(words), np.uint8)

    def one(self, payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        record: Any = fastavro.schemaless_reader(stream, self._schema, None)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return msgspec.json.encode(record["value"])

    def many(self, payloads: pa.Array) -> pa.Array:
        """Null for those that are left to `one`."""
        data, edges = bytes_of(payloads)
        # With zeros after it, reading a damaged last value stops in time.
        padded = np.concatenate([data[edges[0] : edges[-1]], np.zeros(_LONGEST_VARINT, np.uint8)])
        draft, ends, done, floats, times = _draft(
            self._program, self._words, padded, edges - edges[0]
        )
        written = [
            np.frombuffer(msgspec.json.encode(floats.tolist())[1:-1] + b",", np.uint8),
            np.frombuffer(_as_instants(times), np.uint8),
        ]
        buffers = np.packbits(done, bitorder="little"), *_fill(draft, ends, *written)
        texts = pa.Array.from_buffers(
            pa.large_string(), len(done), list(map(pa.py_buffer, buffers))
        )
        with suppress(pa.ArrowInvalid):  # Some string is not UTF-8.
            texts.validate(full=True)
            return texts.view(pa.large_binary())
        return pa.nulls(len(payloads), pa.large_binary())


def _as_instants(microseconds: Ints) -> bytes:
    listed = msgspec.json.encode(microseconds.view("datetime64[us]").tolist())
    return (listed[1:-1] + b",").replace(b'",', b'Z",')


@njit(cache=True)  # type: ignore[untyped-decorator]
def _draft(
    program: Ints, words: Bytes, data: Bytes, edges: Ints
) -> tuple[Bytes, Ints, Mask, NDArray[np.float64], Ints]:
    """The texts with holes, where each ends, which are done, and the values for the holes."""
    rows, room = len(edges) - 1, _GROWTH * len(data)
    out, ends, done = (
        np.empty(room, np.uint8),
        np.zeros(rows + 1, np.int64),
        np.zeros(rows, np.bool_),
    )
    floats, times = np.empty(len(data) // 4), np.empty(len(data), np.int64)
    items_left, scratch = np.zeros(len(program), np.int64), np.zeros(8, np.uint8)
    single, double = scratch.view(np.float32), scratch.view(np.float64)
    size = float_count = time_count = 0
    for row in range(rows):
        before, position, end, step = (size, float_count, time_count), edges[row], edges[row + 1], 0
        while step < len(program):
            op, number, first, last = program[step]
            if op == Op.GIVE_UP or size + last - first + _LONGEST_NUMBER > room:
                break
            size, value, start = _copy(words, first, last, out, size), 0, position
            if op == Op.FLOAT:
                position += number
            elif op not in (Op.WRITE, Op.JUMP) and not (op == Op.ITEM and items_left[step]):
                value, position = varint(data, position)
            if position > min(end, start + _LONGEST_VARINT):
                break

            if op == Op.FLOAT:
                _copy(data, start, position, scratch, 0)
                floats[float_count] = single[0] if number == single.itemsize else double[0]
                out[size], size, float_count = _FLOAT_HOLE, size + 1, float_count + 1
            elif op in (Op.STRING, Op.UUID):
                if not 0 <= value <= min(end - position, (room - size) // 2 - 1):
                    break
                if op == Op.UUID and not _is_plain_uuid(data[position : position + value]):
                    break
                size, position = (
                    _string(data, position, position + value, out, size),
                    position + value,
                )
                if size < 0:
                    break
            elif op == Op.LONG:
                size = _digits(value, out, size)
            elif op == Op.TIME:
                if not 0 <= value <= _LAST_TIME // number:
                    break
                times[time_count] = value * number
                out[size], size, time_count = _TIME_HOLE, size + 1, time_count + 1
            elif op == Op.BOOLEAN:
                if data[start] > 1:
                    break
                word = _TRUE if data[start] else _FALSE
                size = _copy(word, 0, len(word), out, size)
            elif op == Op.BRANCH:
                if not 0 <= value < number:
                    break
                step += value
            elif op == Op.ITEM:
                # A count below 0 comes with a size in bytes, which few writers give.
                if not 0 <= value <= room:
                    break
                items_left[step] += value
                if items_left[step]:
                    items_left[step] -= 1
                else:
                    size, step = size - (out[size - 1] == _COMMA), step + number - 1
            step += number if op == Op.JUMP else 1
        done[row] = step == len(program) and position == end
        if not done[row]:
            (size, float_count, time_count), items_left[:] = before, 0
        ends[row + 1] = size
    return out, ends, done, floats[:float_count], times[:time_count]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _fill(draft: Bytes, ends: Ints, floats: Bytes, times: Bytes) -> tuple[Ints, Bytes]:
    """`floats` and `times` have a comma after each value."""
    out, edges = np.empty(ends[-1] + len(floats) + len(times), np.uint8), np.zeros_like(ends)
    size = next_float = next_time = 0
    for row in range(1, len(ends)):
        for byte in draft[ends[row - 1] : ends[row]]:
            if byte > _TIME_HOLE:
                out[size], size = byte, size + 1
            elif byte == _FLOAT_HOLE:
                next_float, size = _copy_value(floats, next_float, out, size)
            else:
                next_time, size = _copy_value(times, next_time, out, size)
        edges[row] = size
    return edges, out


@njit(inline="always")  # type: ignore[untyped-decorator]
def _copy_value(values: Bytes, start: int, out: Bytes, size: int) -> tuple[int, int]:
    while values[start] != _COMMA:
        out[size], size, start = values[start], size + 1, start + 1
    return start + 1, size


@njit(inline="always")  # type: ignore[untyped-decorator]
def _copy(source: Bytes, start: int, end: int, out: Bytes, size: int) -> int:
    for place in range(end - start):
        out[size + place] = source[start + place]
    return size + end - start


@njit(inline="always")  # type: ignore[untyped-decorator]
def _string(data: Bytes, start: int, end: int, out: Bytes, size: int) -> int:
    """Returns the new size, or -1 if the string has a control character."""
    out[size], size = _QUOTE, size + 1
    for place in range(start, end):
        if data[place] < _SPACE:
            return -1
        if data[place] in (_QUOTE, _BACKSLASH):
            out[size], size = _BACKSLASH, size + 1
        out[size], size = data[place], size + 1
    out[size] = _QUOTE
    return size + 1


@njit(inline="always")  # type: ignore[untyped-decorator]
def _digits(value: int, out: Bytes, size: int) -> int:
    if value < 0:
        out[size], size = _MINUS, size + 1
    left, ten, count = np.uint64(abs(value)), np.uint64(10), 1
    shorter = left // ten
    while shorter:
        shorter, count = shorter // ten, count + 1
    for place in range(count - 1, -1, -1):
        out[size + place], left = _ZERO + left % ten, left // ten
    return size + count


@njit(cache=True)  # type: ignore[untyped-decorator]
def _is_plain_uuid(text: Bytes) -> bool:
    """fastavro would spell any other this way, or refuse it."""
    for place, byte in enumerate(text):
        if not (byte == _MINUS if place in _UUID_HYPHENS else byte in _HEX):
            return False
    return len(text) == _UUID_LENGTH
