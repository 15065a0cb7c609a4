"""Features as channels: bounded numbers whose sums show a move in level, spread, nulls or mix."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, Mask
from baserate.counts.names import MISSING, Names, texts
from baserate.events.rows import FEATURE

MAX_CATEGORIES = 256
# The commonest categories get a channel each, and the rest share one.
_CATEGORY_CHANNELS = 6
# The inverse hyperbolic sine is linear near the centre and logarithmic beyond. This limit is
# 10,000 scales out, so that one wild value cannot move a mean.
_VALUE_LIMIT = 10
_LEVELS_PER_UNIT = 24
LEVELS = 512
MISSING_LEVEL = LEVELS - 1
# Values on this grid add exactly, so sums do not depend on the order of adding.
_GRID = np.float32(4096)
# The interquartile range of a normal distribution, in standard deviations.
_QUARTILE_SPAN = 1.349
# With quartiles this many times apart, a positive feature varies by factors, as an amount does.
_SKEWED_RATIO = 2

Aspect = Literal["value", "square", "category", "missing", "unseen"]


@dataclass(frozen=True)
class Channel:
    feature: str
    aspect: Aspect
    category: str | None = None


@dataclass
class Feature:
    """A feature's scale, or its main categories, fixed for good from the earliest decisions."""

    name: str
    centre: float = 0.0
    scale: float = 1.0
    categories: Names | None = None
    main_categories: list[str] = field(default_factory=list)

    @classmethod
    def numeric(cls, name: str, sample: pa.Table) -> Self:
        values = numbers(sample, FEATURE + name).astype(np.float64)
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(name)
        lower, centre, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
        if values.min() >= 0 and upper > _SKEWED_RATIO * lower > 0:
            return cls(name, 0.0, lower / _SKEWED_RATIO)
        others = np.abs(values[values != centre] - centre)
        spread = (upper - lower) / _QUARTILE_SPAN or (np.median(others) if len(others) else 0)
        return cls(name, centre, 2 * float(spread) or abs(centre) / 100 or 0.01)

    @classmethod
    def categorical(cls, name: str, sample: pa.Table) -> Self:
        values, index = texts(sample, [FEATURE + name])
        ranked = sorted(zip((-np.bincount(index)).tolist(), values, strict=True))
        main = [value for _, (value,) in ranked if value != MISSING][:_CATEGORY_CHANNELS]
        categories = Names(MAX_CATEGORIES)
        for value in (MISSING, *main):
            categories.code(value)
        return cls(name, categories=categories, main_categories=main)

    @property
    def channels(self) -> list[Channel]:
        missing = Channel(self.name, "missing")
        if self.categories is None:
            return [Channel(self.name, "value"), Channel(self.name, "square"), missing]
        shares = [Channel(self.name, "category", one) for one in (*self.main_categories, None)]
        return [*shares, missing]

    def shares(self, table: pa.Table) -> tuple[list[Mask], Ints]:
        """A categorical feature's channels, and each row's histogram level."""
        assert self.categories is not None
        code = self.categories.encode(table, FEATURE + self.name)
        missing = code == self.categories.codes[MISSING]
        main = [code == self.categories.codes[one] for one in self.main_categories]
        rest = ~np.logical_or.reduce([missing, *main])
        return [*main, rest, missing], np.where(missing, MISSING_LEVEL, code)

    def scaled(self, table: pa.Table, out: NDArray[np.float32]) -> None:
        """A numeric feature's values on its own scale, with NaN for missing."""
        np.subtract(numbers(table, FEATURE + self.name), np.float32(self.centre), out=out)
        out /= np.float32(self.scale)
        # The inverse hyperbolic sine. numpy's own takes seven times as long without AVX-512.
        np.copysign(np.log(np.abs(out) + np.sqrt(out * out + 1)), out, out=out)

    def original(self, value: Floats | float) -> Floats:
        """A channel value in the feature's own unit."""
        return np.asarray(self.centre + self.scale * np.sinh(value))

    def level_edge(self, level: Ints) -> Floats:
        """A numeric level's lower edge, in the feature's own unit."""
        return self.original((level - LEVELS // 2 - 0.5) / _LEVELS_PER_UNIT)


def encode_features(
    features: list[Feature], table: pa.Table
) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
    """For each row a count of 1 and then every channel; and for each feature, the rows' levels."""
    starts = np.cumsum([1, *(len(feature.channels) for feature in features)])
    channels = np.empty((len(table), starts[-1]), np.float32)
    levels = np.empty((len(features), len(table)), np.int16)
    numeric = np.flatnonzero([feature.categories is None for feature in features])
    scaled = np.empty((len(numeric), len(table)), np.float32)
    with np.errstate(over="ignore"):
        for index, values in zip(numeric.tolist(), scaled, strict=True):
            features[index].scaled(table, values)
    _fill_numeric(scaled, numeric, starts, channels, levels)
    for index, feature in enumerate(features):
        if feature.categories is not None:
            shares, levels[index] = feature.shares(table)
            channels[:, starts[index] : starts[index + 1]] = np.array(shares).T
    return channels, levels


@njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fill_numeric(
    scaled: NDArray[np.float32],
    features: Ints,
    starts: Ints,
    channels: NDArray[np.float32],
    levels: NDArray[np.int16],
) -> None:
    limit, per_unit = np.float32(_VALUE_LIMIT), np.float32(_LEVELS_PER_UNIT)
    for index, feature in enumerate(features):
        for row in range(len(channels)):
            value = np.rint(min(max(scaled[index, row], -limit), limit) * _GRID) / _GRID
            missing = np.isnan(scaled[index, row])
            level = np.int32(np.rint(value * per_unit)) + LEVELS // 2
            levels[feature, row] = MISSING_LEVEL if missing else level
            scaled[index, row] = np.float32(0) if missing else value
    for row in range(len(channels)):
        channels[row, 0] = 1
        for index in range(len(features)):
            feature, value = np.uint64(features[index]), scaled[index, row]
            first = np.uint32(starts[feature])
            channels[row, first] = value
            channels[row, first + 1] = np.rint(value * value * _GRID) / _GRID
            channels[row, first + 2] = levels[feature, row] == MISSING_LEVEL


def level_values() -> Floats:
    """The channel value of each level but the one for missing."""
    return (np.arange(MISSING_LEVEL) - LEVELS // 2) / _LEVELS_PER_UNIT


def numbers(table: pa.Table, column: str) -> NDArray[np.float32]:
    """A float column, with NaN where it is null or left out."""
    if column not in table.column_names:
        return np.full(len(table), np.nan, np.float32)
    values: NDArray[np.float32] = table[column].to_numpy()
    return values
