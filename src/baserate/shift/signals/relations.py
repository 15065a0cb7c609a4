"""How strongly pairs of fields go together.

A pair's strength is the mean of its cells' log ratios to independence (pointwise mutual
information), less what that mean would be if the rows were paired at random. So it falls in
proportion to the share of rows in which one of the two belongs to another decision.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray
from scipy.sparse.csgraph import minimum_spanning_tree

from baserate.arrays import Floats, Ints, Mask, grid_total, ratio
from baserate.counts.features import numbers
from baserate.counts.names import texts
from baserate.shift.signals.lessons import Lessons
from baserate.shift.stats.daily import DailyNull, Sums

SCORE = "score"

_QUANTILES, _NAMED_VALUES = np.arange(1, 8) / 8, 31
# Each field is paired with the score and with this many others, which so many rows choose.
_PARTNERS, _CHOOSING_ROWS = 3, 5_000
# As strong as correlations of 0.15 and 0.6. Below the first, a loss is of no consequence. No pair
# counts for more than the second, or twins that break together would hide their other losses.
_LEAST_STRENGTH, _MOST_STRENGTH = 0.02, 0.5
# A pair is left out if its strength swings from day to day by this share of itself.
_VOLATILE = 0.3
# Rows that are added to each cell, so that an empty one has a finite log ratio.
_SMOOTHING = 2
# A field's own distribution holds while no more than this share of it has moved, beyond noise.
_HOLDS_WITHIN = 0.15

Codes = NDArray[np.uint8]


@dataclass(frozen=True)
class Field:
    """A column's values as a few levels. The last is a missing number, or any rarer category."""

    column: str
    cuts: list[float] | None = None
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: str, rows: pa.Table) -> Self:
        if not pa.types.is_floating(rows[column].type):
            written, index = texts(rows, [column])
            # By name in a tie: the order in which they were met depends on batching.
            ranked = sorted(zip((-np.bincount(index)).tolist(), written, strict=True))
            return cls(column, values=tuple(value for _, (value,) in ranked[:_NAMED_VALUES]))
        values = numbers(rows, column)
        values = np.sort(values[~np.isnan(values)])
        cuts = values[(_QUANTILES * len(values)).astype(int)] if len(values) else values
        # A value that fills a level, such as zero, has it to itself.
        below = np.nextafter(cuts[1:][cuts[1:] == cuts[:-1]], -np.inf)
        return cls(column, np.union1d(cuts, below).tolist())

    @property
    def name(self) -> str:
        return self.column.partition(":")[2] or "the score"

    @property
    def levels(self) -> int:
        return len(self.values) + 1 if self.cuts is None else len(self.cuts) + 2

    def codes(self, rows: pa.Table) -> Ints:
        # Listing a wide table's names for each field would cost more than all the rest.
        rows = rows.select(rows.schema.get_all_field_indices(self.column))
        last = self.levels - 1
        if self.cuts is None:
            written, index = texts(rows, [self.column])
            known = {value: level for level, value in enumerate(self.values)}
            return np.array([known.get(value, last) for (value,) in written], np.int64)[index]
        values = numbers(rows, self.column)
        return np.where(np.isnan(values), last, np.searchsorted(self.cuts, values))


