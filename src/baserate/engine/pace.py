"""How far one model may be judged, given the way in which its own events are delivered.

A stream's silence is evidence at once. Events that come in loads, as history or a nightly export
does, leave every input behind until its turn comes, and the wall clock ahead until the next load.
"""

from dataclasses import dataclass, field

import numpy as np

from baserate.config.time import DAY, HOUR, MINUTE, WEEK
from baserate.join.changes import Changes

# A load is overdue when this many times the period that it covers has passed.
_OVERDUE = 1.25
# An input gets an hour to take its turn in a day's load, and less in a smaller one.
_TURN_SHARE = HOUR / DAY
# Once decisions keep pace with the wall clock, a day's load is lived down in ten minutes.
_CATCHING_UP = DAY // (10 * MINUTE)
# Decisions that were this old on arrival are an archive, which the wall clock says nothing about.
_ARCHIVE_AGE = WEEK


@dataclass
class _Feed:
    """`time` is the events'; the others are the wall clock's."""

    time: int = 0
    moved_at: int = 0
    heard_at: int = 0
    awaited_from: int = 0

    def move(self, time: int, now: int) -> None:
        if time != self.time:
            self.time, self.moved_at = time, now


@dataclass
class _Delivery:
    """What has come since the last watermark. Its order and batching change nothing."""

    decisions: int = 0
    old_decisions: int = 0
    first_new: int | None = None
    has_labels: bool = False


@dataclass
class Pace:
    """Plain data. `pause` is the longest that a load may rest before it is taken to be over."""

    decisions: _Feed = field(default_factory=_Feed)
    labels: _Feed = field(default_factory=_Feed)
    clock: _Feed = field(default_factory=_Feed)  # The latest time of any model.
    delivery: _Delivery = field(default_factory=_Delivery)
    load_began: int = 0
    load_seen: int = 0
    # The period that the latest load of decisions covered, and the wait before that load.
    span: int = 0
    interval: int = 0

    def note(self, changes: Changes) -> None:
        delivery, reached = self.delivery, self.decisions.time
        delivery.has_labels |= changes.latest_label > 0
        if changes.decisions is not None:
            times = changes.decisions["ts"].to_numpy()
            delivery.decisions += len(times)
            delivery.old_decisions += int(np.count_nonzero(times < reached - HOUR))
            if len(new := times[times > reached]):
                first = int(new.min())
                delivery.first_new = min(first, delivery.first_new or first)

    def update(self, decided: int, labelled: int, clock: int, now: int, pause: int) -> None:
        """Take in what was noted, with the times that the inputs have now reached."""
        delivery, self.delivery = self.delivery, _Delivery()
        covered = 0 if delivery.first_new is None else max(0, decided - delivery.first_new)
        is_backdated = 2 * delivery.old_decisions > delivery.decisions
        moves = [
            (self.decisions, covered),
            (self.labels, labelled - self.labels.time),
            (self.clock, clock - self.clock.time),
        ]
        if is_backdated or any(_leaps(by, min(now - one.moved_at, pause)) for one, by in moves):
            self._see_load(now, pause)
        if delivery.decisions:
            self._measure_span(covered, is_backdated, now)
            self.decisions.heard_at = self.decisions.awaited_from = now
        if delivery.has_labels:
            self.labels.heard_at = self.labels.awaited_from = now
        self.decisions.move(decided, now)
        self.labels.move(labelled, now)
        self.clock.move(clock, now)

    def limit(self, now: int, pause: int) -> int:
        decisions = self.decisions
        if not decisions.time:
            return 0
        quiet = now - decisions.moved_at
        if self._is_archive:
            reached = self.clock.time
        else:
            reached = decisions.time + quiet * (quiet >= _OVERDUE * self.span)
        awaited = [one.time for one in (decisions, self.labels) if self._awaits(one, now, pause)]
        return min([reached, *awaited])

    @property
    def _is_archive(self) -> bool:
        return self.decisions.moved_at - self.decisions.time > _ARCHIVE_AGE

    def _see_load(self, now: int, pause: int) -> None:
        if now - self.load_seen >= pause:
            for feed in (self.decisions, self.labels):
                if not self._awaits(feed, now, pause):
                    feed.awaited_from = now
            self.load_began = now
        self.load_seen = now

    def _measure_span(self, covered: int, is_backdated: bool, now: int) -> None:
        waited = now - self.decisions.heard_at if self.decisions.heard_at else 0
        if not (is_backdated or _leaps(covered, waited)):
            self.span = max(0, self.span - _CATCHING_UP * waited)
        if not self.span:
            self.interval = waited
        # Years of history do not mean years until the next load.
        self.span = min(self.span + covered, max(DAY, self.interval))

    def _awaits(self, feed: _Feed, now: int, pause: int) -> bool:
        has_time = now - feed.awaited_from < max(pause, _TURN_SHARE * self.span)
        if 0 < feed.heard_at < self.load_began and not self._is_archive:  # Its turn is to come.
            return has_time or now - feed.heard_at < _OVERDUE * self.span
        return has_time and now - self.load_seen < pause


def _leaps(moved: int, waited: int) -> bool:
    """Whether events' time has outrun the wall clock by more than jitter explains."""
    return moved > 2 * waited + MINUTE
