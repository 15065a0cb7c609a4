"""Two ways to read the counts: all that is known now, or only what was known at a judged hour."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Ints, Mask, expit
from baserate.config import Model
from baserate.config.time import DAY, HOUR, WEEK
from baserate.counts.bins import CELL_LOG_ODDS, CELL_LOWER, RANK_LOWER
from baserate.counts.counts import Counts
from baserate.counts.rows import DECIDED
from baserate.counts.table import Entries, Table
from baserate.counts.tallies import TALLY, Sum, Tag, sums_of
from baserate.counts.timeline import ARRIVAL, HOURLY


@dataclass(frozen=True)
class Tally:
    """Entries of a `Tallies` table, unpacked. Keys repeat, so use them only through sums."""

    time: Ints
    version: Ints
    segment: Ints
    action: Ints
    bin: Ints
    outcome: Ints
    sums: Floats

    @classmethod
    def of(cls, entries: Entries, bucket: int) -> "Tally":
        names = ("bucket", "version", "segment", "action", "bin", "outcome")
        buckets, version, segment, action, bin, outcome = (
            TALLY.unpack(entries.keys, name) for name in names
        )
        return cls(buckets * bucket, version, segment, action, bin, outcome, entries.sums)

    @property
    def count(self) -> Floats:
        return self.sums[:, Sum.COUNT]

    @property
    def unlabelled(self) -> Floats:
        """The factor by which an entry adds to the decisions that have no label."""
        return np.where(self.outcome == DECIDED, 1.0, -1.0)

    def where(self, mask: Mask) -> "Tally":
        rows = np.flatnonzero(mask)
        if len(rows) == len(mask):
            return self
        return Tally(*(column.take(rows, axis=0) for column in vars(self).values()))


@dataclass(frozen=True)
class View:
    """All that is known. Unlabelled decisions before `mature_before` are no longer awaited."""

    counts: Counts
    model: Model
    clock: int
    mature_before: int

    @property
    def bucket(self) -> int:
        return self.counts.tallies.bucket

    @property
    def alerting(self) -> Mask:
        return self.counts.vocabulary.alerting(self.model)

    @property
    def negative_if_missing(self) -> Mask:
        return self.counts.vocabulary.negative_if_missing(self.model)

    @property
    def buckets_from(self) -> int:
        """The midnight from which fine score bins are kept per bucket, and not per day."""
        return self.counts.buckets_from(self.model, self.clock)

    def on_ordinary_days(self) -> Self:
        """With the calendar's days left out of the hourly counts."""
        calendar = self.model.calendar
        if calendar.is_empty:
            return self
        timeline = self.counts.timeline.without(calendar.special)
        return replace(self, counts=replace(self.counts, timeline=timeline))

    def cells(self, start: int, end: int, segment: int | None = None) -> Tally:
        return self._read(self.counts.tallies.cells, start, end, segment)

    def ranks(self, start: int, end: int, segment: int | None = None) -> Tally:
        return self._read(self.counts.tallies.ranks, start, end, segment)

    def positions(self, start: int, end: int, segment: int | None = None) -> Tally:
        return self._read(self.counts.tallies.positions, start, end, segment)

    def tags(self, start: int, end: int, segment: int | None = None) -> Tally:
        return self._read(self.counts.tallies.tags, start, end, segment)

    def raw(self, start: int, end: int, segment: int | None = None) -> Tally:
        return self._read(self.counts.tallies.raw, start, end, segment)

    def sampled_decisions(self, start: int, end: int) -> pa.Table:
        return self.counts.sample.decisions(self.model, start, end, self.clock)

    def sampled_outcomes(self, start: int, end: int) -> pa.Table:
        return self.counts.sample.outcomes(self.model, start, end, self.clock)

    def weighted_days(self, start: int, end: int) -> Ints:
        """Those whose labels stand for other decisions too, by `label_propensity` or an audit."""
        cells = self.cells(start, end, segment=0)
        return np.unique(cells.time[cells.sums[:, Sum.EXTRA_WEIGHT] > 0] // DAY)

    def arrivals(self, start: int) -> Entries:
        return self.counts.timeline.arrivals.between(ARRIVAL, start // HOUR, self.clock // HOUR + 1)

    def is_mature(self, tally: Tally) -> Mask:
        return tally.time + self.bucket <= self.mature_before

    def mature_share(self, ranks: Tally) -> Floats:
        """`is_mature` for fine bins, which may be rolled up: a day then matures evenly."""
        by_day = np.clip((self.mature_before - ranks.time // DAY * DAY) / DAY, 0, 1)
        return np.where(ranks.time < self.buckets_from, by_day, self.is_mature(ranks))

    def _read(self, table: Table, start: int, end: int, segment: int | None) -> Tally:
        return Tally.of(self.counts.tallies.between(table, start, end, segment), self.bucket)


class JudgedView(View):
    """What was known by `clock`, the last instant of a judged hour, whatever has come since.

    It is coarser than `View`: a score is its cell's middle, and its cells have no versions.
    """

    @property
    def bucket(self) -> int:
        return HOUR

    @property
    def buckets_from(self) -> int:
        return 0

    def cells(self, start: int, end: int, segment: int | None = None) -> Tally:
        counted = self._counts(start, end, segment)
        absent = np.full(len(CELL_LOG_ODDS), np.nan)
        sums = counted.sums[:, :1] * sums_of(expit(CELL_LOG_ODDS), absent, absent)[counted.bin]
        sums[:, Sum.AMOUNT] = counted.sums.sum(axis=1)
        return replace(counted, sums=sums)

    def ranks(self, start: int, end: int, segment: int | None = None) -> Tally:
        counted = self._counts(start, end, segment)
        return replace(counted, bin=np.searchsorted(RANK_LOWER, CELL_LOWER)[counted.bin])

    def positions(self, start: int, end: int, segment: int | None = None) -> Tally:
        """None: scores in one cell tie."""
        return super().positions(start, start, segment)

    def tags(self, start: int, end: int, segment: int | None = None) -> Tally:
        """Delays are those of the labels that came in the period, as later ones must not show."""
        tallies = self.counts.tallies
        entries = tallies.between(tallies.tags, start, min(end, self.clock + 1), segment)
        tags = Tally.of(entries, tallies.bucket)
        tags = tags.where((tags.outcome == DECIDED) | (tags.action == Tag.ARRIVAL))
        return replace(tags, action=np.where(tags.action == Tag.ARRIVAL, Tag.DELAY, tags.action))

    def _counts(self, start: int, end: int, segment: int | None) -> Tally:
        timeline, parts = self.counts.timeline, []
        for part, _ in timeline.labelled(False, start // HOUR, self.clock // HOUR):
            wanted = part.keys >= HOURLY.start_of(start // HOUR)
            wanted &= part.keys < HOURLY.start_of(end // HOUR)
            if segment is not None:
                wanted &= HOURLY.unpack(part.keys, "segment") == segment
            parts.append(part[wanted])
        entries = Entries.concat(parts, timeline.scores.width)
        hour, segments, action, cell, outcome = (
            HOURLY.unpack(entries.keys, name)
            for name in ("hour", "segment", "action", "cell", "outcome")
        )
        version = np.zeros_like(hour)
        return Tally(hour * HOUR, version, segments, action, cell, outcome, entries.sums)


def matured_week(mature_before: int) -> tuple[int, int]:
    """The latest seven whole days whose labels are all due."""
    end = max(mature_before, 0) // DAY * DAY
    return end - WEEK, end