@dataclass(frozen=True)
class Pairs:
    """The score is the last field."""

    fields: list[Field]
    margins: Floats  # By field and level.
    ends: Ints  # Each pair's two fields, in order.
    log_ratios: NDArray[np.float32]  # By pair, and the level of each end.

    @classmethod
    def choose(cls, columns: list[str], rows: pa.Table) -> Self:
        """It has yet to be taught."""
        logged = set(rows.column_names)
        fields = [Field.of(one, rows.select([one])) for one in (*columns, SCORE) if one in logged]
        codes, levels = _codes(fields, rows), np.array([one.levels for one in fields])
        width, choosing = int(levels.max()), np.ascontiguousarray(codes[:, :_CHOOSING_ROWS])
        margins = _margins(codes, np.full(len(rows), 1 / len(rows)), width)
        ends = _strongest(_contingencies(choosing, levels))
        return cls(fields, margins, ends, np.zeros((len(ends), width, width), np.float32))

    def taught_on(self, rows: pa.Table) -> Self:
        codes, width = _codes(self.fields, rows), self.margins.shape[1]
        tables = [_log_ratios(codes[one], codes[other], width) for one, other in self.ends]
        return replace(self, log_ratios=np.array(tables, np.float32).reshape(-1, width, width))

    def only(self, kept: Mask) -> Self:
        return replace(self, ends=self.ends[kept], log_ratios=self.log_ratios[kept])

    @property
    def touches(self) -> Mask:
        """By pair and field."""
        touches = np.zeros((len(self.ends), len(self.fields)), bool)
        np.put_along_axis(touches, self.ends, True, axis=1)
        return touches

    def values(self, rows: pa.Table) -> NDArray[np.float32]:
        """By pair and row."""
        return self._values(_codes(self.fields, rows))

    def sums(self, rows: pa.Table) -> Sums:
        """Twice: as the rows are, and reweighted to the reference's scores. That undoes a change
        of prior, which alters every relation that runs through the outcome."""
        codes, weights = _codes(self.fields, rows), rows["weight"].to_numpy()
        width, values = self.margins.shape[1], self._values(codes)
        seen = _margins(codes[-1:], weights, width)[0]
        reweighted = weights * ratio(self.margins[-1], seen, 0)[codes[-1]]
        reweighted *= ratio(weights.sum(), reweighted.sum(), 0)
        both = [
            np.append(values @ one, _margins(codes, one, width)) for one in (weights, reweighted)
        ]
        return Sums.of(weights, np.array(both))

    def strengths(self, sums: Sums) -> Floats:
        """By window and pair: the greater of the two, as a real break shows in both."""
        margins = self._margins_in(sums).reshape(-1, *self.margins.shape).astype(np.float32)
        first, second = (margins[:, end].swapaxes(0, 1) for end in self.ends.T)
        at_random = ((first @ self.log_ratios) * second).sum(axis=2).T
        observed = sums.means[..., : len(self.ends)]
        return np.asarray((observed - at_random.reshape(observed.shape)).max(axis=1))

    def holding(self, sums: Sums) -> Mask:
        """By window and field: whether its own distribution is still the reference's."""
        moved = np.abs(self._margins_in(sums)[:, 0] - self.margins).sum(axis=2) / 2
        noise = np.outer(sums.rows**-0.5, np.sqrt(self.margins).sum(axis=1) / 2)
        # Where one level holds nearly all, the few other rows carry the whole of a relation.
        return np.asarray(moved <= _HOLDS_WITHIN * (1 - self.margins.max(axis=1)) + noise)

    def _margins_in(self, sums: Sums) -> Floats:
        return sums.means[..., len(self.ends) :].reshape(-1, 2, *self.margins.shape)

    def _values(self, codes: Codes) -> NDArray[np.float32]:
        first, second = self.ends.T
        pairs = np.arange(len(self.ends))[:, None]
        return np.asarray(self.log_ratios[pairs, codes[first], codes[second]])


