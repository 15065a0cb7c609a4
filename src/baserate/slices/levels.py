"""Each field's values as at most 64 levels, so that a condition is a set of bits."""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Self

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from baserate.config import Model
from baserate.counts.features import numbers
from baserate.counts.names import MISSING, texts
from baserate.events.rows import TEXT
from baserate.slices.conditions import Condition, Slice, columns_of

LEVELS = 64
# A missing number; or the rarer categories, which no condition can name.
LAST_LEVEL = LEVELS - 1
# Even steps, and finer ones in the tails, where one condition alone can make a pocket.
_TAIL = np.array([0.0025, 0.005, 0.01, 0.015, 0.03])
_QUANTILES = np.sort([*_TAIL, *np.arange(1, 50) / 50, *(1 - _TAIL)])
# So many values place a cut to within a step.
_VALUES_FOR_CUTS = 2_000
# Rounding moves a cut past this share of the rows at most.
_ROUNDED_BY = 0.005

# By field's index: the levels that it allows, as bits.
Choice = dict[int, int]


@dataclass(frozen=True)
class Levels:
    table: pa.Table
    columns: list[str]
    codes: NDArray[np.uint8]  # By field and row.
    # By field: the name of each level, or None for a number.
    categories: list[list[str] | None]

    @classmethod
    def of(cls, table: pa.Table, model: Model, only: Collection[str] = ()) -> Self:
        columns = columns_of(model)
        wanted = [one for name, one in columns.items() if name in (only or columns)]
        kinds = dict(zip(table.column_names, table.schema.types, strict=True))
        named = [column for column in wanted if kinds.get(column) == TEXT]
        numeric = [column for column in wanted if kinds.get(column, TEXT) != TEXT]
        codes = np.empty((len(named) + len(numeric), len(table)), np.uint8)
        names = [_named(table, column, own) for column, own in zip(named, codes, strict=False)]
        if numeric and len(table):
            values = np.stack([table[column].to_numpy() for column in numeric])
            _place(values, _cuts(values), codes[len(named) :])
        return cls(table, named + numeric, codes, [*names, *[None] * len(numeric)])

    def slice(self, choice: Choice) -> Slice:
        return Slice(tuple(self._condition(field, choice[field]) for field in sorted(choice)))

    def _condition(self, field: int, bits: int) -> Condition:
        column, chosen = self.columns[field], [one for one in range(LEVELS) if bits >> one & 1]
        if (names := self.categories[field]) is not None:
            named = sorted(names[level] for level in chosen)
            return Condition(column, tuple(None if one == MISSING else one for one in named))
        if chosen == [LAST_LEVEL]:
            return Condition(column, (None,))
        values, codes = numbers(self.table, column), self.codes[field]
        below, above = (
            values[codes < chosen[0]],
            values[(codes > chosen[-1]) & (codes < LAST_LEVEL)],
        )
        inside = values[(codes >= chosen[0]) & (codes <= chosen[-1])]
        low = -roundest(-inside.min(), -below.max()) + 0.0 if len(below) else None
        high = roundest(inside.max(), above.min()) if len(above) else None
        return Condition(column, low=low, high=high)


def roundest(least: float, limit: float) -> float:
    """The number with the fewest digits from `least` up to, but short of, `limit`.

    >>> roundest(78.31, 81.2), roundest(-0.312, -0.29), roundest(3, 4)
    (80.0, -0.3, 3.0)
    """
    least, limit = (float(str(np.float32(end))) for end in (least, limit))
    digits = -floor(log10(max(abs(least), abs(limit)))) - 1
    while (found := round(ceil(least * 10.0**digits - 1e-6) / 10.0**digits, digits)) >= limit:
        digits += 1
    return found + 0.0


def _cuts(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """By field. Each is a round number just above its quantile, so that a slice reads well."""
    some = np.sort(values[:, :: values.shape[1] // _VALUES_FOR_CUTS + 1])  # NaN comes last.
    last = np.maximum(np.count_nonzero(~np.isnan(some), axis=1, keepdims=True) - 1, 0)
    places = (_QUANTILES * last).astype(np.intp)
    further = np.minimum(places + 1 + (_ROUNDED_BY * last).astype(np.intp), last)
    at, beyond = (np.take_along_axis(some, one, axis=1) for one in (places, further))
    room = beyond.astype(np.float64) - at
    step = 10 ** np.floor(np.log10(np.where(room > 0, room, 1)))
    rounded = np.where(room > 0, (np.floor(at / step) + 1) * step, at)
    cuts = np.full((len(values), LEVELS), np.inf, np.float32)
    cuts[:, : len(_QUANTILES)] = np.sort(np.maximum(rounded, np.nextafter(at, np.inf)))
    return cuts


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _place(
    values: NDArray[np.float32], cuts: NDArray[np.float32], codes: NDArray[np.uint8]
) -> None:
    for field in range(len(values)):
        for row in range(values.shape[1]):
            value, level = values[field, row], 0
            for half in (32, 16, 8, 4, 2, 1):  # A binary search without branches.
                level += half if cuts[field, level + half - 1] <= value else 0
            codes[field, row] = LAST_LEVEL if np.isnan(value) else level


def _named(table: pa.Table, column: str, codes: NDArray[np.uint8]) -> list[str]:
    written, index = texts(table, [column])
    counts = np.bincount(index).tolist()
    # By name in a tie: the order in which they were met depends on batching.
    order = sorted(range(len(written)), key=lambda one: (-counts[one], written[one]))
    codes[:] = np.minimum(np.argsort(order), LAST_LEVEL)[index]
    return [written[one][0] for one in order[:LAST_LEVEL]]
