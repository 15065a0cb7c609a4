"""Which of one classifier's decisions are forgotten, and so can no longer be told from repeats.

Only a day that has had decisions can have lost any. So history for any other day is safe to count,
however old it is, and is then held for long enough that the rest of its load can follow.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.config.time import DAY, HOUR, WEEK

# Nothing is forgotten until both inputs passed it this long ago, so a backlog may come unsorted.
FORGET_AFTER = HOUR
# From a day's first record, if it came as history: time to notice and send what was left out.
HISTORY_HELD_FOR = WEEK
# How long a silent label feed holds back forgetting, in the decisions' own time.
LABEL_SILENCE_CAP = 400 * DAY
# A model with no decisions for this long is out of use, and its labels are no longer awaited.
_RETIRED_AFTER = 30 * DAY
# What the inputs have passed is noted this many times in `FORGET_AFTER`.
_SAMPLES = 4
EVERY_DAY = 1 << 20


@dataclass
class Retention:
    """Plain data. Days are numbered from 1970, and `now` is the wall time, or 0 until known."""

    passed: int = 0  # Decisions are forgotten `labels.keep` behind this, unless they are held.
    samples: list[tuple[int, int]] = field(default_factory=list)  # (now, what will be `passed`).
    now: int = 0
    latest_label: int = 0  # Of those that found their decision; others may be another model's.
    decided_at: int = 0  # The wall time of the latest decision.
    seen: set[int] = field(default_factory=set)
    # For state from before `seen` was kept: any day from the one until the other may have been.
    seen_from: int = 0
    seen_before: int = 0
    held: dict[int, int] = field(default_factory=dict)  # Each day, and the `now` of its first row.

    def advance(self, forget_before: int, now: int) -> None:
        """A `now` that is repeated changes nothing, so neither does batching."""
        if now <= self.now:
            return
        self.now, self.decided_at = now, self.decided_at or now
        self.seen_before = min(self.seen_before, now // DAY + 1)
        if not self.samples or now - self.samples[-1][0] >= FORGET_AFTER // _SAMPLES:
            self.samples.append((now, min(forget_before, self._labelled_until(forget_before))))
        while now - self.samples[0][0] > FORGET_AFTER:
            self.passed = max(self.passed, self.samples.pop(0)[1])
        stamped = ((day, since or now) for day, since in self.held.items())
        self.held = {day: since for day, since in stamped if now - since < HISTORY_HELD_FOR}

    def admit(self, days: Iterable[int], keep: int, are_labels: bool = False) -> None:
        """Call with the days of some records, in order, before they are joined."""
        for day in days:
            self.decided_at = self.decided_at if are_labels else self.now
            if self._has_seen(day):
                continue
            if not (are_labels or self._has_decisions):  # Until now it has gone by other models.
                self.passed, self.samples = 0, []
            is_late = day * DAY < max(self.passed - keep, self.now - 2 * DAY)
            # The first day of a stream is the one that history will have to complete.
            if is_late or not self.now or not (are_labels or self._has_seen(day - 1)):
                self.held[day] = self.held.get(day, self.now) if are_labels else self.now
            if not are_labels:
                self.seen.add(day)

    def is_before(self, times: Ints, time: int, reach: int = 0) -> Mask:
        """Which are before `time`, and further than `reach` from every day that is held."""
        old: Mask = times < time
        if self.held and old.any():
            days = np.array(sorted(self.held))
            first, last = (times[old] - reach) // DAY, (times[old] + reach) // DAY
            old[old] = days.searchsorted(first) == days.searchsorted(last, side="right")
        return old

    def open_from(self, history: int) -> int:
        """`passed`, or the first day held. One that is past `history` has no figures to change."""
        starts = (day * DAY for day in self.held)
        return min([self.passed, *(one for one in starts if one > self.passed - history)])

    def recall(self, earlier: "Retention") -> None:
        """Take in what an earlier self knew, of records that can no longer be read again."""
        self.held = {day: since for day, since in self.held.items() if not earlier._has_seen(day)}
        self.held |= {day: since for day, since in earlier.held.items() if self._holds(since)}
        self.seen |= earlier.seen
        self.seen_before = max(self.seen_before, earlier.seen_before)
        self.passed = max(self.passed, earlier.passed)
        self.latest_label = max(self.latest_label, earlier.latest_label)

    @property
    def _has_decisions(self) -> bool:
        return bool(self.seen or self.seen_before)

    def _holds(self, since: int) -> bool:
        return not since or self.now - since < HISTORY_HELD_FOR

    def _has_seen(self, day: int) -> bool:
        return self.seen_from <= day < self.seen_before or day in self.seen

    def _labelled_until(self, forget_before: int) -> int:
        if not self._has_decisions or self.now - self.decided_at > _RETIRED_AFTER:
            return forget_before
        last_day = max(self.seen, default=self.seen_before)
        return max(self.latest_label, last_day * DAY - LABEL_SILENCE_CAP)


def days_of(times: Ints) -> list[int]:
    if not len(times):
        return []
    first, last = int(times.min()) // DAY, int(times.max()) // DAY
    if first == last:
        return [first]
    return [first + day for day in np.flatnonzero(np.bincount(times // DAY - first)).tolist()]
