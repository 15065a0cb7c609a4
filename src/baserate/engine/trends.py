"""One segment's course over time, for charts. A table has a row per period, by its start."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from baserate.arrays import Floats, Ints, ratio, total
from baserate.config.time import DAY, HOUR
from baserate.counts.features import Channel, Feature
from baserate.counts.names import ALL, OTHER
from baserate.counts.table import Entries, Layout
from baserate.counts.tallies import Tag
from baserate.counts.timeline import ARRIVAL, HOURLY, VALIDATION_HOUR
from baserate.counts.views import View
from baserate.quality.nowcast import Nowcast
from baserate.quality.sheet import Sheet
from baserate.shift.judge import Judge
from baserate.slices.conditions import Slice
from baserate.slices.studies import of_outcomes

# Enough for a share to within three points, and quick even for embeddings.
_ROWS_A_PERIOD = 1_000


@dataclass(frozen=True)
class Grid:
    """`count` periods of `step` each."""

    start: int
    step: int
    count: int

    @classmethod
    def over(cls, start: int, end: int, step: int, origin: int = 0) -> "Grid":
        """The periods that the span touches.

        >>> Grid.over(5, 21, step=10)
        Grid(start=0, step=10, count=3)
        """
        first = start - (start - origin) % step
        return cls(first, step, max(1, -((first - end) // step)))

    @property
    def end(self) -> int:
        return self.start + self.count * self.step

    @property
    def starts(self) -> Ints:
        return self.start + self.step * np.arange(self.count)

    @property
    def index(self) -> pd.DatetimeIndex:
        return pd.to_datetime(self.starts, unit="us", utc=True)

    def place(self, times: Ints) -> Ints:
        return (times - self.start) // self.step


def expected_roc_auc(view: View, nowcast: Nowcast, segment: str, grid: Grid) -> Floats:
    """Once the labels are in."""
    cells = view.cells(grid.start, grid.end, _code(view, segment))
    return Sheet(view, nowcast, cells, grid.place(cells.time), grid.count).roc_auc()


def labels_received(view: View, segment: str, grid: Grid) -> Floats:
    """By when they came, or in a segment by their own dates. Undefined before the first."""
    if segment == ALL:
        hours = grid.start // HOUR, grid.end // HOUR
        entries = view.counts.timeline.received.between(ARRIVAL, *hours)
        counts = _summed(entries, ARRIVAL, "known", grid)[0]
    else:
        tags = view.tags(grid.start, grid.end, _code(view, segment))
        counts = total(grid.place(tags.time), tags.count * (tags.action == Tag.ARRIVAL), grid.count)
    return np.where(counts.cumsum() > 0, counts, np.nan)


def feature_course(view: View, name: str, segment: str, grid: Grid) -> dict[Channel, Floats]:
    """A numeric feature's typical value and spread, and each share of a category or of nulls.

    The field of a segment has the shares of its values. All is undefined once the hourly counts
    have been dropped.
    """
    timeline = view.counts.timeline
    feature = next((one for one in timeline.features if one.name == name), None)
    if feature is None:
        return _mix(view, name, grid)
    first = max(grid.start // HOUR, feature.rescaled_at, timeline.counted_from[name], 1)
    entries = timeline.channel_sums.between(HOURLY, first, max(first, grid.end // HOUR))
    entries = entries[HOURLY.unpack(entries.keys, "segment") == _code(view, segment)]
    columns = [1 + timeline.channels.index(one) for one in feature.channels]
    own = Entries(entries.keys, entries.sums[:, [0, *columns]])
    count, *sums = _summed(own, HOURLY, "hour", grid)
    shares = [ratio(one, count) for one in sums]
    if feature.categories is None:
        shares[:2] = _value_and_spread(feature, *(ratio(one, count - sums[2]) for one in sums[:2]))
    return dict(zip(feature.channels, shares, strict=True))


def slice_outcomes(view: View, judge: Judge, where: list[dict[str, Any]], grid: Grid) -> Floats:
    """A slice's known positives over those that should be known, as far back as the sample goes."""
    if not (reference := judge.schedule.reference):
        return np.full(grid.count, np.nan)
    rows = of_outcomes(view, (grid.start, grid.end), reference.expectation)
    inside = Slice.from_json(where, view.model).holds(rows.table)
    place = grid.place(rows.table["ts"].to_numpy())
    positives, expected = (
        total(place, one * inside, grid.count)
        for one in (rows.weight * rows.is_case, rows.expected)
    )
    return ratio(positives, expected)


def unusual_share(view: View, judge: Judge, incident: str, grid: Grid) -> Floats:
    """Of the decisions, those that an open incident's detector picks out, if it reads rows."""
    shares = np.full(grid.count, np.nan)
    key = next((key for key, one in judge.incidents.shown.items() if one.id == incident), "")
    for place, start in enumerate(grid.starts.tolist() if key else ()):
        rows = view.sampled_decisions(start, start + grid.step)
        if len(rows):
            rows = rows.take(np.arange(0, len(rows), -(-len(rows) // _ROWS_A_PERIOD)))
            if (degree := judge.detectors.unusual(key, rows)) is None:
                break
            shares[place] = np.average(degree > 0, weights=rows["weight"].to_numpy())
    return shares


def _value_and_spread(feature: Feature, mean: Floats, mean_square: Floats) -> list[Floats]:
    """In the feature's own unit, though the moments are on its robust scale."""
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    low, high = (feature.original(mean + side * deviation) for side in (-1, 1))
    return [feature.original(mean), (high - low) / 2]


def _mix(view: View, field: str, grid: Grid) -> dict[Channel, Floats]:
    first = max(grid.start // HOUR, VALIDATION_HOUR + 1)
    entries = view.counts.timeline.volumes.between(HOURLY, first, grid.end // HOUR)
    codes, names = HOURLY.unpack(entries.keys, "segment"), view.counts.vocabulary.segments.names

    def decisions(code: int) -> Floats:
        return _summed(entries[codes == code], HOURLY, "hour", grid)[0]

    values = {int(code): names[code].removeprefix(f"{field}=") for code in np.unique(codes)}
    return {
        Channel(field, "category", value): ratio(decisions(code), decisions(0))
        for code, value in values.items()
        if value not in (names[code], OTHER)
    }


def _summed(entries: Entries, layout: Layout, hour: str, grid: Grid) -> list[Floats]:
    place = grid.place(layout.unpack(entries.keys, hour) * HOUR)
    return [total(place, column, grid.count) for column in entries.sums.T]


def _code(view: View, segment: str) -> int:
    return view.counts.vocabulary.segments.codes.get(segment, -1)


def hourly_from(view: View) -> int:
    """The midnight before which every figure is kept only by day."""
    tallies = view.counts.tallies
    return -(-max(tallies.cells_daily_before, tallies.others_daily_before) // DAY) * DAY
