"""Label-free signals of features and segment fields: level, spread, nulls and category shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from baserate.arrays import Floats, Ints, Mask, grid_total, ratio, total
from baserate.counts.features import LEVELS, MISSING_LEVEL, Channel, Feature, level_values
from baserate.counts.table import Entries, field_of
from baserate.counts.timeline import HOURLY, LEVEL, NEVER, VALIDATION_HOUR, Timeline
from baserate.counts.views import View
from baserate.shift.signals.categories import (
    VALUE,
    Categories,
    ValueCounts,
    mixed_fields,
    names_of_levels,
)
from baserate.shift.stats.scanner import MIN_DECISIONS, Noise, Series, moments
from baserate.shift.stats.segments import TestedSegments

# Below these a change is not worth an incident: in standard deviations, of a share too; as a share
# of the variance; and as shares of the decisions.
_DEVIATIONS = 0.15
_MIN_EFFECT = {"value": _DEVIATIONS, "square": 0.6, "missing": 0.1, "unseen": 0.05}
# A category must move as far as one of this share must.
_SMALL_SHARE = 0.02
# A share this small stands in for none; this spread, in channel units, for a constant feature.
_RARE, _LEAST_VARIANCE = 2e-3, 1e-4
NO_SCALE = -1  # Of a segment field, so that a feature of the same name is learned afresh.
VALIDATION = range(VALIDATION_HOUR, VALIDATION_HOUR + 1)
_HOUR, _FEATURE, _LEVEL = map(LEVEL.bits_of, ("hour", "feature", "level"))


@dataclass(frozen=True)
class FeatureSignals:
    channels: list[Channel]
    histograms: Floats  # The reference's, by feature and level.
    # By segment and channel: a share's mean, or the mean and deviation of a numeric feature.
    mean: Floats
    deviation: Floats
    categories: dict[str, Categories]
    # The features and fields that it has learned, each with the hour from which that scale holds.
    learned: dict[str, int]

    @classmethod
    def fit(
        cls,
        view: View,
        segments: TestedSegments,
        hours: range,
        from_file: bool,
        earlier: "FeatureSignals | None" = None,
    ) -> Self:
        """What was counted for half of the hours is learned. `earlier` keeps its channels."""
        timeline, middle = view.counts.timeline, (hours.start + hours.stop) // 2
        early = ValueCounts(view, hours.start, middle + 1)
        learned = {name: NO_SCALE for name in mixed_fields(view) if len(early.of(name))} | {
            one.name: one.at(middle).rescaled_at
            for one in timeline.features
            if timeline.counted_from[one.name] <= middle
        }
        categories = {}
        if earlier:
            learned = earlier.learned | learned
            categories = {
                name: own
                for name, own in earlier.categories.items()
                if name in earlier.learned and earlier.learned[name] == learned[name]
            }
        subjects = [one.name for one in timeline.features if one.categories] + mixed_fields(view)
        periods = [hours, *[VALIDATION] * from_file]
        categories |= _fit_categories(
            view, [one for one in subjects if one not in categories], periods
        )
        channels = timeline.channels + [one for own in categories.values() for one in own.channels]
        shape = max(segments.below(timeline.watched_segments), 1), len(channels)
        plain = cls(channels, np.empty(0), np.zeros(shape), np.ones(shape), categories, learned)

        series = plain.series(view, segments, hours)
        mean = ratio(series.sums.sum(axis=0), series.counts.sum(axis=0), 0)
        deviation = np.ones(shape)
        value = np.flatnonzero(plain.aspect("value"))
        variance = mean[:, value + 1] - mean[:, value] ** 2
        # A segment in which a feature hardly varies is still judged on the scale of the whole.
        variance = np.maximum(variance, np.maximum(variance[0], _LEAST_VARIANCE))
        mean[:, value + 1] = mean[:, value]
        deviation[:, value] = deviation[:, value + 1] = np.sqrt(variance)
        counted = plain.histograms_of(timeline, hours)
        if from_file:
            counted = plain.histograms_of(timeline, VALIDATION) + 1e-9 * counted
        return replace(plain, histograms=counted, mean=mean, deviation=deviation)

    @cached_property
    def columns(self) -> dict[Channel, int]:
        return {channel: column for column, channel in enumerate(self.channels)}

    @cached_property
    def subjects(self) -> np.ndarray:
        return np.array([channel.feature for channel in self.channels])

    def aspect(self, aspect: str) -> Mask:
        return np.array([channel.aspect == aspect for channel in self.channels], bool)

    @property
    def constant(self) -> Mask:
        """The channels of numeric features that did not vary."""
        return np.asarray(self.deviation[0] <= np.sqrt(_LEAST_VARIANCE))

    def knows(self, feature: Feature) -> bool:
        """Whether it has learned the feature on that scale."""
        return self.learned.get(feature.name) == feature.rescaled_at

    def series(self, view: View, segments: TestedSegments, hours: range) -> Series:
        timeline, first = view.counts.timeline, hours.start
        shape = len(hours), len(self.mean), len(self.channels)
        sums, counts = np.zeros(shape), np.zeros(shape)
        entries, hour, place = segments.select(
            timeline.channel_sums.between(HOURLY, first, hours.stop)
        )
        entries = Entries((hour - first) * shape[1] + place, entries.sums).reduced()
        counted = np.zeros((*shape[:2], timeline.channel_sums.width))
        counted.reshape(-1, counted.shape[2])[entries.keys] = entries.sums
        decisions, start = counted[..., :1], 1
        every_hour = np.arange(first, hours.stop)
        for feature in timeline.features:
            own, start = (
                counted[..., start : start + len(feature.channels)],
                start + len(feature.channels),
            )
            if (column := self.columns.get(feature.channels[0])) is not None:
                readable = self._readable(timeline, feature, every_hour)[:, None, None]
                sums[..., column : column + own.shape[2]] = own * readable
                # The last channel is for nulls, and all the others are of what is left.
                present = (decisions - own[..., -1:]) * readable
                counts[..., self.subjects == feature.name] = present
                counts[..., column + own.shape[2] - 1, None] = decisions * readable
        self._add_categories(view, segments, hours, sums, counts)

        value = np.flatnonzero(self.aspect("value"))
        mean, deviation, present = self.mean[:, value], self.deviation[:, value], counts[..., value]
        centred = sums[..., value] - present * mean
        sums[..., value + 1] = (
            sums[..., value + 1] - mean * (2 * centred + present * mean)
        ) / deviation**2
        sums[..., value] = centred / deviation
        return Series(first, sums, counts)

    def histograms_of(self, timeline: Timeline, hours: range) -> Floats:
        """Decisions by feature and level, as far as they are on the scales that it has learned."""
        periods = [self._period(timeline, one) for one in timeline.features]
        return histograms(timeline, hours.start, hours.stop, np.array(periods, int).reshape(-1, 2))

    @cached_property
    def min_effect(self) -> Floats:
        share = self.mean[0].clip(_SMALL_SHARE, 1 - _SMALL_SHARE)
        by_share = _DEVIATIONS * np.sqrt(share * (1 - share))
        pairs = zip(self.channels, by_share, strict=True)
        least = np.array([_MIN_EFFECT.get(channel.aspect, own) for channel, own in pairs])
        # A feature that is nearly always zero moves its mean little, even by losing all the rest.
        value = np.flatnonzero(self.aspect("value"))
        present = self._numeric_histograms
        rest = (
            np.abs(self.mean[0, value] - level_values()[present.argmax(axis=1)])
            / self.deviation[0, value]
        )
        sparse = (2 * present.max(axis=1) > present.sum(axis=1)) & ~self.constant[value]
        least[value[sparse]] = (rest[sparse] / 2).clip(_DEVIATIONS / 2, _DEVIATIONS)
        return least

    @property
    def _numeric_histograms(self) -> Floats:
        """Without the nulls. Each feature's first channel says of which sort it is."""
        _, firsts = np.unique(self.subjects, return_index=True)
        numeric = self.aspect("value")[np.sort(firsts)][: len(self.histograms)]
        return np.asarray(self.histograms[numeric, :MISSING_LEVEL])

    def noise(self, series: Series) -> Noise:
        share = ratio(series.sums.sum(axis=0), series.counts.sum(axis=0), 0).clip(0, 1)
        variance, jump = np.maximum(share * (1 - share), _RARE), 1 - 2 * share
        value = np.flatnonzero(self.aspect("value"))
        standard = (level_values() - self.mean[0, value, None]) / self.deviation[0, value, None]
        present = self._numeric_histograms
        for columns, values in ((value, standard), (value + 1, standard**2)):
            _, own_variance, jump[:, columns] = moments(values, present)
            variance[:, columns] = np.maximum(own_variance, 1)
        is_rate = np.zeros(len(self.channels), bool)
        return Noise(variance, jump, is_rate, np.full_like(jump, MIN_DECISIONS))

    def _add_categories(
        self, view: View, segments: TestedSegments, hours: range, sums: Floats, counts: Floats
    ) -> None:
        values, fields = ValueCounts(view, hours.start, hours.stop), mixed_fields(view)
        for subject, own in self.categories.items():
            counted = values.of(subject)
            place = segments.positions[VALUE.unpack(counted.keys, "segment")]
            counted, place = counted[place >= 0], place[place >= 0]
            index = (
                VALUE.unpack(counted.keys, "hour") - hours.start,
                place,
                own.place(VALUE.unpack(counted.keys, "level")),
            )
            found = grid_total(index, counted.sums[:, 0], (*sums.shape[:2], len(own.channels)))
            columns = [self.columns[channel] for channel in own.channels]
            # A validation file need not have the segment fields, so their mix is learned live.
            if subject in fields and subject in self.learned and hours != VALIDATION:
                counts[..., columns] = found.sum(axis=2, keepdims=True)
            sums[..., columns] = found * (counts[..., columns] > 0)

    def _period(self, timeline: Timeline, feature: Feature) -> tuple[int, int]:
        """The hours in which it is counted, and on the scale that was learned."""
        since = timeline.counted_from[feature.name]
        if feature.name not in self.learned:
            return NEVER, NEVER
        if self.knows(feature):
            return max(since, feature.rescaled_at), NEVER
        return since, feature.rescaled_at

    def _readable(self, timeline: Timeline, feature: Feature, hours: Ints) -> Mask:
        first, end = self._period(timeline, feature)
        return (hours >= first) & (hours < end)


