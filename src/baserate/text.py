"""Users' text, as it is compared."""

import re
import unicodedata
from functools import lru_cache

PADDING = " \t\r\n\0"  # What fixed-width exports leave around a value.

# What looks like a space, and what cannot be seen at all.
_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
_DIRECTIONS = [0x61C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_AS_SEEN = _SPACES | dict.fromkeys([0xAD, 0x200B, 0x2060, 0xFEFF, *_DIRECTIONS], "")
_WHOLE_NUMBER = re.compile(r"-?\d+\.0")


@lru_cache(maxsize=1 << 16)
def category(value: str) -> str:
    """One spelling for what is one value in JSON, in Parquet and in a spreadsheet.

    >>> [category(value) for value in (" eu ", "TRUE", "3.0")]
    ['eu', 'true', '3']
    """
    value = unicodedata.normalize("NFC", value.translate(_AS_SEEN).strip().strip(PADDING))
    if value.lower() in ("true", "false"):
        return value.lower()
    return value.removesuffix(".0") if _WHOLE_NUMBER.fullmatch(value) else value
