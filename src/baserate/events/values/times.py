"""Times, however they are written, as microseconds since the epoch."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.config.inputs import Format
from baserate.config.time import DAY, SECOND, parse_instant
from baserate.errors import BaserateError
from baserate.events.values.cells import Mask, as_text, mask
from baserate.events.values.numbers import read_numbers

Times = NDArray[np.int64]

NO_TIME = -1
END_OF_TIME = parse_instant("2200-01-01")
# From here to the end of time, a number's size tells its unit. Smaller numbers, such as 20260302
# or a spreadsheet's day count, are something else.
_EARLIEST_EPOCH = parse_instant("1990-01-01")
_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_DAY_OF_1970 = {"days": 0, "spreadsheet": 25_569}

_ZONED, _LOCAL = pa.timestamp("us", "UTC"), pa.timestamp("us")
# Arrow refuses text that is finer than the type.
_FINE_ZONED, _FINE_LOCAL = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
# What Arrow's quick cast is sure to take. 29 February goes the slow way, which knows leap years.
_YEAR = r"(19|2[01])\d\d"
_DAY = r"-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_CLOCK = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"
_OFFSET = r"(Z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"
_HAS_OFFSET = r"\d(:\d\d|T\d{4,6})(\.\d+)? ?([AP]M )?(Z|[+-]\d\d?(:?\d\d)?)$"
_MONTH = r"\pL{3,9}\.?"
# Forms that can be read in one way only, each with a pattern that picks it out.
_UNAMBIGUOUS = {
    "ISO8601": r"^(\d{4}[-/.]\d\d?[-/.]\d\d?($|[T ])|\d{8}T)",
    "mixed": rf"^(\pL+,? )?(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}\b",
}
_RESPELLINGS = {
    r"(Z|[+-]\d\d:\d\d)\[[^]]+\]$": r"\1",  # Java adds the zone's name to its offset.
    r" ?(UTC|GMT)$": "Z",
    r"(:\d\d),(\d)": r"\1.\2",
    r"^(\d\d?)\.(\d\d?)\.(\d{4})(,?( )|$)": r"\3-\2-\1\5",  # With points, the day is always first.
}
_NAMED_ZONE = r"\d ?([AP]M )?([B-OQ-Z]\pL+|[AP][^M]\pL*|[AP]M\pL+)$"


def read_times(column: pa.Array, settings: Format) -> Times:
    """`NO_TIME` for each that is missing, unreadable, or not from 1970 to 2199."""
    kind = column.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = _from_timestamps(column, settings.time_zone)
    elif is_number and not settings.time_format:
        times = _from_epochs(column, settings)
    else:
        times = _from_texts(as_text(column), settings)
    return np.where((times >= 0) & (times < END_OF_TIME), times, NO_TIME)


def _from_timestamps(column: pa.Array, zone: str) -> Times:
    zoned = getattr(column.type, "tz", None) is not None
    moments = column.cast(_ZONED if zoned else _LOCAL, safe=False)
    if not zoned and zone != "UTC":
        moments = pc.assume_timezone(moments, zone, ambiguous="earliest", nonexistent="latest")
    return np.asarray(moments.view(pa.int64()).fill_null(NO_TIME).to_numpy())


def _from_epochs(column: pa.Array, settings: Format) -> Times:
    numbers, _ = read_numbers(column, settings.decimal)
    if settings.time_unit in _DAY_OF_1970:
        return _from_days(numbers - _DAY_OF_1970[settings.time_unit], settings.time_zone)
    times = np.full(len(numbers), NO_TIME)
    earliest = 0 if settings.time_unit else _EARLIEST_EPOCH
    for unit in [settings.time_unit] if settings.time_unit else _MICROSECONDS_IN:
        scale = _MICROSECONDS_IN[unit]
        fits = (numbers >= earliest / scale) & (numbers < END_OF_TIME / scale)
        times[fits] = np.rint(numbers[fits] * scale)
    return times


def _from_days(days: NDArray[np.float64], zone: str) -> Times:
    """These are local dates. A fraction of a day is rarely exact, so it is taken to the second."""
    fits = (days >= 0) & (days < END_OF_TIME / DAY)
    seconds = np.rint(np.where(fits, days, 0) * (DAY / SECOND)).astype(np.int64)
    return _from_timestamps(pa.array(seconds * SECOND, _LOCAL, mask=~fits), zone)


def _from_texts(texts: pa.Array, settings: Format) -> Times:
    times = np.full(len(texts), NO_TIME)
    if settings.time_format:
        times = _with_pandas(pc.utf8_trim_whitespace(texts), settings.time_format, settings)
    else:
        for kind in (_FINE_ZONED, _FINE_LOCAL):
            try:
                texts[:1].cast(kind)  # A cast that fails is slow, so one value goes first.
                return _from_timestamps(texts.cast(kind), settings.time_zone)
            except pa.ArrowInvalid:
                pass
    present = mask(texts.is_valid())
    for read in (_strict_iso, _numeric, _tidied):
        rest = np.flatnonzero((times == NO_TIME) & present)
        if len(rest):
            times[rest] = read(texts.take(rest), settings)
    return times


def _only(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)


def _strict_iso(texts: pa.Array, settings: Format) -> Times:
    zoned = _only(texts, f"^{_YEAR}{_DAY}{_CLOCK}{_OFFSET}$").cast(_FINE_ZONED)
    local = _only(texts, f"^{_YEAR}{_DAY}({_CLOCK})?$").cast(_FINE_LOCAL)
    return np.maximum(*(_from_timestamps(one, settings.time_zone) for one in (zoned, local)))


def _numeric(texts: pa.Array, settings: Format) -> Times:
    # A number with an exponent has been rounded by a spreadsheet, perhaps by hours.
    return _from_epochs(_only(texts, r"^\s*\d+([.,]\d+)?\s*$"), settings)


def _tidied(texts: pa.Array, settings: Format) -> Times:
    texts = pc.ascii_upper(pc.utf8_trim_whitespace(texts))
    for pattern, plain in _RESPELLINGS.items():
        if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
            texts = pc.replace_substring_regex(texts, pattern, plain)
    times = _strict_iso(texts, settings)
    # "GMT+2" and "CST" each mean different things to different programs.
    unclear = mask(pc.match_substring_regex(texts, f"UTC|GMT|{_NAMED_ZONE}"))
    for form, pattern in _UNAMBIGUOUS.items():
        fits = mask(pc.match_substring_regex(texts, pattern))
        rest = np.flatnonzero((times == NO_TIME) & fits & ~unclear)
        if len(rest):
            times[rest] = _with_pandas(texts.take(rest), form, settings)
    return times


def _with_pandas(texts: pa.Array, form: str, settings: Format) -> Times:
    import pandas as pd

    def parse(wanted: Mask) -> pa.Array:
        written = _only(pc.if_else(wanted, texts, None), r"\d")  # pandas would read "now".
        try:
            moments = pd.to_datetime(written.to_pandas(), format=form, utc=True, errors="coerce")
        except ValueError as error:
            raise BaserateError(f"`time_format: {form}` cannot be used: {error}") from None
        return pa.array(moments).cast(_ZONED, safe=False)

    # Apart, or pandas 2 would give a time without an offset that of the one before it.
    zoned = mask(pc.match_substring_regex(texts, _HAS_OFFSET)) | ("%z" in form.lower())
    as_local = _from_timestamps(parse(~zoned).view(_LOCAL), settings.time_zone)
    return np.where(zoned, _from_timestamps(parse(zoned), "UTC"), as_local)
