"""Users' text, as it is compared."""

import re
import unicodedata
from functools import lru_cache

PADDING = " \t\r\n\0"  # What fixed-width exports leave around a value.

_WHOLE_NUMBER = re.compile(r"-?\d+\.0")


@lru_cache(maxsize=1 << 16)
def category(value: str) -> str:
    """One spelling for what is one value in JSON, in Parquet and in a spreadsheet.

    >>> [category(value) for value in (" eu ", "TRUE", "3.0")]
    ['eu', 'true', '3']
    """
    value = unicodedata.normalize("NFC", value.strip().strip(PADDING))
    if value.lower() in ("true", "false"):
        return value.lower()
    return value.removesuffix(".0") if _WHOLE_NUMBER.fullmatch(value) else value
