"""Windows over every decision whose labels may still be news, on the labels' own clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.counts.views import View
from baserate.shift.reference import Reference
from baserate.shift.signals.label_arrival import DECISIONS, POSITIVE_IN, LabelsDue
from baserate.shift.signals.label_rows import Blocks
from baserate.shift.signals.labels import EVERY_SEGMENT, Calibration, LabelCohorts, Moments
from baserate.shift.stats.clock import Clock

# Decisions are told apart by the hour for two days and the rest of a third, and then by the day.
_HOURLY = 48
# An action's labels have begun to come at this share, and it matters from this share of evidence.
_BEGUN, _MATTERS = 0.25, 0.1


class LabelHistory:
    """Prepared once for a run of hours, which are then read in order."""

    def __init__(
        self, view: View, reference: Reference, timing_spread: Floats, hours: range
    ) -> None:
        timeline, last = view.counts.timeline, hours[-1]
        self.reference, self._reach = reference, reference.reach(view.model)
        first, cut = self.bounds(hours.start)
        self.due = LabelsDue(timeline, reference.delay, timing_spread, range(first, last + 1), last)
        self.hourly, self.daily = (
            LabelCohorts(timeline, reference.segments, reference.crossing, blocks, last)
            for blocks in (
                Blocks(range(cut, last + 1), 1),
                Blocks(range(first, self.bounds(last)[1]), 24),
            )
        )
        self.worth = reference.hours_worth(view.alerting)
        arrived = reference.delay.arrived[:, 1]
        self.begun_after = (arrived >= _BEGUN * arrived[:, -1:]).argmax(axis=1)

    def bounds(self, now: int) -> tuple[int, int]:
        """The first hour that is judged, and the first that is a block by itself."""
        first = max(min(self.reference.judged_from, now), (now + 1 - self._reach) // 24 * 24)
        return first, max(first, (now + 1 - _HOURLY) // 24 * 24)

    def at(self, now: int) -> "LabelWindows":
        self.hourly.admit(now)
        self.daily.admit(now)
        return LabelWindows(self, now)


@dataclass(frozen=True)
class _Zone:
    cohorts: LabelCohorts
    starts: Ints  # Of its blocks in reach, falling.
    due: Floats

    @cached_property
    def edges(self) -> Ints:
        """The end of its latest block, then each block."""
        blocks = self.cohorts.blocks.of(self.starts)
        return np.concatenate([blocks[:1] + 1 if len(blocks) else [0], blocks])


class LabelWindows:
    """As of one hour."""

    def __init__(self, history: LabelHistory, now: int) -> None:
        first, cut = history.bounds(now)
        self._zones = [
            _Zone(one, one.blocks.starts(*hours)[::-1], history.due.at(now, one.blocks))
            for one, hours in ((history.hourly, (cut, now + 1)), (history.daily, (first, cut)))
        ]
        due = np.concatenate([zone.due[zone.edges[1:]] for zone in self._zones])
        whole = due[..., DECISIONS] * history.worth[: due.shape[1]]
        matters = np.flatnonzero(whole.sum(axis=0) > _MATTERS * whole.sum())
        begun = (history.due.deliveries(now) + 1 - history.begun_after)[matters]
        self.clock = Clock(
            np.concatenate([zone.starts for zone in self._zones]),
            (whole * due[..., POSITIVE_IN]).sum(axis=1).cumsum(),
            max(int(begun.min(initial=now + 1)), first),
        )

    def moments(
        self, starts: Ints, calibration: Calibration, index: int = EVERY_SEGMENT
    ) -> Moments:
        """Of the windows from each of `starts`, to the nearest block. Later than now is empty."""
        depth = (self.clock.index(starts) + 1) * (starts <= self.clock.starts[0])
        depths = np.array([0, *sorted(set(depth.tolist()))])
        parts, passed = [], 0
        for zone in self._zones:
            edges = zone.edges.take(depths - passed, mode="clip")
            parts.append(zone.cohorts.moments(edges, zone.due, calibration, index))
            passed += len(zone.starts)
        return (parts[0] + parts[1]).running()[depths[1:].searchsorted(depth)]
