"""Everything that is counted for one classifier."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa

from baserate.config import Model
from baserate.config.time import DAY, HOUR
from baserate.counts.frontier import Frontier
from baserate.counts.rows import Rows, Vocabulary
from baserate.counts.tallies import Tallies
from baserate.counts.timeline import Timeline
from baserate.events.batches import concat, take
from baserate.join.changes import Changes

# Features are scaled on the earliest decisions: this many, or this long, whichever ends first.
_SAMPLE_ROWS = 10_000
_SAMPLE_SPAN = 2 * DAY
# If judging is held up, the scales are fixed anyway rather than let the wait fill the memory.
_MAX_WAITING_ROWS = 500_000

_Key = TypeVar("_Key")


@dataclass
class Counts:
    tallies: Tallies
    timeline: Timeline = field(default_factory=Timeline)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    latest_decisions: Frontier = field(default_factory=Frontier)
    earliest_decisions: Frontier = field(default_factory=Frontier)  # Of negated times.
    latest_label: int = 0
    others_clock: int = 0  # How far other models on the same inputs have come.
    # Labels without a decision, by their day.
    unmatched: dict[int, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    # Rows that reach the timeline once their features have scales.
    waiting: list[pa.Table] = field(default_factory=list)

    @property
    def start(self) -> int | None:
        negated = self.earliest_decisions.time()
        return None if negated is None else -negated

    @property
    def latest_times(self) -> tuple[int, int]:
        """Of the decisions and of their labels; 0 before any."""
        return self.latest_decisions.time() or 0, self.latest_label

    def clock(self, model: Model) -> int | None:
        """The latest time accepted, leaving out a stray decision and its label."""
        decided = self.latest_decisions.time()
        if decided is None:
            return None
        plausible = self.latest_label <= decided + model.labels.keep
        return max(decided, self.latest_label * plausible, self.others_clock)

    def buckets_from(self, model: Model, now: int) -> int:
        """The midnight from which the sliding windows need each bucket, and not just whole days."""
        latest = min(now, self.latest_decisions.time() or now)
        return (latest - max(model.windows, default=0)) // DAY * DAY - DAY

    def add(self, changes: Changes, model: Model) -> None:
        notes = Counter(changes.notes)
        if changes.decisions is not None:
            signs = changes.decisions["sign"].to_numpy()
            times = changes.decisions["ts"].to_numpy()[signs > 0]
            self.latest_decisions.add(times)
            self.earliest_decisions.add(-times)
            notes["decisions"] = int(signs.sum())
            if self.timeline.features and self.timeline.unscaled(model):
                from_hour = (self.latest_decisions.time() or 0) // HOUR + 1
                self.timeline.scale_features(model, changes.decisions, from_hour)
        self.latest_label = max(self.latest_label, changes.latest_label)
        _add_counts(self.notes, notes)
        _add_counts(self.unmatched, changes.unmatched)
        for table in (changes.decisions, changes.labels):
            if table is not None:
                rows = Rows.of(table, self.vocabulary, model)
                self.tallies.add(rows)
                if rows.are_labels:
                    self.timeline.add_arrivals(rows)
                if model.features and not self.timeline.features:
                    self.waiting.append(table)
                else:
                    self.timeline.add(rows)
        if sum(len(table) for table in self.waiting) > _MAX_WAITING_ROWS:
            self.complete_until(np.iinfo(np.int64).max, model)

    def expire_unmatched(self, before: int) -> None:
        """Pool the old days' labels that never found a decision, under day 0."""
        old = sum(self.unmatched.pop(day) for day in list(self.unmatched) if day < before // DAY)
        self.unmatched[0] = old

    def complete_until(self, time: int, model: Model) -> None:
        """Note that every earlier decision is in. Scales then come from a sample that order and
        sharding cannot change."""
        parts = [table for table in self.waiting if "label" not in table.column_names]
        if not parts or self.start is None:
            return
        labels = [table for table in self.waiting if "label" in table.column_names]
        decisions = concat(parts)
        self.waiting = [decisions, *([concat(labels)] if labels else [])]
        times = decisions["ts"].to_numpy()
        end = self.start + _SAMPLE_SPAN
        if len(times) > _SAMPLE_ROWS:
            end = min(end, int(np.partition(times, _SAMPLE_ROWS)[_SAMPLE_ROWS]) + 1)
        if end <= time:
            self.timeline.scale_features(model, take(decisions, np.flatnonzero(times < end)), 0)
            for table in self.waiting:
                self.timeline.add(Rows.of(table, self.vocabulary, model))
            self.waiting = []


def _add_counts(totals: dict[_Key, int], more: Counter[_Key]) -> None:
    for key, count in more.items():
        totals[key] = totals.get(key, 0) + count
