"""The hourly counts of decisions and labels, and the rhythm of each, around a run of hours."""

from functools import cached_property

import numpy as np

from baserate.arrays import Floats, Ints, grid_total
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.table import Table
from baserate.counts.timeline import (
    ARRIVAL,
    FLOW_HOURS,
    HOURLY,
    PULSE,
    PULSES_PER_HOUR,
    VOLUME_SEGMENTS,
    Timeline,
)
from baserate.counts.views import View
from baserate.shift.stats.deliveries import DAY, PERIODS, WEEK
from baserate.shift.stats.rhythm import Rhythm

# A series by action ends with their total.
EVERY_ACTION = MAX_ACTIONS
# How far back counts by segment and action are read. Totals go back for `FLOW_HOURS`.
LOOK_BACK = (PERIODS + 1) * WEEK + DAY


class Traffic:
    """Counts are by hour from `first`, and then by segment or action."""

    def __init__(self, view: View, hours: range) -> None:
        self._timeline, self._calendar = view.counts.timeline, view.model.calendar
        self.first = hours.start // DAY * DAY + DAY - FLOW_HOURS
        self._recent = hours.start - LOOK_BACK
        self._end = hours[-1] // DAY * DAY + DAY
        self._rhythms: dict[tuple[str, int, int], Rhythm] = {}

    @cached_property
    def pulses(self) -> Floats:
        pulses = self._timeline.pulses.between(PULSE, max(self.first, 1), self._end)
        place = PULSE.unpack(pulses.keys, "hour") - self.first, PULSE.unpack(pulses.keys, "pulse")
        return grid_total(place, pulses.sums[:, 0], (self._end - self.first, PULSES_PER_HOUR))

    @cached_property
    def decisions(self) -> Floats:
        return np.asarray(self.pulses @ np.ones(PULSES_PER_HOUR))

    @cached_property
    def _received(self) -> Floats:
        return labels_by_hour(self._timeline.received, self.first, self._end)

    @cached_property
    def labelled_actions(self) -> list[int]:
        """Their total first."""
        return [EVERY_ACTION, *np.flatnonzero(self._received[:, :-1].any(axis=0)).tolist()]

    def by_segment(self, start: int, end: int) -> Floats:
        """Decisions, from no further back than `LOOK_BACK`."""
        return self._by_segment[start - self._recent : end - self._recent]

    def by_action(self, start: int, end: int) -> Floats:
        """The same."""
        return self._by_action[start - self._recent : end - self._recent]

    def received(self, start: int, end: int) -> Floats:
        """Labels, by action."""
        return self._received[max(start - self.first, 0) : end - self.first]

    def of_decisions(self, segment: int, now: int) -> Rhythm:
        key, midnight = ("decisions", segment, now // DAY), now // DAY * DAY + DAY
        if key not in self._rhythms:
            if segment:
                hourly = self.by_segment(midnight - LOOK_BACK, midnight)[:, segment]
            else:
                hourly = self.decisions[: midnight - self.first][-FLOW_HOURS:]
            self._rhythms[key] = self._rhythm(hourly, midnight)
        return self._rhythms[key]

    def of_labels(self, action: int, now: int, since: int) -> Rhythm:
        """What was received before the hour `since` is not gone by."""
        key, midnight = (f"labels since {since}", action, now // DAY), now // DAY * DAY + DAY
        if key not in self._rhythms:
            start = min(max(midnight - FLOW_HOURS, since), midnight - DAY)
            hourly = self.received(start, midnight)[:, action]
            self._rhythms[key] = self._rhythm(hourly, midnight)
        return self._rhythms[key]

    def _rhythm(self, hourly: Floats, end: int) -> Rhythm:
        return Rhythm(hourly, end, self._calendar.special(np.arange(end - len(hourly), end)))

    @cached_property
    def _by_segment(self) -> Floats:
        return decisions_by_segment(self._timeline, self._recent, self._end)

    @cached_property
    def _by_action(self) -> Floats:
        return decisions_by_action(self._timeline, self._recent, self._end)


def decisions_by_segment(timeline: Timeline, first: int, end: int) -> Floats:
    hour, segment, _, count = _volumes(timeline, first, end)
    return grid_total((hour, segment), count, (end - first, VOLUME_SEGMENTS))


def decisions_by_action(timeline: Timeline, first: int, end: int) -> Floats:
    hour, segment, action, count = _volumes(timeline, first, end)
    return grid_total((hour, action), count * (segment == 0), (end - first, MAX_ACTIONS))


def _volumes(timeline: Timeline, first: int, end: int) -> tuple[Ints, Ints, Ints, Floats]:
    volumes = timeline.volumes.between(HOURLY, max(first, 1), end)
    hour, segment, action = (
        HOURLY.unpack(volumes.keys, name) for name in ("hour", "segment", "action")
    )
    return hour - first, segment, action, volumes.sums[:, 0]


def labels_by_hour(table: Table, first: int, end: int) -> Floats:
    """A table of `ARRIVAL` keys, by hour and action."""
    arrivals = table.between(ARRIVAL, max(first, 1), end)
    place = ARRIVAL.unpack(arrivals.keys, "known") - first, ARRIVAL.unpack(arrivals.keys, "action")
    by_action = grid_total(place, arrivals.sums[:, 0], (end - first, MAX_ACTIONS))
    return np.column_stack([by_action, by_action.sum(axis=1)])


def labels_due(timeline: Timeline, action: int, end: int) -> tuple[Floats, int]:
    """The labels that the decisions before `end` should bring in each hour from `LOOK_BACK` before
    it, at the delays seen since then; and the median of those delays."""
    arrivals = timeline.arrivals.between(ARRIVAL, max(end - LOOK_BACK, 1), end)
    ages, actions = (ARRIVAL.unpack(arrivals.keys, name) for name in ("age", "action"))
    counts = arrivals.sums[:, 0] * ((actions == action) | (action == EVERY_ACTION))
    oldest = int(ages.max(initial=0))
    by_age = grid_total((actions, ages), counts, (MAX_ACTIONS, oldest + 1))
    decided = decisions_by_action(timeline, end - LOOK_BACK - oldest, end)
    due = np.zeros(LOOK_BACK + oldest)
    for code in np.flatnonzero(by_age.any(axis=1)):
        brought = np.convolve(decided[:, code], by_age[code])[oldest:]
        due += brought * by_age[code].sum() / max(brought[:LOOK_BACK].sum(), 1)
    arrived = np.cumsum(by_age.sum(axis=0))
    return due, int(np.searchsorted(arrived, arrived[-1] / 2))
