"""Embeddings, however they are written, as sketches of one small size."""

from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.limits import MAX_EMBEDDING_LENGTH
from baserate.events.values.cells import Mask, as_text, is_present, mask, whole
from baserate.events.values.numbers import read_numbers

# Two directions' cosine then errs by 0.09 at most, and a row takes 262 bytes whatever its length.
SKETCH_LENGTH = 128
SKETCH = np.dtype([("length", "<u2"), ("norm", "<f4"), ("direction", "<f2", SKETCH_LENGTH)])

_BRACKETS = " \t\r\n[]{}()"
# Sketches are stored, so this may never change.
_SEED = 128


def read_embeddings(column: pa.Array) -> tuple[pa.Array, Mask]:
    """A `SKETCH` for each list of numbers, and which values are something else, so are missing."""
    lists = _as_lists(column)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    sketches = np.zeros(len(column), SKETCH)
    for length in np.unique(lengths[(lengths > 0) & (lengths <= MAX_EMBEDDING_LENGTH)]).tolist():
        alike = lengths == length
        values = (lists if alike.all() else lists.filter(alike)).flatten()
        if not pa.types.is_floating(values.type):
            values = pa.array(read_numbers(values, ".", booleans=False)[0])
        sketches[alike] = _sketched(values.to_numpy(zero_copy_only=False).reshape(-1, length))
    sound = (sketches["length"] > 0) & np.isfinite(sketches["norm"])
    buffers = [pa.array(sound).buffers()[1], pa.py_buffer(sketches.view(np.uint8))]
    packed = pa.Array.from_buffers(pa.binary(SKETCH.itemsize), len(sound), buffers)
    return packed, (lengths > 0) & ~sound


def sketches_of(column: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.void], Mask]:
    """The `SKETCH`es of the rows that have one, and which rows those are."""
    packed = whole(column.drop_null())
    data = packed.buffers()[1] or b""
    sketches = np.frombuffer(data, SKETCH, len(packed), packed.offset * SKETCH.itemsize)
    return sketches, is_present(whole(column))


def _as_lists(column: pa.Array) -> pa.Array:
    """Text may be JSON, or as numpy or PostgreSQL print an array."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.storage
    if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return column
    inside = pc.ascii_trim(as_text(column), _BRACKETS)
    inside = pc.if_else(mask(pc.greater(pc.binary_length(inside), 0)), inside, None)
    words = pc.ascii_split_whitespace(pc.replace_substring(inside, ",", " "))
    with suppress(pa.ArrowInvalid):  # One bad word leaves them all to the slower reader.
        return words.cast(pa.list_(pa.float32()))
    return words


@np.errstate(all="ignore")
def _sketched(vectors: NDArray[np.floating]) -> NDArray[np.void]:
    """A count sketch (Charikar, Chen and Farach-Colton). A short vector is kept as it is.

    Unlike a product of matrices, it rounds a row the same way in a batch of any size.
    """
    count, length = vectors.shape
    vectors = vectors.astype(np.float32, copy=False)
    if length > SKETCH_LENGTH:
        vectors = vectors * _signs(length)
    folded = np.zeros((count, SKETCH_LENGTH), np.float32)
    for first in range(0, length, SKETCH_LENGTH):
        part = vectors[:, first : first + SKETCH_LENGTH]
        folded[:, : part.shape[1]] += part
    sketches = np.zeros(count, SKETCH)
    sketches["length"], sketches["norm"] = length, np.sqrt(np.square(vectors).sum(axis=1))
    size = np.sqrt(np.square(folded).sum(axis=1, keepdims=True))
    sketches["direction"] = folded / np.where(size > 0, size, 1)
    return sketches


@cache
def _signs(length: int) -> NDArray[np.float32]:
    # A bit generator's stream, unlike a `Generator`'s, is the same in every version of numpy.
    bits = np.random.PCG64(_SEED).random_raw(length) & np.uint64(1)
    return np.where(bits, 1, -1).astype(np.float32)
