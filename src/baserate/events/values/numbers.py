"""Numbers, as programs and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.values.cells import Mask, as_text, connect_decimal, mask
from baserate.events.values.words import distinct

_NO_NUMBER = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"])
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Currency signs, and the marks between thousands that can mean nothing else.
_DECORATION = r"^[\s\pZ]+|[\s\pZ]+$|[\s\pZ]*\p{Sc}[\s\pZ]*|[\s\pZ]*%$"
_SPACED_THOUSANDS = r"^[+-]?\d{1,3}([\pZ'\x{2019}]\d{3})+([.,]\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_BASE64 = r"^([\w+/]{4})*([\w+/]{2}==|[\w+/]{3}=)$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def read_numbers(
    column: pa.Array, decimal: str | None, booleans: bool = True
) -> tuple[NDArray[np.float64], Mask]:
    """The numbers, with NaN for each that is missing or bad; and which of them are bad.

    `decimal` settles only what could be read either way: 1,234 and 1.234.
    """
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or (booleans and kind == pa.bool_()):
        numbers, bad = _floats(column), np.zeros(len(column), bool)
    else:
        numbers, bad = _parse(as_text(column), decimal, booleans)
    infinite = np.isinf(numbers)
    return (
        (np.where(infinite, np.nan, numbers), bad | infinite) if infinite.any() else (numbers, bad)
    )


def why_no_number(unread: pa.Array) -> str:
    if mask(_matches(as_text(unread), _BASE64)).any():
        return "not a number; if it is a decimal from Debezium, list it in `base64_decimals`"
    return "not a finite number"


def from_base64(column: pa.Array, scale: int) -> pa.Array:
    """Kafka Connect's decimals as text. Their scale is in a schema that may not have come along."""
    if not pa.types.is_string(column.type):
        return column
    written, codes = distinct(column)
    return pa.array([one and connect_decimal(one, scale) for one in written], pa.string()).take(
        codes
    )


def decimal_mark(texts: pa.Array) -> str | None:
    """The decimal mark that most of these numbers plainly have, if any has one."""
    telling = texts.filter(pc.invert(_matches(texts, _EITHER)))
    points, commas = (
        mask(_matches(telling, rf"\d{mark}\d+([eE][+-]?\d+)?\D*$")).sum() for mark in (r"\.", ",")
    )
    return "," if commas > points else "." if points else None


def _floats(column: pa.Array) -> NDArray[np.float64]:
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def _parse(
    texts: pa.Array, decimal: str | None, booleans: bool
) -> tuple[NDArray[np.float64], Mask]:
    bad = np.zeros(len(texts), bool)
    pointed = texts
    if decimal == ",":  # A point may part thousands here, so those that have one need care.
        pointed = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    try:
        return _floats(pointed), bad
    except pa.ArrowInvalid:
        numbers = _plain(pointed).copy()
    rest = np.flatnonzero(np.isnan(numbers) & mask(texts.is_valid()))
    written = pc.utf8_lower(pc.utf8_trim_whitespace(texts.take(rest)))
    # A column that plainly has its own mark keeps it, whatever the rest of the file does.
    numbers[rest] = _dressed(written, decimal and (decimal_mark(texts) or decimal))
    for number, truth in enumerate(("false", "true") if booleans else ()):
        numbers[rest[mask(pc.equal(written, truth))]] = number
    bad[rest] = np.isnan(numbers[rest]) & ~mask(pc.is_in(written, _NO_NUMBER))
    return numbers, bad


def _plain(texts: pa.Array) -> NDArray[np.float64]:
    return _floats(pc.if_else(_matches(texts, _PLAIN), texts, None))


def _dressed(written: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    texts = pc.replace_substring_regex(written, _DECORATION, "")
    for pattern, plain in (("\u2212", "-"), (r"^\((.*)\)$|^(.*)-$", r"-\1\2")):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    either = mask(_matches(texts, _EITHER))
    undecided = either & mask(pc.match_substring(texts, ",")) & (decimal is None)
    for pattern, marks, ambiguous_too in (
        (_SPACED_THOUSANDS, r"[\pZ'\x{2019}]", False),
        (_COMMA_THOUSANDS, ",", decimal == "."),
        (_POINT_THOUSANDS, r"\.", decimal == ","),
    ):
        grouped = mask(_matches(texts, pattern)) & (~either | ambiguous_too)
        if grouped.any():
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, marks, ""), texts)
    texts = pc.replace_substring(texts, ",", ".")
    # As an exponent, so that 7.3% is exactly the number that 0.073 is.
    texts = pc.if_else(
        pc.ends_with(written, "%"), pc.binary_join_element_wise(texts, "e-2", ""), texts
    )
    return np.where(undecided, np.nan, _plain(texts))


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)
