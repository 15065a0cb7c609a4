"""The first records of a file, as named columns whose meaning is not yet known."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config.inputs import Format
from baserate.errors import BaserateError
from baserate.events.fields import Field
from baserate.events.files import read_raw
from baserate.events.formats.chunks import JsonChunk
from baserate.events.formats.json_columns import JsonColumns
from baserate.events.formats.json_dialects import decode_leniently
from baserate.events.values.cells import NOT_A_VALUE, as_text
from baserate.events.values.numbers import decimal_mark, read_numbers
from baserate.events.values.times import NO_TIME, Times, read_times
from baserate.text import category

SAMPLE_RECORDS = 20_000
NEARLY_ALL = 0.9
_RECORDS_SEARCHED_FOR_KEYS = 2_000
_MAX_COLUMNS = 2_000
_MAX_DEPTH = 8
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DATES = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
    "%Y%m%d",
)


@dataclass(eq=False)
class Column:
    path: str
    texts: pa.Array
    decimal: str | None

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @cached_property
    def words(self) -> set[str]:
        """Those of its name: `txnCreated_at` has txn, created and at."""
        return set(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", self.name).lower()))

    @cached_property
    def values(self) -> list[str]:
        return [category(text or "") for text in self.texts.to_pylist()]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.values))

    @cached_property
    def numbers(self) -> NDArray[np.float64] | None:
        """None unless nearly every value is a number."""
        numbers, bad = read_numbers(self.texts, self.decimal, booleans=False)
        good = np.count_nonzero(~np.isnan(numbers))
        return numbers if good and good >= NEARLY_ALL * (good + bad.sum()) else None

    @cached_property
    def readings(self) -> dict[str | None, Times]:
        """Its times under each `time_format` that fits it best; under None, if it needs none."""
        first = next(iter(self.counts), "")
        forms: list[str | None] = [None] if re.search(r"\d{4}", first) else []
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d|\d{8}$", first):
            forms += [date + clock for date in _DATES for clock in _CLOCKS]
        found = {}
        for form in forms:
            settings = Format(time_format=form)
            if (read_times(self.texts.drop_null()[:20], settings) != NO_TIME).any():
                times = read_times(self.texts, settings)
                found[form] = times[times != NO_TIME]
        most = max([NEARLY_ALL * self.counts.total(), *map(len, found.values())])
        fitting = {form: times for form, times in found.items() if len(times) >= most}
        return {None: fitting[None]} if None in fitting else fitting


@dataclass
class Sample:
    source: str
    size: int
    columns: list[Column]


def read_sample(path: str, encoding: str) -> Sample:
    chunk = next((one for _, one in read_raw([path], [], encoding) if len(one.positions)), None)
    if chunk is None:
        raise BaserateError(f"{path} has no records")
    if not isinstance(chunk, JsonChunk):
        chunk.table = chunk.table[:SAMPLE_RECORDS]
    texts = chunk.as_json()[:SAMPLE_RECORDS]
    paths: dict[str, None] = {}
    for text in texts[:: len(texts) // _RECORDS_SEARCHED_FOR_KEYS + 1]:
        with suppress(ValueError, RecursionError):
            paths |= dict.fromkeys(_paths(decode_leniently(text), ()))
    parents = {path.rpartition(".")[0] for path in paths}
    fields = [Field(path, "label", (path,)) for path in paths if path not in parents][:_MAX_COLUMNS]
    found = JsonColumns(fields).read(pa.array(texts, pa.large_binary()))[0]
    written = {field.name: as_text(found[field.name]) for field in fields if field.name in found}
    if not written:
        raise BaserateError(f"{path} has no readable record; each line must be one JSON object")
    decimal = decimal_mark(pa.concat_arrays([column[:100] for column in written.values()]))
    columns = [Column(name, column, decimal) for name, column in written.items()]
    usable = [one for one in columns if one.counts and NOT_A_VALUE not in one.counts]
    return Sample(path, len(texts), usable)


def _paths(value: object, above: tuple[str, ...]) -> Iterator[str]:
    if not isinstance(value, dict):
        if above and all(step and step.isprintable() for step in above):
            yield ".".join(above)
    elif len(above) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _paths(inner, (*above, key))
