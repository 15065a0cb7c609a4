"""JSON texts joined into lines, for msgspec to decode in one call."""

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Ints
from baserate.events.limits import MAX_RECORD_BYTES

_OPEN, _CLOSE, _NEWLINE, _SPACE = b"{}\n "


def braced_lines(texts: pa.Array) -> memoryview | None:
    """None unless each is in braces, and within the limit. No JSON value can then span two texts,
    as none has a bare line break between `}` and `{`. So as many values as texts means one each."""
    plain = texts if texts.type == pa.large_binary() else texts.cast(pa.large_binary())
    _, offsets, data = plain.buffers()
    edges = np.frombuffer(offsets, np.int64, len(plain) + 1, plain.offset * 8).copy()
    lines = np.empty(edges[-1] - edges[0] + len(plain), np.uint8)
    characters = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
    return lines.data if _join(characters, edges, lines) else None


@njit(cache=True)  # type: ignore[untyped-decorator]
def _join(data: NDArray[np.uint8], edges: Ints, lines: NDArray[np.uint8]) -> bool:
    for row in range(len(edges) - 1):
        text = data[edges[row] : edges[row + 1]]
        last = len(text) - 1
        while last > 0 and text[last] <= _SPACE:
            last -= 1
        if not 0 < last < len(text) <= MAX_RECORD_BYTES or text[0] != _OPEN or text[last] != _CLOSE:
            return False
        line = lines[edges[row] - edges[0] + row :]
        for byte in range(len(text)):
            line[byte] = text[byte]
        line[len(text)] = _NEWLINE
    return True
