"""Some records from all over a file or folder, as named columns whose meaning is not yet known."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config.inputs import Format
from baserate.errors import BaserateError
from baserate.events.fields import Field
from baserate.events.files import read_raw
from baserate.events.formats.chunks import Chunk
from baserate.events.formats.json_columns import JsonColumns
from baserate.events.formats.json_dialects import decode_embedded, decode_leniently
from baserate.events.sources import expand
from baserate.events.values.cells import NOT_A_VALUE, as_text
from baserate.events.values.numbers import decimal_mark, from_base64, read_numbers
from baserate.events.values.times import NO_TIME, Times, read_times
from baserate.onboarding.lists import find_lists
from baserate.text import category

SAMPLE_RECORDS = 20_000
_SAMPLE_BYTES = 100 << 20  # Records with long embeddings are fewer.
_MEASURED_RECORDS = 100
_SEARCHED_RECORDS = 1_000_000
_SEARCHED_FILES = 200
LONGEST_ROW = 64  # A longer one is an embedding, whose numbers mean nothing one by one.
NEARLY_ALL = 0.9
_RECORDS_SEARCHED_FOR_KEYS = 2_000
_MAX_COLUMNS = 2_000
_MAX_DEPTH = 8
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# Rows in a list, or a column's cells by their row numbers.
_WHOLE_TABLE = re.compile(rb'\}\s*,\s*\{|\]\s*,\s*\[\s*"|\{\s*"0"\s*:[^{}]*,\s*"2"\s*:')
# DynamoDB, MongoDB and Avro's JSON put a value under the name of its type.
_TYPE_TAG = re.compile(r"(\.(S|N|BOOL|\$\w+|string|int|long|float|double|boolean))+$")
# From 2000 to 2040, the two ways to count days cannot be taken for each other.
DAY_COUNTS = {"days": (10_957, 25_567), "spreadsheet": (36_526, 51_136)}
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
# As Go, web servers, `date`, Oracle, SAS and Db2 write a time.
_OTHER_TIMES = (
    "%Y-%m-%d %H:%M:%S %z UTC",
    "%Y-%m-%d %H:%M:%S.%f %z UTC",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a %b %d %H:%M:%S UTC %Y",
    "%d-%b-%y %I.%M.%S.%f %p",
    "%d%b%Y:%H:%M:%S",
    "%Y-%m-%d-%H.%M.%S.%f",
)


@dataclass(eq=False)
class Column:
    path: str
    texts: pa.Array
    decimal: str | None
    base64_scale: int | None = None
    type_tag: str = ""  # The end of its path, which is no part of its name.

    @classmethod
    def named(cls, path: str) -> Self:
        """With no values."""
        return cls(path, pa.array([], pa.string()), None)

    @property
    def name(self) -> str:
        return self.path.removesuffix(self.type_tag).rpartition(".")[2]

    @cached_property
    def words(self) -> set[str]:
        """Those of its name: `txnCreated_at` has txn, created and at."""
        name = re.sub(
            r"(\.\d+)+$", "", self.path.removesuffix(self.type_tag)
        )  # A list's, for its items.
        name = name.rpartition(".")[2]
        return set(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))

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
        """Its times under each `time_format` or `time_unit` that fits best, or under None."""
        first = next(iter(self.counts), "")
        forms: list[str | None] = [None] if re.search(r"\d{4}", first) else []
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d|\d{8}$", first):
            forms += [date + clock for date in _DATES for clock in _CLOCKS]
        forms += _OTHER_TIMES if re.search(r"\d\d[:.]\d\d[:.]\d\d", first) else []
        forms += ["%Y%m%d%H%M%S"] if re.fullmatch(r"20\d{12}", first) else []
        forms += ["%Y-%m"] if re.fullmatch(r"\d{4}-\d\d", first) else []
        if self.numbers is not None:
            low, high = np.nanquantile(self.numbers, [1 - NEARLY_ALL, NEARLY_ALL])
            forms += [
                unit for unit, (start, end) in DAY_COUNTS.items() if start < low <= high < end
            ]
        found = {}
        for form in forms:
            settings = Format.model_validate({setting_of(form): form})
            if (read_times(self.texts.drop_null()[:20], settings) != NO_TIME).any():
                found[form] = read_times(self.texts, settings)
        read = {form: int(np.sum(times != NO_TIME)) for form, times in found.items()}
        most = max([NEARLY_ALL * self.counts.total(), *read.values()])
        fitting = {form: times for form, times in found.items() if read[form] >= most}
        return {None: fitting[None]} if None in fitting else fitting


def setting_of(form: str | None) -> str:
    return "time_unit" if form in DAY_COUNTS else "time_format"


@dataclass
class Sample:
    source: str
    size: int
    columns: list[Column]
    unusable: list[str]  # The paths that are always empty, or hold no plain value.
    lists: dict[str, int]  # The paths that hold lists of numbers, all of this length.


def read_sample(path: str, encoding: str) -> Sample:
    texts = _some_records(path, encoding)
    if not texts:
        raise BaserateError(f"{path} has no records")
    if len(texts) == 1 and _WHOLE_TABLE.search(texts[0]):
        raise BaserateError(
            f"{path} is one JSON object that holds a whole table; write a record on each line, as "
            "`jq -c '.data[]'` or pandas's `to_json(orient='records', lines=True)` does"
        )
    paths: dict[str, None] = {}
    scales: dict[str, int] = {}
    for text in (searched := texts[:: len(texts) // _RECORDS_SEARCHED_FOR_KEYS + 1]):
        with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
            record = decode_leniently(text)
            if record.keys() == {"schema", "payload"}:
                scales |= dict(_decimal_scales(record.pop("schema") or {}, "payload"))
            paths |= dict.fromkeys(_paths(record, ()))
    parents = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "."}
    leaves = [path for path in paths if path not in parents][:_MAX_COLUMNS]
    lists = find_lists([path.removesuffix(".0") for path in leaves], searched)
    fields = [Field(one, "label", (one,)) for one in leaves if lists.get(one, 0) <= LONGEST_ROW]
    found = JsonColumns(fields).read(pa.array(texts, pa.large_binary()))[0]
    written = {field.name: as_text(found[field.name]) for field in fields if field.name in found}
    if not written:
        raise BaserateError(f"{path} has no readable record; each line must be one JSON object")
    written |= {
        name: from_base64(written[name], scales[name]) for name in scales if name in written
    }
    decimal = decimal_mark(pa.concat_arrays([column[:100] for column in written.values()]))
    tags = _type_tags(leaves)
    columns = [
        Column(name, column, decimal, scales.get(name), tags.get(name, ""))
        for name, column in written.items()
    ]
    usable = [one for one in columns if one.counts and NOT_A_VALUE not in one.counts]
    unusable = [one.path for one in columns if one not in usable]
    return Sample(path, len(texts), usable, unusable, lists)


def _some_records(path: str, encoding: str) -> list[bytes]:
    """Half are the first records, which the other input's first will join. Half are drawn from the
    rest, to see other partitions, and an id that comes again next month."""
    random, sources = np.random.default_rng(0), expand([path])
    sources = sources[:: len(sources) // _SEARCHED_FILES + 1]
    texts: list[bytes] = []
    lots, read, size = np.empty(0), 0, 0
    for number, source in enumerate(sources, 1):
        for _, chunk in read_raw([source], [], encoding):
            size = size or _sample_size(chunk)
            drawn = random.random(len(chunk.positions))
            drawn[: max(size // 2 - read, 0)] = 0
            lots, read = np.append(lots, drawn), read + len(drawn)
            kept = np.sort(np.argsort(lots, kind="stable")[:size])
            old, new = kept[kept < len(texts)], kept[kept >= len(texts)] - len(texts)
            texts, lots = [*(texts[row] for row in old), *chunk.take(new).as_json()], lots[kept]
            if read >= _SEARCHED_RECORDS * number / len(sources):
                break
    return texts


def _sample_size(chunk: Chunk) -> int:
    """0 for an empty chunk."""
    some = chunk.take(np.arange(min(len(chunk.positions), _MEASURED_RECORDS))).as_json()
    return min(SAMPLE_RECORDS, _SAMPLE_BYTES * len(some) // max(sum(map(len, some)), 1))


def _paths(value: object, above: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = decode_embedded(value)
    # A list of words or whole numbers is one value: the classes of a label.
    if isinstance(value, list) and any(isinstance(one, float | dict | list) for one in value):
        value = {str(at): one for at, one in enumerate(value)} if len(value) <= LONGEST_ROW else []
    if not isinstance(value, dict) or value.keys() == {"scale", "value"}:
        if above and all(step and step.isprintable() for step in above):
            yield ".".join(above)
    elif len(above) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _paths(inner, (*above, key))


def _type_tags(paths: list[str]) -> dict[str, str]:
    """A tag is its object's only key.

    >>> _type_tags(["ts.long", "place.lat", "place.long"])
    {'ts.long': '.long'}
    """
    keys = Counter(path.rpartition(".")[0] for path in paths)
    alone = (path for path in paths if keys[path.rpartition(".")[0]] == 1)
    return {path: tag[0] for path in alone if (tag := _TYPE_TAG.search(path))}


def _decimal_scales(schema: dict[str, Any], path: str) -> Iterator[tuple[str, int]]:
    """From the schema that Kafka Connect may write beside each record."""
    if schema.get("name") == _CONNECT_DECIMAL:
        yield path, int(schema["parameters"]["scale"])
    for field in schema.get("fields", ()):
        yield from _decimal_scales(field, f"{path}.{field['field']}")
