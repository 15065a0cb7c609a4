"""Decoded JSON values into one array, a block of them at a time."""

import struct
from functools import cache
from typing import Any

import pyarrow as pa

from baserate.events.fields import Kind
from baserate.events.values.cells import alike, from_python


class ColumnBuilder:
    """`missed` is how many records came before any had the field."""

    def __init__(self, kind: Kind, missed: int) -> None:
        self._kind = kind
        self._arrays = [pa.nulls(missed)] if missed else []
        self._floats = bytearray()

    def extend(self, values: list[Any]) -> None:
        if self._kind == "number":
            try:  # Twice as quick as Arrow, but only if none is missing.
                self._floats += _floats_format(len(values)).pack(*values)
                return
            except struct.error:
                self._end_floats()
        self._arrays.append(from_python(values, self._kind))

    def finish(self) -> pa.Array:
        self._end_floats()
        return self._arrays[0] if len(self._arrays) == 1 else pa.concat_arrays(alike(self._arrays))

    def _end_floats(self) -> None:
        if count := len(self._floats) // pa.float64().byte_width:
            buffers = [None, pa.py_buffer(self._floats)]
            self._arrays.append(pa.Array.from_buffers(pa.float64(), count, buffers))
            self._floats = bytearray()


@cache
def _floats_format(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")
