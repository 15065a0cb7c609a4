"""Which labels should have come by now, for each block of decisions and each action."""

import numpy as np
from numba import njit

from baserate.arrays import Floats, Ints, grid_total
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.timeline import ARRIVAL, HOURLY, Timeline
from baserate.quality.delay import Delay
from baserate.shift.signals.label_rows import Blocks

# The last axis of `LabelsDue.at`. A block is judged among the labels that came if `AMONG_LABELLED`,
# and otherwise by its positives against those due; `TIMING_ERROR` is that of the chosen way.
NEGATIVE_IN, POSITIVE_IN, NEGATIVE_ERROR, TIMING_ERROR, AMONG_LABELLED, MOSTLY_IN, DECISIONS = (
    range(7)
)
# Fewer negatives than this are too few to set the positives against.
_ENOUGH_NEGATIVES = 0.1


class LabelsDue:
    def __init__(
        self, timeline: Timeline, delay: Delay, timing_spread: Floats, hours: range, now: int
    ) -> None:
        """For the decisions of these `hours`, as of any hour up to `now`."""
        self._first, self._spread = hours.start, timing_spread
        curves = np.concatenate([delay.arrived, delay.timing_error(timing_spread).arrived], axis=1)
        self._curves = np.ascontiguousarray(curves.transpose(0, 2, 1))
        self._deliveries = _deliveries(timeline, hours.start, now)
        volumes = timeline.volumes.between(HOURLY, hours.start, hours.stop)
        volumes = volumes[HOURLY.unpack(volumes.keys, "segment") == 0]
        hour, action = (HOURLY.unpack(volumes.keys, name) for name in ("hour", "action"))
        shape = len(hours), int(action.max(initial=0)) + 1
        self._decisions = grid_total((hour - hours.start, action), volumes.sums[:, 0], shape)

    def deliveries(self, now: int) -> Ints:
        """By action: the latest hour in which its labels came."""
        return np.asarray(self._deliveries[now - self._first])

    def at(self, now: int, blocks: Blocks) -> Floats:
        due = np.zeros((len(blocks), self._decisions.shape[1], DECISIONS + 1))
        _average(
            self._decisions[blocks.hours.start - self._first : blocks.hours.stop - self._first],
            blocks.hours.start, blocks.length, self.deliveries(now),
            self._curves, self._spread, due,
        )  # fmt: skip
        return due


def _deliveries(timeline: Timeline, first: int, now: int) -> Ints:
    arrivals = timeline.arrivals.between(ARRIVAL, first, now + 1)
    place = ARRIVAL.unpack(arrivals.keys, "known") - first, ARRIVAL.unpack(arrivals.keys, "action")
    came = grid_total(place, arrivals.sums[:, 0], (now + 1 - first, MAX_ACTIONS)) > 0
    return np.maximum.accumulate(np.where(came, np.arange(first, now + 1)[:, None], -1), axis=0)


@njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _average(
    decisions: Floats,
    first: int,
    length: int,
    deliveries: Ints,
    curves: Floats,
    timing_spread: Floats,
    due: Floats,
) -> None:
    for hour in range(first, first + len(decisions)):
        block = hour // length - first // length
        for action in range(decisions.shape[1]):
            count = decisions[hour - first, action]
            if count != 0:
                age = min(max(deliveries[action] - hour + 1, 0), curves.shape[1] - 1)
                due[block, action, DECISIONS] += count
                for column in range(curves.shape[2]):
                    due[block, action, column] += count * curves[action, age, column]
    for by_action in due:
        for action, own in enumerate(by_action):
            for column in range(curves.shape[2]):
                own[column] /= max(own[DECISIONS], 1)
            own[MOSTLY_IN] = own[NEGATIVE_IN] > curves[action, -1, NEGATIVE_IN] / 2
            if own[NEGATIVE_IN] >= _ENOUGH_NEGATIVES:
                # Among the labels that came, a delay or a loss that both classes share is no
                # evidence. So that way is taken, unless the negatives are just now arriving.
                shared = own[POSITIVE_IN] * own[NEGATIVE_ERROR] / own[NEGATIVE_IN]
                error = own[TIMING_ERROR] - shared
                if abs(error) <= own[TIMING_ERROR] + timing_spread[action] * own[POSITIVE_IN]:
                    own[TIMING_ERROR], own[AMONG_LABELLED] = error, 1
