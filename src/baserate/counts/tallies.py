"""The tables behind the figures: by decision time, model version and segment, revised at once."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.config.time import DAY, SECOND
from baserate.counts.bins import elapsed_bin, position_sums, rank_bin
from baserate.counts.features import numbers
from baserate.counts.names import MISSING, Names, texts
from baserate.counts.rows import POSITIVE, Rows
from baserate.counts.table import Entries, Grouping, Layout, Table
from baserate.events.tickets import PROPENSITY, is_audited

TALLY = Layout(bucket=25, version=6, segment=15, action=4, bin=11, outcome=2)
# Positive labels in segment `all`, by their decision's month and the days that they took.
VINTAGE = Layout(month=12, action=4, age=11)
END_OF_TIME = 1 << 62
# Distinct rule names, degraded reasons or classes.
MAX_TAGS = 128
# A certain score that turns out wrong costs this much log loss, and not infinity.
_LEAST_CHANCE = 1e-15
# Values on this grid add exactly, so sums do not depend on the order of adding.
_GRID = 2.0**30


class Sum(IntEnum):
    """The columns of `cells`."""

    COUNT = 0
    SCORE = 1
    SQUARED_SCORE = 2
    LOSS_IF_NEGATIVE = 3
    LOSS_IF_POSITIVE = 4
    AMOUNT = 5
    EXTRA_WEIGHT = 6  # 1 / label_propensity - 1: the unlabelled decisions that a label stands for.
    WEIGHT_VARIANCE = 7  # weight * (weight - 1): what the weighting adds to a count's variance.


class Tag(IntEnum):
    """What an entry of `tags` counts. It stands in the key's `action` field."""

    DELAY = 0
    FEATURE_AGE = 1
    DECIDED_BY = 2
    DEGRADED = 3
    PREDICTED = 4
    ARRIVAL = 5  # `DELAY` again, but in the bucket in which the label came.


