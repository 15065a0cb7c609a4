"""Small integer codes for texts. Each set is capped, so no input can grow the state unboundedly."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints
from baserate.config import Model
from baserate.events.rows import SEGMENT
from baserate.events.values.cells import whole

ALL = "all"
OTHER = "(other)"
MISSING = "(missing)"
# Each segmentation may always have this many values, so that a runaway one starves no other.
_RESERVED_SEGMENTS = 100

# What a segment's decisions have in common: pairs of a field and its value.
Conditions = tuple[tuple[str, str], ...]


def texts(table: pa.Table, columns: Sequence[str]) -> tuple[list[tuple[str, ...]], Ints]:
    """The distinct combinations of these text columns, commonest first, and each row's index."""
    combinations: list[tuple[str, ...]] = [()] if len(table) else []
    index = np.zeros(len(table), np.int64)
    for name in columns:
        if table.schema.get_field_index(name) < 0:
            combinations = [(*one, MISSING) for one in combinations]
            continue
        column = whole(table[name])
        values = [MISSING, *column.dictionary.to_pylist()]
        codes = column.indices.fill_null(-1) if column.null_count else column.indices
        pairs, index = _commonest_first(index * len(values) + 1 + codes.to_numpy())
        earlier, own = (part.tolist() for part in np.divmod(pairs, len(values)))
        combinations = [
            (*combinations[one], values[other]) for one, other in zip(earlier, own, strict=True)
        ]
    return combinations, index


def _commonest_first(codes: Ints) -> tuple[Ints, Ints]:
    largest = int(codes.max(initial=0))
    distinct = np.arange(min(largest, len(codes)) + 1)
    if largest > len(codes):
        distinct, codes = np.unique(codes, return_inverse=True)
    counts = np.bincount(codes, minlength=len(distinct))
    order = np.argsort(-counts, kind="stable")
    return distinct[order[: np.count_nonzero(counts)]], np.argsort(order).take(codes)


@dataclass
class Names:
    """Code 0 is `(other)`, which takes every name past the limit."""

    limit: int
    names: list[str] = field(default_factory=lambda: [OTHER])
    codes: dict[str, int] = field(default_factory=dict)

    def code(self, name: str) -> int:
        if name not in self.codes and len(self.names) < self.limit:
            self.codes[name] = len(self.names)
            self.names.append(name)
        return self.codes.get(name, 0)

    def encode(self, table: pa.Table, column: str) -> Ints:
        values, index = texts(table, [column])
        return np.array([self.code(value) for (value,) in values], np.int64)[index]


@dataclass
class Segments:
    """Code 0 is `all`. Larger segments tend to be met first, and so to have the lower codes."""

    names: list[str] = field(default_factory=lambda: [ALL])
    codes: dict[str, int] = field(default_factory=lambda: {ALL: 0})
    conditions: list[Conditions] = field(default_factory=lambda: [()])
    # For each segmentation, how many values it has.
    sizes: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def overflowed(self) -> list[str]:
        """The `(other)` segments in use."""
        pairs = zip(self.names, self.conditions, strict=True)
        return [name for name, own in pairs if own and all(value == OTHER for _, value in own)]

    @property
    def always_missing(self) -> list[str]:
        lone = (f"{key}={MISSING}" for key, size in self.sizes.items() if size == 1)
        return [name for name in lone if name in self.codes]

    def is_configured(self, code: int, model: Model) -> bool:
        """Whether decisions are still counted in this segment."""
        return not code or tuple(name for name, _ in self.conditions[code]) in model.segments

    def encode(self, table: pa.Table, model: Model) -> Ints:
        """A row of codes for `all`, and one for each segmentation."""
        rows = [np.zeros(len(table), np.int64)]
        for fields in dict.fromkeys(model.segments):
            values, index = texts(table, [SEGMENT + name for name in fields])
            codes = [self._code(fields, one, model) for one in values]
            rows.append(np.array(codes, np.int64)[index])
        return np.stack(rows)

    def _code(self, fields: tuple[str, ...], values: tuple[str, ...], model: Model) -> int:
        name = _name(fields, values, model)
        if name in self.codes:
            return self.codes[name]
        key = ",".join(fields)
        size = self.sizes.setdefault(key, 0)
        if len(self) > model.max_segments and size >= min(_RESERVED_SEGMENTS, model.max_segments):
            values = (OTHER,) * len(fields)
            name = _name(fields, values, model)
        if name not in self.codes:
            self.codes[name] = len(self)
            self.names.append(name)
            self.conditions.append(tuple(zip(fields, values, strict=True)))
            self.sizes[key] += 1
        return self.codes[name]


def _name(fields: tuple[str, ...], values: tuple[str, ...], model: Model) -> str:
    return ",".join(
        f"{field}={_unambiguous(value, model) if ',' in value else value}"
        for field, value in zip(fields, values, strict=True)
    )


def _unambiguous(value: str, model: Model) -> str:
    """Only a comma that could be read as the start of another field is escaped."""
    for name in model.segment_fields:
        value = value.replace(f",{name}=", f"\\,{name}=")
    return value
