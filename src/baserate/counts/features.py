"""Features as channels: bounded numbers whose sums show a move in level, spread, nulls or mix."""

import zlib
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints
from baserate.config.time import DAY, HOUR
from baserate.counts.heavy_hitters import HeavyHitters
from baserate.counts.names import MISSING, Names, texts
from baserate.events.rows import FEATURE

# Levels below this are named categories; any more values share the levels above, by their hash.
MAX_CATEGORIES = 256
_FIRST_MAIN_LEVEL = 2  # After `(other)` and `(missing)`.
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
# So many values give a scale to within a factor of two, which is all that it needs.
_SCALE_VALUES = 30
# A stand-in lasts this much longer, so that the feature's coming to life is seen on it.
_STAND_IN_HOURS = 24

Aspect = Literal["value", "square", "category", "missing", "unseen", "pool"]


@dataclass(frozen=True)
class Channel:
    feature: str
    aspect: Aspect
    category: str | None = None


@dataclass
class Feature:
    """A feature's scale, or its main categories, from the earliest decisions that show them."""

    name: str
    centre: float = 0.0
    scale: float = 1.0
    categories: Names | None = None
    main_categories: list[str] = field(default_factory=list)
    heavy_hitters: HeavyHitters = field(default_factory=HeavyHitters)
    # While its scale is a stand-in, as it was null or constant: the other values seen since.
    scale_sample: list[float] | None = None
    # Decisions before this hour stay on the stand-in's centre and scale.
    rescaled_at: int = 0
    stand_in: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def numeric(cls, name: str, sample: pa.Table) -> Self:
        values = numbers(sample, FEATURE + name).astype(np.float64)
        values = values[np.isfinite(values)]
        varies = len(values) and np.count_nonzero(values != np.median(values)) >= _SCALE_VALUES
        return cls(name, *_centre_and_scale(values), scale_sample=None if varies else [])

    @classmethod
    def categorical(cls, name: str, sample: pa.Table) -> Self:
        values, index = texts(sample, [FEATURE + name])
        ranked = sorted(zip((-np.bincount(index)).tolist(), values, strict=True))
        commonest = [value for _, (value,) in ranked if value != MISSING]
        categories = Names(MAX_CATEGORIES)
        # Half of the codes are left for values that come later.
        for value in (MISSING, *commonest[: MAX_CATEGORIES // 2]):
            categories.code(value)
        return cls(name, categories=categories, main_categories=commonest[:_CATEGORY_CHANNELS])

    @property
    def channels(self) -> list[Channel]:
        missing = Channel(self.name, "missing")
        if self.categories is None:
            return [Channel(self.name, "value"), Channel(self.name, "square"), missing]
        shares = [Channel(self.name, "category", one) for one in (*self.main_categories, None)]
        return [*shares, missing]

    @property
    def first_minor_level(self) -> int:
        """Categories from this level on have no channel of their own."""
        return _FIRST_MAIN_LEVEL + len(self.main_categories)

    def at(self, hour: int) -> "Feature":
        """As it applies to that hour's decisions."""
        return Feature(self.name, *self.stand_in) if hour < self.rescaled_at else self

    def names_of_levels(self, counts: Floats, hours: range) -> dict[int, str]:
        """Every named category; and the heavy hitters of these hours, wherever one accounts for
        most of its level's `counts`."""
        assert self.categories is not None
        names = dict(enumerate(self.categories.names[_FIRST_MAIN_LEVEL:], _FIRST_MAIN_LEVEL))
        seen = self.heavy_hitters.between(range(hours.start // 24, -(-hours.stop // 24)))
        for value, count in seen.most_common():
            if 2 * count > counts[level := hashed_level(value)]:
                names.setdefault(level, value)
        return names

    def look_for_scale(self, decisions: pa.Table, counted_before: int) -> None:
        """Once enough values have differed, replace a stand-in from an hour not yet counted."""
        if (sample := self.scale_sample) is None:
            return
        values, times = numbers(decisions, FEATURE + self.name), decisions["ts"].to_numpy()
        rows = np.flatnonzero(np.isfinite(values) & (values != np.float32(self.centre)))
        rows = rows[np.argsort(times[rows], kind="stable")]
        # One other value, as a flag has, needs no better scale and gives none.
        sample += [] if sample else values[rows[:1]].tolist()
        rows = rows[values[rows] != np.array(sample[:1], np.float32)][: _SCALE_VALUES - len(sample)]
        sample += values[rows].tolist()
        if len(sample) == _SCALE_VALUES:
            self.stand_in, self.scale_sample = (self.centre, self.scale), None
            self.centre, self.scale = _centre_and_scale(np.array(sample))
            self.rescaled_at = max(int(times[rows[-1]]) // HOUR + _STAND_IN_HOURS, counted_before)

    def shares(self, table: pa.Table) -> tuple[NDArray[np.float32], Ints]:
        """A categorical feature's channels, and each row's histogram level."""
        assert self.categories is not None
        distinct, index = texts(table, [FEATURE + self.name])
        values = [value for (value,) in distinct]
        level = np.array([self.categories.code(one) or hashed_level(one) for one in values], int)
        if (hashed := level >= MAX_CATEGORIES).any() and table.schema.get_field_index("label") < 0:
            rows = np.flatnonzero(hashed[index] & (table["sign"].to_numpy() > 0))
            self.heavy_hitters.add(values, index[rows], table["ts"].to_numpy()[rows] // DAY)
        missing, width = level == self.categories.codes[MISSING], len(self.main_categories) + 2
        column = np.minimum(level, self.first_minor_level) - _FIRST_MAIN_LEVEL
        shares = np.eye(width, dtype=np.float32)[np.where(missing, -1, column)]
        return shares.take(index, axis=0), np.where(missing, MISSING_LEVEL, level).take(index)

    def scaled(self, table: pa.Table, out: NDArray[np.float32]) -> None:
        """A numeric feature's values on its own scale, with NaN for missing."""
        centre, scale = own = np.array([self.centre, self.scale], np.float32)
        if self.rescaled_at:
            early = table["ts"].to_numpy() < self.rescaled_at * HOUR
            centre, scale = np.where(
                early, np.array(self.stand_in, np.float32)[:, None], own[:, None]
            )
        np.subtract(numbers(table, FEATURE + self.name), centre, out=out)
        out /= scale
        # The inverse hyperbolic sine. numpy's own takes seven times as long without AVX-512.
        np.copysign(np.log(np.abs(out) + np.sqrt(out * out + 1)), out, out=out)

    def original(self, value: Floats | float) -> Floats:
        """A channel value in the feature's own unit."""
        return np.asarray(self.centre + self.scale * np.sinh(value))

    def level_edge(self, level: Ints) -> Floats:
        """A numeric level's lower edge, in the feature's own unit."""
        return self.original((level - LEVELS // 2 - 0.5) / _LEVELS_PER_UNIT)


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    if not len(values):
        return 0.0, 1.0
    lower, centre, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    if values.min() >= 0 and upper > _SKEWED_RATIO * lower > 0:
        return 0.0, lower / _SKEWED_RATIO
    others = np.abs(values[values != centre] - centre)
    spread = (upper - lower) / _QUARTILE_SPAN or (np.median(others) if len(others) else 0)
    return centre, 2 * float(spread) or abs(centre) / 100 or 0.01


def hashed_level(value: str) -> int:
    return MAX_CATEGORIES + zlib.crc32(value.encode()) % (MISSING_LEVEL - MAX_CATEGORIES)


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
            channels[:, starts[index] : starts[index + 1]] = shares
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
    if (index := table.schema.get_field_index(column)) < 0:
        return np.full(len(table), np.nan, np.float32)
    values: NDArray[np.float32] = table.column(index).to_numpy()
    return values
