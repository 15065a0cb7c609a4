"""Columns as they were written, of whatever type, and their plain text."""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.fields import Kind

Mask = NDArray[np.bool_]

# Stand in for values that no field can use, so that they fail as any other bad value does.
NOT_A_VALUE = "<an object or a list>"
NOT_UTF8 = "<bytes that are not UTF-8>"
UNUSABLE = (NOT_A_VALUE, NOT_UTF8)
NOT_UTF8_TEXT = (
    "the text is not UTF-8; save it as UTF-8, or set the input's `encoding` "
    "(Windows programs write cp1252 or utf-16)"
)

_EXACT_BELOW = 2**53  # Past this, a float has lost some of a whole number's digits.
_TEXT_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)
_EXPECTED_TYPES = {"text": pa.string(), "number": pa.float64(), "embedding": pa.list_(pa.float32())}
_NONE = type(None)
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def mask(condition: pa.Array) -> Mask:
    """A null counts as false."""
    filled = condition.fill_null(False) if condition.null_count else condition
    return np.asarray(filled.to_numpy(zero_copy_only=False))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow's own way copies even a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_present(column: pa.Array) -> Mask:
    return mask(column.is_valid()) if column.null_count else np.ones(len(column), bool)


def from_python(values: Sequence[Any], kind: Kind) -> pa.Array:
    """Decoded JSON values as one array: of their own type if they share one, else as text."""
    try:
        if kind in _EXPECTED_TYPES:
            return pa.array(values, _EXPECTED_TYPES[kind])
    except (pa.ArrowException, OverflowError):
        pass
    types = set(map(type, values)) - {_NONE}
    shared = float if types == {int, float} else types.pop() if len(types) == 1 else None
    try:
        if shared in _ARROW_TYPES:
            return pa.array(values, _ARROW_TYPES[shared])
    except (pa.ArrowException, OverflowError):
        pass
    written = [one if one is None or type(one) is str else _write(one, kind) for one in values]
    return pa.array(written, pa.string())


def _write(value: object, kind: Kind) -> str:
    if isinstance(value, float):
        if abs(value) >= _EXACT_BELOW:
            return f"{value:.17e}"
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        return connect_decimal(value["value"], value["scale"])
    may_be_list = kind in ("label", "embedding")
    if may_be_list and isinstance(value, list) and all(type(v) in _ARROW_TYPES for v in value):
        return msgspec.json.encode(value).decode()
    return NOT_A_VALUE


def connect_decimal(digits: Any, scale: Any) -> str:
    """Kafka Connect, and so Debezium, writes a decimal as its digits in two's complement.

    >>> connect_decimal("BNI=", 2)
    '1234e-2'
    """
    try:
        data = digits if isinstance(digits, bytes) else base64.b64decode(digits, validate=True)
        return f"{int.from_bytes(data, signed=True)}e{-scale}" if data else NOT_A_VALUE
    except (ValueError, TypeError):
        return NOT_A_VALUE


def plain(column: pa.Array) -> pa.Array:
    """Each of Arrow's ways to hold text as valid plain strings; any other column as it is."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if isinstance(column.type, pa.JsonType):
        return plain(column.storage)
    if column.type in _TEXT_TYPES:  # Parquet's reader does not check that strings are UTF-8.
        return as_text(column.cast(pa.binary()))
    return column


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings. A whole number has no fraction, whatever its type."""
    kind = column.type
    if pa.types.is_string(kind):
        return column
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary).take(column.indices)
    if pa.types.is_floating(kind):
        return _floats_as_text(column)
    if pa.types.is_nested(kind):
        return from_python(column.to_pylist(), "label").cast(pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return pa.array([one and str(one) for one in column.to_pylist()], pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([_decode(one) for one in column.to_pylist()], pa.string())


def _floats_as_text(column: pa.Array) -> pa.Array:
    numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    exact = (numbers == np.trunc(numbers)) & (np.abs(numbers) < _EXACT_BELOW)
    integers = pa.array(np.where(exact, numbers, 0).astype(np.int64), mask=~exact)
    if (exact | np.isnan(numbers)).all():
        return integers.cast(pa.string())
    texts = pc.if_else(np.isnan(numbers), None, column.cast(pa.string()))
    return pc.coalesce(integers.cast(pa.string()), texts)


def _decode(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return NOT_UTF8


def alike(columns: list[pa.Array]) -> list[pa.Array]:
    """The same columns with one type, which is text if they differ."""
    types = {column.type for column in columns if column.null_count < len(column)}
    if len(types) > 1:
        return [as_text(column) for column in columns]
    shared = types.pop() if types else columns[0].type
    return [one if one.type == shared else pa.nulls(len(one), shared) for one in columns]


def first_present(columns: list[pa.Array]) -> pa.Array:
    if len(columns) == 1 or not columns[0].null_count:
        return columns[0]
    return pc.coalesce(*alike(columns))
