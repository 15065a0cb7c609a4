"""The rhythms of decisions and labels over a run of hours."""

import numpy as np

from baserate.arrays import Floats, grid_total
from baserate.config.time import HOUR
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.table import Table
from baserate.counts.timeline import ARRIVAL, HOURLY, PULSE, PULSES_PER_HOUR, VOLUME_SEGMENTS
from baserate.counts.views import View
from baserate.shift.stats.rhythm import LOOK_BACK, Rhythm

# A series by action ends with their total.
EVERY_ACTION = MAX_ACTIONS


class Traffic:
    """`decisions` is by segment; `actions`, `labels` and `deliveries` are by action."""

    def __init__(self, view: View, hours: range) -> None:
        timeline, first = view.counts.timeline, hours.start - LOOK_BACK
        self.view, self.first, self.start = view, first, (view.counts.start or 0) // HOUR
        length = hours.stop - first
        volumes = timeline.volumes.between(HOURLY, max(first, 1), hours.stop)
        hour, segment, action = (
            HOURLY.unpack(volumes.keys, name) for name in ("hour", "segment", "action")
        )
        counts = volumes.sums[:, 0]
        segments = min(len(view.counts.vocabulary.segments), VOLUME_SEGMENTS)
        by_segment = grid_total((hour - first, segment), counts, (length, segments))
        by_action = grid_total(
            (hour - first, action), counts * (segment == 0), (length, MAX_ACTIONS)
        )
        received = labels_by_hour(timeline.received, first, hours.stop)
        self.decisions = Rhythm(by_segment, first, self.start)
        self.actions = Rhythm(_with_total(by_action), first, self.start)
        self.labels = Rhythm(received, first, self.start)
        self.deliveries = Rhythm((received > 0).astype(np.float64), first, self.start)

        pulses = timeline.pulses.between(PULSE, max(first, 1), hours.stop)
        place = PULSE.unpack(pulses.keys, "hour") - first, PULSE.unpack(pulses.keys, "pulse")
        self.pulses = grid_total(place, pulses.sums[:, 0], (length, PULSES_PER_HOUR)).ravel()


def labels_by_hour(table: Table, first: int, end: int) -> Floats:
    """A table of `ARRIVAL` keys, by hour and action."""
    arrivals = table.between(ARRIVAL, max(first, 1), end)
    place = ARRIVAL.unpack(arrivals.keys, "known") - first, ARRIVAL.unpack(arrivals.keys, "action")
    return _with_total(grid_total(place, arrivals.sums[:, 0], (end - first, MAX_ACTIONS)))


def _with_total(by_action: Floats) -> Floats:
    return np.column_stack([by_action, by_action.sum(axis=1)])
