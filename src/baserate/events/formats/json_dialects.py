"""JSON as programs really write it."""

import json
import math
from typing import Any

import msgspec


def decode_leniently(text: bytes) -> Any:
    """Numbers that no float can hold become text, which makes them bad values and no more."""
    return json.loads(
        text.decode("utf-8-sig", "surrogateescape"),
        parse_constant=lambda word: None if word == "NaN" else word,
        parse_float=lambda digits: float(digits) if math.isfinite(float(digits)) else digits,
        parse_int=lambda digits: int(digits) if len(digits) < len(str(2**63)) else digits,
    )


def decode_embedded(text: str) -> Any:
    """A request or a response that a model server has logged as text: JSON, or a row of numbers.

    >>> decode_embedded('{"score": NaN}'), decode_embedded("0.9,0.1")
    ({'score': None}, [0.9, 0.1])
    """
    if not text.lstrip().startswith(("{", "[")):
        text = f"[{text}]"
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return decode_leniently(text.encode())
