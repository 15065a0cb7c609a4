"""Label-free signals of features: level, spread, nulls, category shares and new categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, Mask, grid_total, ratio
from baserate.counts.features import LEVELS, MISSING_LEVEL, Channel, level_values
from baserate.counts.timeline import HOURLY, LEVEL, Timeline
from baserate.shift.stats.scanner import MIN_DECISIONS, Noise, Series, moments
from baserate.shift.stats.segments import TestedSegments

# Below these a change is not worth an incident: in standard deviations, as a share of the
# variance, and as shares of the decisions.
_MIN_EFFECT = {"value": 0.15, "square": 0.6, "category": 0.07, "missing": 0.1, "unseen": 0.05}
# A share this small stands in for none; this spread, in channel units, for a constant feature.
_RARE, _LEAST_VARIANCE = 2e-3, 1e-4


@dataclass(frozen=True)
class FeatureSignals:
    channels: list[Channel]
    histograms: Floats  # The reference's, by feature and level.
    # Of each channel's feature, if numeric: by segment and channel.
    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, timeline: Timeline, segments: TestedSegments, first: int, end: int) -> Self:
        sums, counts = (part.sum(axis=0) for part in _channel_sums(timeline, segments, first, end))
        channels = timeline.channels
        value = np.flatnonzero([channel.aspect == "value" for channel in channels])
        mean, deviation = np.zeros_like(sums), np.ones_like(sums)
        mean[:, value] = mean[:, value + 1] = ratio(sums, counts, 0)[:, value]
        variance = ratio(sums, counts, 0)[:, value + 1] - mean[:, value] ** 2
        # A segment in which a feature hardly varies is still judged on the scale of the whole.
        variance = np.maximum(variance, np.maximum(variance[0], _LEAST_VARIANCE))
        deviation[:, value] = deviation[:, value + 1] = np.sqrt(variance)
        unseen = [Channel(one.name, "unseen") for one in timeline.features if one.categories]
        return cls([*channels, *unseen], histograms(timeline, first, end), mean, deviation)

    def aspect(self, aspect: str) -> Mask:
        return np.array([channel.aspect == aspect for channel in self.channels], bool)

    def series(self, timeline: Timeline, segments: TestedSegments, first: int, end: int) -> Series:
        counted = self.mean.shape[1]
        sums, counts = (
            part[..., :counted] for part in _channel_sums(timeline, segments, first, end)
        )
        value = np.flatnonzero(self.aspect("value"))
        mean, deviation, present = self.mean[:, value], self.deviation[:, value], counts[..., value]
        centred = sums[..., value] - present * mean
        sums[..., value + 1] = (
            sums[..., value + 1] - mean * (2 * centred + present * mean)
        ) / deviation**2
        sums[..., value] = centred / deviation

        padding = ((0, 0), (0, 0), (0, len(self.channels) - counted))
        sums, counts = np.pad(sums, padding), np.pad(counts, padding)
        levels = timeline.levels.between(LEVEL, first, end)
        hour, feature, level = (
            LEVEL.unpack(levels.keys, name) for name in ("hour", "feature", "level")
        )
        names = [one.name for one in timeline.features]
        for index in range(counted, len(self.channels)):
            code = names.index(self.channels[index].feature)
            own = feature == code
            new = (self.histograms[code, level[own]] <= 0) & (level[own] != MISSING_LEVEL)
            place, weights = (hour[own] - first,), levels.sums[own, 0]
            sums[:, 0, index] = grid_total(place, weights * new, (end - first,))
            counts[:, 0, index] = grid_total(place, weights, (end - first,))
        return Series(first, sums, counts)

    @property
    def min_effect(self) -> Floats:
        return np.array([_MIN_EFFECT[channel.aspect] for channel in self.channels])

    def noise(self, timeline: Timeline, series: Series) -> Noise:
        share = ratio(series.sums.sum(axis=0), series.counts.sum(axis=0), 0).clip(0, 1)
        variance, jump = np.maximum(share * (1 - share), _RARE), 1 - 2 * share
        numeric = [code for code, one in enumerate(timeline.features) if not one.categories]
        value = np.flatnonzero(self.aspect("value"))
        standard = (level_values() - self.mean[0, value, None]) / self.deviation[0, value, None]
        present = self.histograms[numeric, :MISSING_LEVEL]
        for columns, values in ((value, standard), (value + 1, standard**2)):
            _, own_variance, jump[:, columns] = moments(values, present)
            variance[:, columns] = np.maximum(own_variance, 1)
        is_rate = np.zeros(len(self.channels), bool)
        return Noise(variance, jump, is_rate, np.full_like(jump, MIN_DECISIONS))


def histograms(timeline: Timeline, first: int, end: int) -> Floats:
    """Decisions by feature and level."""
    levels = timeline.levels.between(LEVEL, first, end)
    place = LEVEL.unpack(levels.keys, "feature"), LEVEL.unpack(levels.keys, "level")
    return grid_total(place, levels.sums[:, 0], (len(timeline.features), LEVELS))


def _channel_sums(
    timeline: Timeline, segments: TestedSegments, first: int, end: int
) -> tuple[Floats, Floats]:
    """By hour, segment and channel: the sums, and how many decisions each is over."""
    entries, hour, place = segments.select(
        timeline.channel_sums.between(HOURLY, first, end).reduced()
    )
    sums = np.zeros(
        (end - first, segments.below(timeline.watched_segments), timeline.channel_sums.width)
    )
    sums[hour - first, place] = entries.sums
    decisions, sums = sums[..., :1], sums[..., 1:]
    channels = timeline.channels
    missing: Ints = np.array([channels.index(Channel(one.feature, "missing")) for one in channels])
    of_present = np.array([one.aspect != "missing" for one in channels])
    counted = np.arange(first, end)[:, None, None] >= [
        timeline.counted_from[one.feature] for one in channels
    ]
    return sums * counted, (decisions - sums[..., missing] * of_present) * counted