@dataclass(frozen=True)
class Relations:
    """The pairs that are strong and steady. A field's signal is the sum of its pairs'."""

    pairs: Pairs
    usual: Floats  # By pair.
    null: DailyNull

    @classmethod
    def learn(cls, columns: list[str], lessons: Lessons) -> Self:
        """Each fold is measured with the other's log ratios (cross-fitting). A strength is linear
        in them, so that of their mean is then known without bias."""
        pairs, folds = Pairs.choose(columns, lessons.rows), lessons.folds
        crossed = [pairs.taught_on(fold) for fold in reversed(folds)]
        pairs = replace(pairs, log_ratios=np.mean([one.log_ratios for one in crossed], axis=0))
        measures = [pairs, pairs] if lessons.from_file else crossed
        sums = [
            Sums.stacked([one.sums(day) for day in lessons.days[fold::2]])
            for fold, one in enumerate(measures)
        ]
        usual = _pooled(measures, sums)
        # A relation that holds only between days, as the weather's do, is absent from each of them.
        daily = np.concatenate(list(map(Pairs.strengths, measures, sums))) - usual
        if lessons.from_file:
            usual = _pooled(crossed, list(map(Pairs.sums, crossed, folds)))
        days, values = Sums.stacked(sums), pairs.values(lessons.rows[:_CHOOSING_ROWS])
        swing = np.sqrt(DailyNull.fit(daily, days, values.var(axis=1)).excess_variance)
        noise = values.std(axis=1) / np.sqrt(days.rows.mean())
        kept = (usual >= _LEAST_STRENGTH) & (swing < _VOLATILE * usual + noise)
        pairs = pairs.only(kept)
        touches = pairs.touches.astype(np.float32)
        variance = (touches.T @ values[kept]).var(axis=1)
        return cls(pairs, usual[kept], DailyNull.fit(daily[:, kept] @ touches, days, variance))


def _pooled(measures: list[Pairs], sums: list[Sums]) -> Floats:
    """Each pair's strength in both folds."""
    wholes = [one.from_each_on()[:1] for one in sums]
    return np.asarray(np.concatenate(list(map(Pairs.strengths, measures, wholes))).mean(axis=0))


def _codes(fields: list[Field], rows: pa.Table) -> Codes:
    return np.array([one.codes(rows) for one in fields], np.uint8)


def _margins(codes: Codes, weights: Floats, width: int) -> Floats:
    return np.array([np.bincount(own, weights, width) for own in codes])


def _strongest(strengths: Floats) -> Ints:
    """Each field's best partners, and the score. A spanning tree (Chow and Liu) also ties each
    group of fields that are closer to one another than to the rest, as one table's are."""
    among = strengths[:-1, :-1]
    chosen = np.ones(strengths.shape, bool)
    chosen[:-1, :-1] = minimum_spanning_tree(-among.clip(0)).toarray() < 0
    best = np.argsort(-among, axis=1, kind="stable")[:, :_PARTNERS]
    np.put_along_axis(chosen[:-1], best, True, axis=1)
    return np.argwhere(np.triu((chosen | chosen.T) & (strengths >= _LEAST_STRENGTH), 1))


def _log_ratios(first: Codes, second: Codes, width: int) -> Floats:
    """With the means of rows and columns taken out, so that a moved margin adds no variance."""
    counts = grid_total((first, second), np.ones(len(first)), (width, width))
    of_first, of_second = counts.sum(axis=1) / len(first), counts.sum(axis=0) / len(first)
    expected = np.outer(of_first, of_second) * len(first)
    table = np.log((counts + _SMOOTHING) / (expected + _SMOOTHING))
    table -= (table @ of_second)[:, None]
    table -= of_first @ table
    strength = (table * counts).sum() / len(first)
    return np.asarray(table * _MOST_STRENGTH / max(strength, _MOST_STRENGTH))


@njit(cache=True)  # type: ignore[untyped-decorator]
def _contingencies(codes: Codes, levels: Ints) -> Floats:
    """Pearson's mean square contingency of each pair of fields, less what chance gives."""
    fields, rows = codes.shape
    found = np.zeros((fields, fields))
    for first in range(fields):
        for second in range(first):
            counts = np.zeros((levels[first], levels[second]), np.int32)
            for row in range(rows):
                counts[codes[first, row], codes[second, row]] += 1
            of_first, of_second = np.zeros(levels[first]), np.zeros(levels[second])
            for (one, other), count in np.ndenumerate(counts):
                of_first[one] += count
                of_second[other] += count
            square = (
                -1 - (np.count_nonzero(of_first) - 1) * (np.count_nonzero(of_second) - 1) / rows
            )
            for (one, other), count in np.ndenumerate(counts):
                if count:
                    square += count**2 / (of_first[one] * of_second[other])
            found[first, second] = found[second, first] = square
    return found
