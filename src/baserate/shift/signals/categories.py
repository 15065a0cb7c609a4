"""The values of a categorical feature that have no channel, and those of a segment field.

The commonest get a signal each. The others are pooled, as in group testing: a value that surges or
dies moves its pool, and is then picked out of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, Mask, ratio, total
from baserate.counts.features import MISSING_LEVEL, Channel
from baserate.counts.rows import DECIDED
from baserate.counts.table import Entries, Layout
from baserate.counts.timeline import HOURLY, LEVEL, MINOR, VOLUME_SEGMENTS
from baserate.counts.views import View

# A level is a feature's histogram level, or the code of the first segment with a field's value.
VALUE = Layout(hour=21, segment=15, level=15)
# Signals are dense by hour and segment, which is what limits their number.
_FOLLOWED = 8
# A value that takes its share from all the others still moves its pool by three quarters of that.
_POOLS = 4


@dataclass(frozen=True)
class Categories:
    """One subject's values as the reference saw them."""

    channels: list[Channel]  # The last is for unseen values.
    levels: Ints  # Those that were seen, rising.
    places: Ints  # Of each level in `channels`.
    usual: Entries  # Each level's share of its segment's decisions, under hour 0.

    @classmethod
    def fit(cls, subject: str, counted: Entries, names: dict[int, str], decisions: Floats) -> Self:
        """`decisions` are by segment code. A level with no name is never followed by itself."""
        counted = Entries(VALUE.replace(counted.keys, "hour", 0), counted.sums).reduced()
        segment = VALUE.unpack(counted.keys, "segment")
        levels, sizes = counted.keys[segment == 0], counted.sums[segment == 0, 0]
        # Codes depend on the order of arrival, and names do not.
        ranked = [
            level
            for *_, level in sorted(
                (level not in names, -size, names.get(level, ""), level)
                for level, size in zip(levels.tolist(), sizes.tolist(), strict=True)
            )
        ]
        channels = [
            Channel(subject, "category", names[one]) for one in ranked[:_FOLLOWED] if one in names
        ]
        followed, pools = len(channels), min(_POOLS, len(ranked) - len(channels))
        channels += [Channel(subject, "pool", str(pool)) for pool in range(pools)]
        places = np.argsort(ranked)
        places = np.where(places < followed, places, followed + places % max(pools, 1))
        usual = Entries(counted.keys, ratio(counted.sums, decisions[segment, None], 0))
        return cls([*channels, Channel(subject, "unseen")], levels, places, usual)

    def place(self, levels: Ints) -> Ints:
        places = np.full(VALUE.limit("level"), len(self.channels) - 1)
        places[self.levels] = self.places
        return places[levels]

    def shares(self, segment: int) -> Floats:
        """By level. Those of `all` stand in for a segment that came later."""
        codes = VALUE.unpack(self.usual.keys, "segment")
        return by_level(self.usual[codes == (segment if segment in codes else 0)])

    def members(self, channel: Channel) -> Mask:
        return np.asarray(
            self.place(np.arange(VALUE.limit("level"))) == self.channels.index(channel)
        )


def by_level(counted: Entries) -> Floats:
    return total(VALUE.unpack(counted.keys, "level"), counted.sums[:, 0], VALUE.limit("level"))


class ValueCounts:
    """Some hours' decisions under `VALUE` keys, for any subject."""

    def __init__(self, view: View, first: int, end: int) -> None:
        self._view, self._hours, timeline = view, (first, end), view.counts.timeline
        self._codes = {one.name: code for code, one in enumerate(timeline.features)}
        categorical = np.array([one.categories is not None for one in timeline.features], bool)
        parts = [timeline.minor_levels.between(MINOR, first, end)]
        for part in timeline.levels.slices(LEVEL, first, end) if categorical.any() else ():
            part = part[categorical[LEVEL.unpack(part.keys, "feature")]]
            fields = {name: LEVEL.unpack(part.keys, name) for name in ("hour", "feature", "level")}
            parts.append(Entries(MINOR.pack(**fields), part.sums))
        self._levels = Entries.concat(parts, 1)
        self._feature = MINOR.unpack(self._levels.keys, "feature")

    def of(self, subject: str) -> Entries:
        if subject not in self._codes:
            return self._of_field(subject)
        feature = self._view.counts.timeline.features[self._codes[subject]]
        own = self._levels[self._feature == self._codes[subject]]
        fields = {name: MINOR.unpack(own.keys, name) for name in ("hour", "segment", "level")}
        minor = (fields["level"] >= feature.first_minor_level) & (fields["level"] != MISSING_LEVEL)
        return Entries(VALUE.pack(**fields), own.sums)[minor]

    def _of_field(self, field: str) -> Entries:
        timeline, levels = self._view.counts.timeline, field_levels(self._view, field)
        table = timeline.scores if (levels[VOLUME_SEGMENTS:] > 0).any() else timeline.volumes
        decided = table.between(HOURLY, *self._hours)
        level = levels[HOURLY.unpack(decided.keys, "segment")]
        keys = VALUE.pack(hour=HOURLY.unpack(decided.keys, "hour"), level=level)
        own = (level > 0) & (HOURLY.unpack(decided.keys, "outcome") == DECIDED)
        return Entries(keys, decided.sums[:, :1])[own]


def mixed_fields(view: View) -> list[str]:
    """The segment fields whose mix is watched here, as it is not that of a feature too."""
    features = {one.name for one in view.counts.timeline.features}
    return [name for name in view.model.segment_fields if name not in features]


def field_levels(view: View, field: str) -> Ints:
    """By segment code: the level of its value, in one segmentation that has the field, or 0."""
    crossing = min((one for one in view.model.segments if field in one), key=len, default=())
    conditions, first = view.counts.vocabulary.segments.conditions, dict[str, int]()
    levels = np.zeros(len(conditions), np.int64)
    for code, own in enumerate(map(dict, conditions)):
        if field in own:
            levels[code] = first.setdefault(own[field], code) * (tuple(own) == crossing)
    return levels


def names_of_levels(view: View, subject: str, counts: Floats, hours: range) -> dict[int, str]:
    """Those that can be named, of a feature or a segment field."""
    for feature in view.counts.timeline.features:
        if feature.name == subject:
            return feature.names_of_levels(counts, hours)
    conditions = map(dict, view.counts.vocabulary.segments.conditions)
    return {code: own[subject] for code, own in enumerate(conditions) if subject in own}
