"""A slice: conditions on features and segment fields, as a test of rows, as words and as SQL."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Mask
from baserate.config import Model
from baserate.counts.features import numbers
from baserate.counts.names import MISSING, Conditions, texts
from baserate.events.rows import FEATURE, SEGMENT


@dataclass(frozen=True)
class Condition:
    """Either some `values`, of which None is a missing one, or a range that holds both its ends."""

    column: str
    values: tuple[str | None, ...] = ()
    low: float | None = None
    high: float | None = None

    @property
    def field(self) -> str:
        return self.column.partition(":")[2]

    def holds(self, table: pa.Table) -> Mask:
        if not self.values:
            values = numbers(table, self.column)
            low, high = (-np.inf if self.low is None else self.low), self.high
            return (values >= np.float32(low)) & (
                values <= np.float32(np.inf if high is None else high)
            )
        if self.column in table.column_names and pa.types.is_floating(table[self.column].type):
            return np.isnan(numbers(table, self.column))
        written, index = texts(table, [self.column])
        wanted = {MISSING if value is None else value for value in self.values}
        return np.array([value in wanted for (value,) in written], bool)[index]

    def as_json(self) -> dict[str, Any]:
        parts = {"in": list(self.values) or None, "from": self.low, "to": self.high}
        return {"field": self.field} | {name: one for name, one in parts.items() if one is not None}

    @property
    def words(self) -> str:
        if self.values:
            named = ["missing" if value is None else value for value in self.values]
            return f"{self.field} is {_listed(named, 'or')}"
        low, high = (f"{end or 0:,.10g}" for end in (self.low, self.high))
        if self.low is None or self.high is None:
            return f"{self.field} is {f'at most {high}' if self.low is None else f'at least {low}'}"
        return f"{self.field} is {low if low == high else f'from {low} to {high}'}"

    @property
    def sql(self) -> str:
        name = _quoted(self.field, '"')
        if not self.values:
            ends = {">=": self.low, "<=": self.high}.items()
            return " AND ".join(
                f"{name} {sign} {end:.10g}" for sign, end in ends if end is not None
            )
        named = ", ".join(_quoted(value, "'") for value in self.values if value is not None)
        tests = [f"{name} IN ({named})"] * bool(named) + [f"{name} IS NULL"] * (None in self.values)
        return tests[0] if len(tests) == 1 else f"({' OR '.join(tests)})"


@dataclass(frozen=True)
class Slice:
    """
    >>> web = Condition("feature:device", ("web", "kid's tablet"))
    >>> one = Slice((web, Condition("feature:amount", low=80)))
    >>> print(one.words)
    device is web or kid's tablet and amount is at least 80
    >>> print(one.sql)
    "device" IN ('web', 'kid''s tablet') AND "amount" >= 80
    """

    conditions: tuple[Condition, ...]

    @classmethod
    def of_segment(cls, conditions: Conditions) -> Self:
        return cls(tuple(Condition(SEGMENT + name, (value,)) for name, value in conditions))

    @classmethod
    def from_json(cls, where: list[dict[str, Any]], model: Model) -> Self:
        columns = columns_of(model)
        return cls(
            tuple(
                Condition(
                    columns.get(one["field"], ""),
                    tuple(one.get("in", ())),
                    one.get("from"),
                    one.get("to"),
                )
                for one in where
            )
        )

    @property
    def fields(self) -> list[str]:
        return [one.field for one in self.conditions]

    def holds(self, table: pa.Table) -> Mask:
        inside = np.ones(len(table), bool)
        for condition in self.conditions:
            inside &= condition.holds(table)
        return inside

    def as_json(self) -> list[dict[str, Any]]:
        return [one.as_json() for one in self.conditions]

    @property
    def words(self) -> str:
        return _listed([one.words for one in self.conditions], "and")

    @property
    def sql(self) -> str:
        return " AND ".join(one.sql for one in self.conditions)


def columns_of(model: Model) -> dict[str, str]:
    """By the name of each field that a condition can be about."""
    columns = {name: SEGMENT + name for name in model.segment_fields}
    return columns | {name: FEATURE + name for name in model.counted_features}


def _listed(parts: list[str], joiner: str) -> str:
    return f" {joiner} ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
