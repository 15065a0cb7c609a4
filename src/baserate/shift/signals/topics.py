"""Where an embedding's vectors usually lie, and the ways in which one can be unlike them."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.arrays import Floats, Mask, total
from baserate.events.values.embeddings import SKETCH, sketches_of
from baserate.shift.signals.lessons import Lessons, day_of, evenly, in_first_half
from baserate.shift.stats.clusters import (
    MIN_SHARE,
    Candidate,
    Cluster,
    Vectors,
    propose,
    spherical_kmeans,
    unit,
    whitening,
)
from baserate.shift.stats.daily import DailyNull, DailyTest, Sums, Windows


class Oddity(IntEnum):
    """Each hides those after it."""

    MISSING = 0
    LENGTH = 1
    NORM = 2
    FAR = 3
    CLUSTER = 4


# By oddity: the least rise in its share that counts.
_MIN_RISE = np.array([0.1, 0.05, 0.1, 0.1, MIN_SHARE])
_CENTRES, _LEAST_ROWS = 64, 128
# The reference's vectors are kept with a byte to a number. One in so many helps to propose a
# cluster, and the rest to confirm it.
_BYTE, _PROPOSING = 127, 6
# The share of the reference's own vectors that count as far, or as of an odd norm.
_TAIL = 0.02
# Norms that differ by rounding are the same.
_NORM_SLACK = 1.02
# A search reads this many rows at most, and needs so many in each half.
_SEARCHED_ROWS, _LEAST_SEARCHED = 3_000, 20
# A new cluster must be surer, by this factor, than any that one of this many usual days had.
_BURST_MARGIN, _BACKTESTED_DAYS = 2, 14


@dataclass(frozen=True)
class Space:
    """The usual vectors. Their mean is taken out, as some encoders put all in one narrow cone."""

    column: str
    length: int
    norms: tuple[float, float]
    mean: Vectors
    whiten: Vectors
    centres: Vectors
    kept: NDArray[np.int8]
    least_closeness: float

    @classmethod
    def of(cls, column: str, lessons: Lessons) -> Self | None:
        """None: insufficient data."""
        sketches, present = _sketches(lessons.rows, column)
        length = int(np.bincount(sketches["length"], minlength=1).argmax())
        alike = sketches["length"] == length
        sketches, teaching = sketches[alike], lessons.in_first_fold[present][alike]
        if min(teaching.sum(), (~teaching).sum()) < _LEAST_ROWS:
            return None
        low, high = np.quantile(sketches["norm"], [_TAIL / 2, 1 - _TAIL / 2]).tolist()
        directions = sketches["direction"].astype(np.float32)
        mean = directions.mean(axis=0)
        vectors = _floats(kept := _bytes(directions - mean))
        centres = spherical_kmeans(vectors[teaching], _CENTRES)
        norms, whiten = (low / _NORM_SLACK, high * _NORM_SLACK), whitening(vectors[teaching])
        far = float(np.quantile((centres @ vectors[~teaching].T).max(axis=0), _TAIL))
        return cls(column, length, norms, mean, whiten, centres, kept, far)

    def read(self, rows: pa.Table) -> tuple[Vectors, Mask]:
        """The vectors of the usual length, and which rows have one."""
        sketches, present = _sketches(rows, self.column)
        alike = sketches["length"] == self.length
        has_one = present.copy()
        has_one[present] = alike
        # Rounded as the kept ones are, or copies of one of those would seem to lie beyond it.
        return _floats(_bytes(sketches["direction"][alike] - self.mean)), has_one

    def closeness(self, vectors: Vectors) -> Vectors:
        return np.asarray((self.centres @ vectors.T).max(axis=0))

    def oddities(self, rows: pa.Table, cluster: Cluster | None = None) -> Floats:
        """By oddity and row: how plainly it shows; above 0 if it does."""
        (sketches, present), (vectors, has_one) = _sketches(rows, self.column), self.read(rows)
        found, norms = np.zeros((len(Oddity), len(rows))), sketches["norm"][has_one[present]]
        found[Oddity.MISSING], found[Oddity.LENGTH] = ~present, present & ~has_one
        found[Oddity.NORM, has_one] = np.maximum(self.norms[0] - norms, norms - self.norms[1])
        found[Oddity.FAR, has_one] = self.least_closeness - self.closeness(vectors)
        if cluster:
            found[Oddity.CLUSTER, has_one] = cluster.margin(vectors)
        return found

    def sums(self, rows: pa.Table, cluster: Cluster | None = None) -> Sums:
        weights = rows["weight"].to_numpy()
        return Sums.of(weights, (self.oddities(rows, cluster) > 0) @ weights)

    def search(self, rows: pa.Table, since: int) -> Candidate | None:
        """For a new cluster."""
        rows = evenly(rows, _SEARCHED_ROWS)
        vectors, has_one = self.read(rows)
        first = in_first_half(rows)[has_one]
        if min(first.sum(), (~first).sum(), len(self.kept)) < _LEAST_SEARCHED:
            return None
        proposing, confirming = np.split(self.kept, [len(self.kept) // _PROPOSING])
        closeness = self.closeness(vectors[first])
        direction = propose(vectors[first], closeness, _floats(proposing), self.whiten)
        usual = np.sort(_floats(confirming) @ direction)
        return Candidate(direction, usual, vectors[~first] @ direction, since)


@dataclass(eq=False)
class Topics:
    space: Space
    usual: Floats  # By oddity: its share.
    null: DailyNull
    burst: float  # The log likelihood ratio that a usual day's burst of one topic can reach.
    cluster: Cluster | None = None  # The latest new one, whose members are counted.
    candidate: Candidate | None = None  # The best so far.

    @classmethod
    def learn(cls, column: str, lessons: Lessons) -> Self | None:
        if not (space := Space.of(column, lessons)):
            return None
        days = Sums.stacked([space.sums(day) for day in lessons.days])
        live = days.from_each_on().means[0]
        usual = space.sums(lessons.folds[1]).means[0] if lessons.from_file else live
        # No less than at the share that counts, or one odd row would be many standard errors.
        variance = np.maximum(usual * (1 - usual), _MIN_RISE)
        null = DailyNull.fit(days.means - live, days, variance)
        return cls(space, usual, null, _burst(space, lessons))

    def test(self, windows: Windows, chance: float) -> DailyTest:
        rise, null = windows.sums.means - self.usual, self.null
        return DailyTest(windows, rise, null.errors(windows), null.threshold(chance), _MIN_RISE)

    def pursue(self, fresh: pa.Table, searched: pa.Table, since: int, chance: float) -> int | None:
        """Try the best candidate on `fresh` rows, and a new one from the hour `since`. If either is
        sure, it is the `cluster` from now on, and this is an hour before it began."""
        space, earlier = self.space, self.candidate
        tried = [
            earlier and earlier.shown(space.read(evenly(fresh, _SEARCHED_ROWS))[0]),
            space.search(searched, since),
        ]
        found = [(one.cluster(), one) for one in tried if one]
        self.candidate = None
        if not found:
            return None
        # In a tie, the newer: the other has had its chance.
        cluster, candidate = max(reversed(found), key=lambda one: one[0].evidence)
        if cluster.evidence < max(-np.log(chance), self.burst):
            self.candidate = candidate
            return None
        self.cluster, self.usual[Oddity.CLUSTER] = cluster, cluster.usual_share
        self.null.row_variance[Oddity.CLUSTER] = cluster.share
        return candidate.since


def _burst(space: Space, lessons: Lessons) -> float:
    """Each of the latest days is searched against the other days; never against a validation file,
    from which all may differ."""
    if lessons.from_file:
        live = Lessons.of(lessons.live)
        own = live and Space.of(space.column, live)
        return _burst(own, live) if live and own else 0
    kept_on = day_of(lessons.rows)[space.read(lessons.rows)[1]]
    nearest = (space.centres @ _floats(space.kept).T).argmax(axis=0)
    evidence = [0.0]
    for day in lessons.days[-_BACKTESTED_DAYS:]:
        others = kept_on != day_of(day)[0]
        # A centre that is mostly this day's would not have been known.
        known = total(nearest, np.where(others, 1, -1), _CENTRES) >= 0
        without = replace(space, centres=space.centres * known[:, None], kept=space.kept[others])
        if candidate := without.search(day, 0):
            evidence.append(candidate.cluster().evidence)
    return _BURST_MARGIN * max(evidence)


def _bytes(vectors: Vectors) -> NDArray[np.int8]:
    return np.asarray(np.rint(_BYTE * unit(vectors)), np.int8)


def _floats(kept: NDArray[np.int8]) -> Vectors:
    return kept * np.float32(1 / _BYTE)


def _sketches(rows: pa.Table, column: str) -> tuple[NDArray[np.void], Mask]:
    if column in rows.column_names:
        return sketches_of(rows[column])
    return np.zeros(0, SKETCH), np.zeros(len(rows), bool)
