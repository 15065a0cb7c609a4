"""Time as the engine holds it: whole microseconds, since the epoch for an instant."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# The validation context for settings that were dumped, whose times are microseconds already.
AS_HELD = "as held"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def parse_duration(text: object) -> int:
    """Read `90s`, `15m`, `6h`, `14d` or `2w`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", str(text).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, as 6h or 14d")
    return round(float(match[1]) * _UNITS[match[2]])


def format_duration(duration: int) -> str:
    """The inverse of `parse_duration`; a single day stays `24h`, as people name that window."""
    for unit in "dhm":
        if duration % _UNITS[unit] == 0 and (unit, duration) != ("d", DAY):
            return f"{duration // _UNITS[unit]}{unit}"
    return f"{duration / SECOND:g}s"


def parse_instant(value: object) -> int:
    """Read a date or an ISO 8601 time; without a zone it is UTC."""
    moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(instant))


def _parsed_by(parse: Callable[[object], int]) -> BeforeValidator:
    def read(value: object, info: ValidationInfo) -> object:
        return value if info.context == AS_HELD else parse(value)

    return BeforeValidator(read)


Duration = Annotated[int, _parsed_by(parse_duration)]
Instant = Annotated[int, _parsed_by(parse_instant)]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one like Europe/Berlin") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
