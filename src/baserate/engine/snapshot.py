"""An evaluator's state as bytes: MessagePack, with arrays and Arrow tables as extension types."""

import io
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from baserate.engine.migration import STEPS
from baserate.errors import BaserateError
from baserate.events.batches import decode_table, encode_table

FORMAT = 2
_ARRAY, _TABLE = 1, 2
_State = TypeVar("_State")


def dump(state: object) -> bytes:
    packed = msgspec.msgpack.encode(state, enc_hook=_encode)
    return bytes([FORMAT]) + bytes(pa.compress(packed, "lz4"))


def load(data: bytes, kind: type[_State]) -> _State:
    if data[0] > FORMAT:
        raise BaserateError("the stored counts were written by a later version of baserate")
    packed = pa.input_stream(memoryview(data)[1:], "lz4").read()
    stored = msgspec.msgpack.decode(packed, ext_hook=_decode)
    for version in range(data[0], FORMAT):
        STEPS[version](stored)
    return msgspec.convert(stored, kind, dec_hook=lambda _, one: one)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pa.Table):
        return msgspec.msgpack.Ext(_TABLE, encode_table(value))
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY, file.getbuffer())


def _decode(code: int, data: memoryview) -> Any:
    if code == _TABLE:
        return decode_table(bytes(data))
    return np.load(io.BytesIO(data), allow_pickle=False)
