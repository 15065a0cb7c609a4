"""Columns with few distinct values. Each distinct value is looked at once."""

import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.events.limits import MAX_TEXT_LENGTH
from baserate.events.values.cells import UNUSABLE, Mask, as_text
from baserate.text import category


def distinct(column: pa.Array) -> tuple[list[str | None], NDArray[np.int32]]:
    """The distinct values as text, with None for null; and each row's place among them."""
    try:
        encoded = column.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        encoded = as_text(column).dictionary_encode(null_encoding="encode")
    return as_text(encoded.dictionary).to_pylist(), encoded.indices.to_numpy()


def read_words(column: pa.Array, tidy: Callable[[str], str | None]) -> tuple[pa.Array, Mask]:
    """A `TEXT` column, with null for each value that is missing or bad; and which are bad."""
    written, codes = distinct(column)
    bad = [one is not None and (len(one) > MAX_TEXT_LENGTH or one in UNUSABLE) for one in written]
    tidied = [
        None if one is None or is_bad else tidy(one) or None
        for one, is_bad in zip(written, bad, strict=True)
    ]
    return text_column(tidied, codes), np.array(bad, bool).take(codes)


def text_column(values: list[str | None], codes: NDArray[np.integer]) -> pa.Array:
    """`values[codes]` as a `TEXT` column, whose dictionary has no null and no repeats."""
    places = {value: at for at, value in enumerate(filter(None, dict.fromkeys(values)))}
    indices, missing = codes.astype(np.int32, copy=False), None
    if len(places) < len(values):
        indices = np.array([places.get(one or "", -1) for one in values], np.int32).take(codes)
        missing = indices < 0
    dictionary = pa.array(list(places), pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=missing), dictionary, safe=False)


def word(value: str) -> str:
    """What a value is compared by, to a name in the configuration."""
    return unicodedata.normalize("NFKC", category(value)).casefold()


def spelt_as(names: Iterable[str]) -> Callable[[str], str]:
    """Gives a value the spelling that it has among `names`, if it is one of them."""
    exact = set(names)
    by_word = {word(name): name for name in sorted(exact)}
    return lambda value: value if value in exact else by_word.get(word(value), category(value))
