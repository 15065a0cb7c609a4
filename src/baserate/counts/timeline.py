"""The tables behind detection: hourly, and stamped so that no verdict sees a later label."""

import json
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, Mask
from baserate.config import Model
from baserate.config.time import HOUR
from baserate.counts.features import (
    MISSING_LEVEL,
    Channel,
    Feature,
    encode_features,
    numbers,
)
from baserate.counts.names import MISSING, Names, texts
from baserate.counts.rows import Rows
from baserate.counts.table import Entries, FilteredTable, Grouping, Layout, Table, merged

HOURLY = Layout(hour=21, segment=15, action=4, cell=7, outcome=2)
# A label waits under the hour that it became known, until that hour has been judged.
INCOMING = Layout(known=21, age=15, segment=15, action=4, cell=7, positive=1)
ARRIVAL = Layout(known=21, age=15, action=4, positive=1)
LEVEL = Layout(hour=21, feature=9, level=9)
MINOR = Layout(hour=21, segment=15, feature=9, level=9)
SERVING = Layout(hour=21, degraded=1, serving=12)
PULSE = Layout(hour=21, pulse=4)
PULSES_PER_HOUR = 12
VERSION_FIELDS = ("model_version", "calibrator_version", "policy_version")
# A validation file's rows are counted in this hour, which is never dropped.
VALIDATION_HOUR = 0

# `counted_from` of a feature that has left the configuration.
NEVER = HOURLY.limit("hour")
# Amounts on this grid add exactly.
_AMOUNT_GRID = 2.0**12

# Segments times features that are followed. The earliest, largest segments get the places.
_WATCHED_PAIRS = 10_000
# The same for features crossed with score cells, which take twenty times the room.
_CROSSED_PAIRS = 500
# Segments whose traffic is watched for a stop.
VOLUME_SEGMENTS = 64
# Hourly totals are kept for long enough to show four periods of a monthly feed.
FLOW_HOURS = 24 * 7 * 24
# Labels dated this long before their feed's previous delivery are history being loaded.
_LATE_FILE_HOURS = 8 * 24
# Beyond two weeks, a label's age to the nearest day is enough for the delay curve.
EXACT_AGE_HOURS = 336
# Runs that share few keys gain little from merging, which for a while holds them twice over.
_SELDOM_MERGED = 16