def histograms(timeline: Timeline, first: int, end: int, periods: Ints | None = None) -> Floats:
    """Decisions by feature and level. `periods` has each feature's own first hour and end."""
    counts = np.zeros((len(timeline.features), LEVELS))
    periods = np.tile([first, end], (len(counts), 1)) if periods is None else periods
    for levels in timeline.levels.slices(LEVEL, first, end):
        _count_levels(levels.keys, levels.sums, periods, counts)
    return counts


@njit(cache=True)  # type: ignore[untyped-decorator]
def _count_levels(keys: Ints, sums: Floats, periods: Ints, counts: Floats) -> None:
    """Unpacked by numpy, the keys of many features would take several times the table's memory."""
    for row, key in enumerate(keys):
        feature = field_of(key, _FEATURE)
        if periods[feature, 0] <= field_of(key, _HOUR) < periods[feature, 1]:
            counts[feature, field_of(key, _LEVEL)] += sums[row, 0]


def _fit_categories(view: View, subjects: list[str], periods: list[range]) -> dict[str, Categories]:
    timeline, fitted = view.counts.timeline, {}
    values = [ValueCounts(view, one.start, one.stop) for one in periods]
    sums = [timeline.channel_sums.between(HOURLY, one.start, one.stop) for one in periods]
    totals = Entries.concat(sums, timeline.channel_sums.width)
    for subject in subjects:
        counted = Entries.concat([one.of(subject) for one in values], 1)
        decisions = counted.sums.sum(axis=0)
        if subject in timeline.counted_from:
            missing = 1 + timeline.channels.index(Channel(subject, "missing"))
            present = totals.sums[:, 0] - totals.sums[:, missing]
            present *= HOURLY.unpack(totals.keys, "hour") >= timeline.counted_from[subject]
            segment = HOURLY.unpack(totals.keys, "segment")
            decisions = total(segment, present, HOURLY.limit("segment"))
        names = names_of_levels(view, subject, np.empty(0), range(0))
        fitted[subject] = Categories.fit(subject, counted, names, decisions)
    return fitted