@dataclass
class Tallies:
    bucket: int
    # Coarse score cells with every sum, fine score bins with counts alone, and all the rest.
    cells: Table = field(default_factory=lambda: Table(len(Sum)))
    ranks: Table = field(default_factory=Table)
    positions: Table = field(default_factory=lambda: Table(3))  # Within `ranks`, in segment `all`.
    tags: Table = field(default_factory=Table)
    raw: Table = field(default_factory=lambda: Table(2))  # `ranks` by `raw_score`, with `SCORE`.
    vintages: Table = field(default_factory=Table)
    # Before these times, a whole day is kept in its first bucket.
    cells_daily_before: int = 0
    others_daily_before: int = 0
    versions: Names = field(default_factory=lambda: Names(TALLY.limit("version")))
    version_last_seen: dict[str, int] = field(default_factory=dict)
    tag_names: dict[int, Names] = field(default_factory=dict)

    def add(self, rows: Rows) -> None:
        """An audit's labels come apart from others, and say nothing of how long labels take."""
        are_audited = is_audited(rows.table).any()
        place = TALLY.pack(version=self._version_codes(rows), outcome=rows.outcome)
        place = place | TALLY.pack(segment=rows.segment)
        cell = TALLY.pack(action=rows.action, bin=rows.cell)
        cell |= self._bucket_keys(rows.time, self.cells_daily_before)
        amount, propensity = (
            numbers(rows.table, name).astype(np.float64)
            for name in ("amount", PROPENSITY if are_audited else "label_propensity")
        )
        sums = sums_of(rows.score, amount, propensity)
        self.cells.add(Grouping(place | cell, rows.sign).sum(sums))

        if rows.are_labels and not are_audited:
            self._add_arrivals(rows, place)

        place |= self._bucket_keys(rows.time, self.others_daily_before)
        rank = TALLY.pack(action=rows.action, bin=rows.rank)
        self.ranks.add(Grouping(place | rank, rows.sign).count())
        within = position_sums(rows.score, rows.rank)
        self.positions.add(Grouping(place[0] | rank, rows.sign).sum(within))
        if rows.has("raw_score"):
            raw = numbers(rows.table, "raw_score").astype(np.float64)
            keys = place | TALLY.pack(action=rows.action, bin=rank_bin(np.nan_to_num(raw)))
            has = ~np.isnan(raw)
            self.raw.add(Grouping(keys[:, has], rows.sign[has]).sum(sums[has, : Sum.SCORE + 1]))
        for tag, codes in self._tag_codes(rows).items():
            if are_audited and tag == Tag.DELAY:
                continue
            given = slice(None) if codes.min(initial=0) >= 0 else codes >= 0
            keys = place[:, given] | TALLY.pack(action=tag, bin=codes[given])
            self.tags.add(Grouping(keys, rows.sign[given]).count())

    def between(self, table: Table, start: int, end: int, segment: int | None) -> Entries:
        parts = table.slices(TALLY, start // self.bucket, end // self.bucket)
        if segment is not None:
            parts = [part[TALLY.unpack(part.keys, "segment") == segment] for part in parts]
        return Entries.concat(parts, table.width)

    def roll_up(self, cells_before: int, others_before: int) -> None:
        """Merge each day's buckets, before these midnights."""
        for table, start, end in (
            (self.cells, self.cells_daily_before, cells_before),
            (self.ranks, self.others_daily_before, others_before),
            (self.positions, self.others_daily_before, others_before),
            (self.tags, self.others_daily_before, others_before),
            (self.raw, self.others_daily_before, others_before),
        ):
            by_day = partial(self._by_day, before=end)
            table.move(TALLY, start // self.bucket, end // self.bucket, by_day, table)
        self.cells_daily_before = max(self.cells_daily_before, cells_before)
        self.others_daily_before = max(self.others_daily_before, others_before)

    def drop_before(self, time: int) -> None:
        for table in (self.cells, self.ranks, self.positions, self.tags, self.raw):
            table.remove(TALLY, 0, time // self.bucket)

    def _add_arrivals(self, rows: Rows, place: Ints) -> None:
        delay, bad = rows.known - rows.time, rows.outcome == POSITIVE
        keys = TALLY.pack(action=Tag.ARRIVAL, bin=elapsed_bin(delay))
        keys |= self._bucket_keys(rows.known, self.others_daily_before)
        self.tags.add(Grouping(place | keys, rows.sign).count())
        keys = vintage_keys(rows.time[bad], delay[bad], rows.action[bad])
        self.vintages.add(Grouping(keys, rows.sign[bad]).count())

    def _bucket_keys(self, time: Ints, daily_before: int) -> Ints:
        if time.min(initial=daily_before) < daily_before:
            time = np.where(time < daily_before, time // DAY * DAY, time)
        return TALLY.pack(bucket=time // self.bucket)

    def _by_day(self, keys: Ints, before: int) -> Ints:
        days = self._bucket_keys(TALLY.unpack(keys, "bucket") * self.bucket, before)
        return TALLY.replace(keys, "bucket", 0) | days

    def _tag_codes(self, rows: Rows) -> dict[Tag, Ints]:
        """Each row's code under each tag that applies, or -1."""
        codes = {}
        named = [Tag.PREDICTED]
        if rows.are_labels:
            codes[Tag.DELAY] = elapsed_bin(rows.known - rows.time)
        else:
            named += [Tag.DECIDED_BY, Tag.DEGRADED]
            if rows.has("feature_age"):
                age = numbers(rows.table, "feature_age").astype(np.float64) * SECOND
                codes[Tag.FEATURE_AGE] = np.where(
                    np.isnan(age), -1, elapsed_bin(np.nan_to_num(age))
                )
        for tag in named:
            if rows.has(tag.name.lower()):
                names = self.tag_names.setdefault(int(tag), Names(MAX_TAGS))
                missing = names.code(MISSING)
                code = names.encode(rows.table, tag.name.lower())
                codes[tag] = np.where(code == missing, -1, code)
        return codes

    def _version_codes(self, rows: Rows) -> Ints:
        values, index = texts(rows.table, ["model_version"])
        # So many new versions at once are ids in the wrong field: they get no one's place.
        plausible = len(values) < self.versions.limit // 2
        if plausible:
            for position, (version,) in enumerate(values):
                latest = int(rows.time.max(initial=0, where=index == position))
                if version in self.versions.codes or not rows.are_labels:
                    self.version_last_seen[version] = max(
                        latest, self.version_last_seen.get(version, 0)
                    )
                    self._make_room_for(version)
        return np.array([self.versions.code(version) for (version,) in values], np.int64)[index]

    def _make_room_for(self, version: str) -> None:
        """With every code taken, the version longest out of use becomes part of `(other)`."""
        versions, last_seen = self.versions, self.version_last_seen
        if version in versions.codes or len(versions.names) < versions.limit:
            return
        oldest = min(versions.codes, key=lambda name: last_seen.get(name, 0))
        if last_seen.get(oldest, 0) + DAY > last_seen[version]:
            del last_seen[version]
            return
        last_seen.pop(oldest, None)
        code = versions.codes[version] = versions.codes.pop(oldest)
        versions.names[code] = version

        def as_other(keys: Ints) -> Ints:
            old = TALLY.unpack(keys, "version")
            return TALLY.replace(keys, "version", np.where(old == code, 0, old))

        for table in (self.cells, self.ranks, self.positions, self.tags, self.raw):
            table.move(TALLY, 0, END_OF_TIME, as_other, table)


def month_of(time: Ints) -> Ints:
    return time.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def vintage_keys(time: Ints, delay: Ints, action: Ints) -> Ints:
    return VINTAGE.pack(month=month_of(time), action=action, age=-(-delay // DAY))


def sums_of(score: Floats, amount: Floats, propensity: Floats) -> Floats:
    """Each decision's row of `Sum` columns; NaN stands for no amount or no propensity."""
    weight = np.divide(1, propensity, out=np.ones(len(propensity)), where=propensity > 0)
    columns: list[Floats | float] = [
        1.0,
        score,
        score**2,
        -np.log(np.maximum(1 - score, _LEAST_CHANCE)),
        -np.log(np.maximum(score, _LEAST_CHANCE)),
        np.where(np.isnan(amount), 1, amount),
        weight - 1,
        weight * (weight - 1),
    ]
    sums = np.empty((len(score), len(Sum)))
    for index, column in enumerate(columns):
        sums[:, index] = column
    sums *= _GRID
    np.rint(sums, out=sums)
    sums *= 1 / _GRID
    return sums