@dataclass
class Timeline:
    features: list[Feature] = field(default_factory=list)
    # The first hour in which a feature added later was counted.
    counted_from: dict[str, int] = field(default_factory=dict)
    # Segments with codes below these have their features in `channel_sums`, and in `crossed`.
    watched_segments: int = 1
    crossed_segments: int = 1
    # Squares are left out, as their link with labels is too heavy-tailed to test. So is whether a
    # feature is missing, until it first is.
    crossed_channels: list[int] = field(default_factory=list)
    # The count and, once a decision has had an `amount`, the sum of each amount less 1.
    scores: Table = field(default_factory=Table)
    crossed: Table = field(default_factory=Table)  # The count, then each crossed channel.
    incoming_scores: Table = field(default_factory=lambda: Table(1, _SELDOM_MERGED))
    incoming_crossed: Table = field(default_factory=lambda: Table(1, _SELDOM_MERGED))
    channel_sums: Table = field(default_factory=Table)  # The count, then each channel.
    levels: Table = field(default_factory=lambda: Table(1, _SELDOM_MERGED))
    # `levels` in the watched segments but `all`, for the categories without a channel.
    minor_levels: Table = field(default_factory=Table)
    volumes: Table = field(default_factory=Table)  # `scores` without cells, for the first segments.
    arrivals: Table = field(default_factory=Table)
    # Labels by the hour that was being judged when they came, which for a file is not their date.
    received: Table = field(default_factory=Table)
    judged_before: int = 0
    # The last two values of `judged_before` at which labels came.
    label_deliveries: tuple[int, int] = (0, 0)
    backdated_labels: int = 0
    pulses: Table = field(default_factory=Table)
    servings: Table = field(default_factory=Table)
    serving_names: Names = field(default_factory=lambda: Names(SERVING.limit("serving")))

    @property
    def channels(self) -> list[Channel]:
        return [channel for feature in self.features for channel in feature.channels]

    def unscaled(self, model: Model) -> list[str]:
        scaled = {feature.name for feature in self.features}
        return [name for name in model.counted_features if name not in scaled]

    def follow(self, model: Model, from_hour: int) -> None:
        """A feature that is taken out of the configuration is absent, which is not missing."""
        for name, since in self.counted_from.items():
            if name not in model.features:
                self.counted_from[name] = NEVER
            elif since == NEVER:
                self.counted_from[name] = from_hour

    def scale_features(self, model: Model, sample: pa.Table, from_hour: int) -> None:
        """Start to count the features that are not counted yet."""
        if model.counted_features and not self.features:
            self.watched_segments = max(1, _WATCHED_PAIRS // len(model.features))
            self.crossed_segments = max(1, _CROSSED_PAIRS // len(model.features))
        for name in self.unscaled(model):
            scale = Feature.numeric if model.features[name] == "numeric" else Feature.categorical
            self.features.append(scale(name, sample))
            self.counted_from[name] = from_hour
        self.channel_sums.widen(1 + len(self.channels))
        self._cross(missing=())

    def add(self, rows: Rows) -> None:
        hour = rows.time // HOUR
        if rows.are_labels:
            layout, scores, crossed = INCOMING, self.incoming_scores, self.incoming_crossed
            known = rows.known // HOUR
            keys = INCOMING.pack(known=known, age=known - hour, positive=rows.outcome - 1)
        else:
            layout, scores, crossed = HOURLY, self.scores, self.crossed
            keys = HOURLY.pack(hour=hour)
            self._add_servings(rows, hour)
            pulse = rows.time % HOUR * PULSES_PER_HOUR // HOUR
            self.pulses.add(Grouping(PULSE.pack(hour=hour, pulse=pulse), rows.sign).count())
        keys |= layout.pack(action=rows.action, cell=rows.cell)
        grouping = Grouping(keys | layout.pack(segment=rows.segment), rows.sign)
        counted = grouping.count()
        if rows.has("amount") or scores.width > 1:
            self.count_amounts()
            extra = np.nan_to_num(numbers(rows.table, "amount").astype(np.float64) - 1)
            scores.add(grouping.sum(np.column_stack([np.ones(len(extra)), on_amount_grid(extra)])))
        else:
            scores.add(counted)
        if not rows.are_labels:
            large = counted[HOURLY.unpack(counted.keys, "segment") < VOLUME_SEGMENTS]
            self.volumes.add(Entries(HOURLY.replace(large.keys, "cell", 0), large.sums).reduced())
        if not self.features:
            return
        channels, levels = encode_features(self.features, rows.table)
        self._cross(
            [
                self.features[one].name
                for one in np.flatnonzero(levels.max(axis=1, initial=0) == MISSING_LEVEL)
            ]
        )
        columns = [0, *(1 + index for index in self.crossed_channels)]
        followed = layout.unpack(grouping.keys, "segment") < self.crossed_segments
        crossed.add(grouping.sum(channels.take(columns, axis=1), followed))
        if not rows.are_labels:
            grouping = Grouping(HOURLY.pack(hour=hour, segment=rows.segment), rows.sign)
            followed = HOURLY.unpack(grouping.keys, "segment") < self.watched_segments
            self.channel_sums.add(grouping.sum(channels, followed))
            self._add_levels(levels, hour, rows.sign)
            self._add_minor_levels(levels, hour, rows)

    def count_amounts(self) -> None:
        self.scores.widen(2)
        self.incoming_scores.widen(2)

    def settle(self, known_before: int) -> None:
        """File the labels that were known before this hour under their decisions' hours."""
        for incoming, settled in (
            (self.incoming_scores, self.scores),
            (self.incoming_crossed, self.crossed),
        ):
            incoming.move(INCOMING, 0, known_before, by_decision_hour, settled)

    def labelled(self, crossed: bool, first: int, last: int) -> list[tuple[Entries, Ints | None]]:
        """Score counts, or crossed sums, with the labels known by the end of `last`. Labels that
        are not settled come with the hour that they became known, and may be for earlier hours."""
        settled, incoming = self.scores, self.incoming_scores
        if crossed:
            settled, incoming = self.crossed, self.incoming_crossed
        waiting = [
            (Entries(by_decision_hour(part.keys), part.sums), INCOMING.unpack(part.keys, "known"))
            for part in incoming.slices(INCOMING, first, last + 1)
        ]
        return [*((part, None) for part in settled.slices(HOURLY, first, last + 1)), *waiting]

    def next_label(self, hour: int) -> int | None:
        """The first hour from this one in which a label became known."""
        return self.arrivals.next_time(ARRIVAL, hour)

    def without(self, special: Callable[[Ints], Mask]) -> "Timeline":
        """To read as if no decision had been made in the hours that are `special`."""

        def ordinary(table: Table, layout: Layout) -> Table:
            def keeps(keys: Ints) -> Mask:
                if layout in (INCOMING, ARRIVAL):
                    hours = layout.unpack(keys, "known") - layout.unpack(keys, "age")
                else:
                    hours = layout.unpack(keys, "hour")
                kept: Mask = hours == VALIDATION_HOUR
                kept[~kept] = ~special(hours[~kept])
                return kept

            return FilteredTable(table.width, table.merge_ratio, table.runs, keeps=keeps)

        layouts = {"levels": LEVEL, "minor_levels": MINOR, "arrivals": ARRIVAL, "servings": SERVING}
        layouts |= dict.fromkeys(("scores", "crossed", "channel_sums", "volumes"), HOURLY)
        layouts |= dict.fromkeys(("incoming_scores", "incoming_crossed"), INCOMING)
        timeline = copy(self)
        for name, layout in layouts.items():
            setattr(timeline, name, ordinary(getattr(self, name), layout))
        return timeline

    def drop_before(self, hour: int) -> None:
        for table in (self.scores, self.crossed, self.channel_sums, self.volumes):
            table.remove(HOURLY, VALIDATION_HOUR + 1, hour)
        self.levels.remove(LEVEL, VALIDATION_HOUR + 1, hour)
        self.minor_levels.remove(MINOR, VALIDATION_HOUR + 1, hour)
        for feature in self.features:
            feature.heavy_hitters.drop_before(hour // 24)
        self.arrivals.remove(ARRIVAL, 0, hour)
        flow_from = max(min(hour, self.judged_before - FLOW_HOURS), 0)
        self.received.remove(ARRIVAL, 0, flow_from)
        self.pulses.remove(PULSE, 0, flow_from)
        self.servings.remove(SERVING, 0, hour)

    def versions(self, serving: int) -> dict[str, str | None]:
        values = json.loads(self.serving_names.names[serving]) if serving else [MISSING] * 3
        named = zip(VERSION_FIELDS, values, strict=True)
        return {field: None if value == MISSING else value for field, value in named}

    def add_arrivals(self, rows: Rows) -> None:
        known = rows.known // HOUR
        age = known - rows.time // HOUR
        age = np.where(age > EXACT_AGE_HOURS, (age + 12) // 24 * 24, age)
        keys = ARRIVAL.pack(known=known, age=age, action=rows.action, positive=rows.outcome - 1)
        self.arrivals.add(Grouping(keys, rows.sign).count())
        late = self.judged_before - known
        self.backdated_labels += int((late > _LATE_FILE_HOURS).sum())
        if self.judged_before > self.label_deliveries[1]:
            self.label_deliveries = self.label_deliveries[1], self.judged_before
        history_before = (self.label_deliveries[0] or self.judged_before) - _LATE_FILE_HOURS
        received = np.where((late > 0) & (known >= history_before), self.judged_before, known)
        self.received.add(
            Grouping(ARRIVAL.pack(known=received, action=rows.action), rows.sign).count()
        )

    def _add_servings(self, rows: Rows, hour: Ints) -> None:
        values, index = texts(rows.table, VERSION_FIELDS)
        codes = np.array([self.serving_names.code(json.dumps(one)) for one in values], np.int64)
        degraded = rows.table["degraded"].is_valid().to_numpy() if rows.has("degraded") else 0
        keys = SERVING.pack(hour=hour, degraded=degraded, serving=codes[index])
        self.servings.add(Grouping(keys, rows.sign).count())

    def _add_levels(self, levels: NDArray[np.int16], hour: Ints, sign: Floats) -> None:
        features = np.arange(len(levels))[:, None]
        keys = LEVEL.pack(hour=hour, feature=features, level=levels)
        self.levels.add(Grouping(keys, sign).count())

    def _add_minor_levels(self, levels: NDArray[np.int16], hour: Ints, rows: Rows) -> None:
        parts = []
        for code, (feature, level) in enumerate(zip(self.features, levels, strict=True)):
            if feature.categories is None or len(rows.segment) == 1:
                continue
            own = np.flatnonzero((level >= feature.first_minor_level) & (level != MISSING_LEVEL))
            if len(own):
                keys = MINOR.pack(hour=hour[own], feature=code, level=level[own])
                keys = keys | MINOR.pack(segment=rows.segment[1:].take(own, axis=1))
                counted = Grouping(keys, rows.sign[own]).count()
                parts.append(counted[MINOR.unpack(counted.keys, "segment") < self.watched_segments])
        if parts:
            self.minor_levels.add(merged(parts))

    def _cross(self, missing: Collection[str]) -> None:
        crossed = set(self.crossed_channels)
        self.crossed_channels += [
            index
            for index, one in enumerate(self.channels)
            if index not in crossed
            and (one.feature in missing if one.aspect == "missing" else one.aspect != "square")
        ]
        for table in (self.crossed, self.incoming_crossed):
            table.widen(1 + len(self.crossed_channels))


def on_amount_grid(amounts: Floats) -> Floats:
    return np.asarray(np.rint(amounts * _AMOUNT_GRID) / _AMOUNT_GRID)


def by_decision_hour(incoming: Ints) -> Ints:
    """`INCOMING` keys as `HOURLY` ones."""
    return HOURLY.pack(
        hour=INCOMING.unpack(incoming, "known") - INCOMING.unpack(incoming, "age"),
        outcome=INCOMING.unpack(incoming, "positive") + 1,
        **{name: INCOMING.unpack(incoming, name) for name in ("segment", "action", "cell")},
    )
