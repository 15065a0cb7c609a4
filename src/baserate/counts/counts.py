"""Everything that is counted for one classifier."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa

from baserate.config import Model
from baserate.config.time import DAY, HOUR
from baserate.counts.frontier import Frontier
from baserate.counts.rows import Rows, Vocabulary
from baserate.counts.sample import Sample
from baserate.counts.tallies import Tallies
from baserate.counts.timeline import VALIDATION_HOUR, Timeline
from baserate.events.batches import concat, take
from baserate.events.tickets import is_audited
from baserate.join.changes import Changes

# Features are scaled on the earliest decisions: this many, or this long, whichever ends first.
_SAMPLE_ROWS = 10_000
_SAMPLE_SPAN = 2 * DAY
# If judging is held up, the scales are fixed anyway rather than let the wait fill the memory.
_MAX_WAITING_ROWS, _MAX_WAITING_CELLS = 500_000, 20_000_000
# Rows times features that are counted at once. Each becomes up to eight channels.
_CELLS_AT_ONCE = 2_000_000
# A decision dated at zero, as a missing time often is, must not join the validation file's rows.
_FIRST_TIME = (VALIDATION_HOUR + 1) * HOUR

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
    input_ends: int = 0  # The last decision of any model, if the input is known to end.
    # Labels without a decision, by their day.
    unmatched: dict[int, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    # Rows that reach the timeline once their features have scales.
    waiting: list[pa.Table] = field(default_factory=list)
    sample: Sample = field(default_factory=Sample)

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

    def is_past_the_input(self, hour: int) -> bool:
        """The end of a file is no outage, though its labels may go on for weeks."""
        return 0 < self.input_ends < (hour + 1) * HOUR

    def buckets_from(self, model: Model, now: int) -> int:
        """The midnight from which the sliding windows need each bucket, and not just whole days."""
        latest = min(now, self.latest_decisions.time() or now)
        return (latest - max(model.windows, default=0)) // DAY * DAY - DAY

    def add(self, changes: Changes, model: Model) -> None:
        notes = Counter(changes.notes)
        if self.sample.since is None and model.is_sampled:
            latest = self.latest_decisions.time()
            self.sample.since = 0 if latest is None else (latest // DAY + 1) * DAY
        if changes.decisions is not None:
            signs = changes.decisions["sign"].to_numpy()
            times = changes.decisions["ts"].to_numpy()[signs > 0]
            for feature in self.timeline.features:
                feature.look_for_scale(changes.decisions, self.latest_times[0] // HOUR + 1)
            self.latest_decisions.add(times)
            self.earliest_decisions.add(-times)
            notes["decisions"] = int(signs.sum())
            if self.timeline.features and self.timeline.unscaled(model):
                from_hour = (self.latest_decisions.time() or 0) // HOUR + 1
                self.timeline.scale_features(model, changes.decisions, from_hour)
        self._note_labels(changes, model)
        _add_counts(self.notes, notes)
        _add_counts(self.unmatched, changes.unmatched)
        labels = changes.labels
        if labels is not None and (audited := is_audited(labels)).any():
            # They are no part of the usual feed, so verdicts and the delay curve must not see them.
            rows = Rows.of(labels.filter(audited), self.vocabulary, model)
            self.tallies.add(rows)
            self.add_to_sample(rows, model)
            labels = labels.filter(~audited)
        for table in _in_pieces([changes.decisions, labels], model):
            rows = Rows.of(table, self.vocabulary, model)
            self.tallies.add(rows)
            if rows.are_labels:
                self.timeline.add_arrivals(rows)
            if rows.time.min() < _FIRST_TIME:
                table = table.filter(rows.time >= _FIRST_TIME)
                rows = Rows.of(table, self.vocabulary, model)
            self.add_to_sample(rows, model)
            if model.counted_features and not self.timeline.features:
                self.waiting.append(table)
            elif len(table):
                self.timeline.add(rows)
        waiting = sum(map(len, self.waiting))
        if waiting > _MAX_WAITING_ROWS or waiting * len(model.features) > _MAX_WAITING_CELLS:
            self.complete_until(np.iinfo(np.int64).max, model)

    def add_to_sample(self, rows: Rows, model: Model) -> None:
        if model.is_sampled and rows.has("key"):  # The logs of format 1 have no keys.
            self.sample.add(rows.table, self.vocabulary.alerting(model)[rows.action], model)

    def expire_unmatched(self, before: int) -> None:
        """Pool the old days' labels that never found a decision, under day 0."""
        old = sum(self.unmatched.pop(day) for day in list(self.unmatched) if day < before // DAY)
        self.unmatched[0] = old

    def complete_until(self, time: int, model: Model) -> None:
        """Note that every earlier decision is in. Scales then come from a sample that order and
        sharding cannot change."""
        if self.waiting and (not model.counted_features or self._scale_features(time, model)):
            for table in _in_pieces(self.waiting, model):
                self.timeline.add(Rows.of(table, self.vocabulary, model))
            self.waiting = []

    def _scale_features(self, time: int, model: Model) -> bool:
        """False if the sample is not complete yet."""
        parts = [table for table in self.waiting if "label" not in table.column_names]
        if not any(parts) or self.start is None:
            return False
        labels = [table for table in self.waiting if "label" in table.column_names]
        decisions = concat(parts)
        self.waiting = [decisions, *([concat(labels)] if labels else [])]
        times, earliest = decisions["ts"].to_numpy(), Frontier()
        earliest.add(-times)
        # Later than `start`, if the model had no features at first.
        first = -(earliest.time() or 0)
        sound, end = times[times >= first], first + _SAMPLE_SPAN
        if len(sound) > _SAMPLE_ROWS:
            end = min(end, int(np.partition(sound, _SAMPLE_ROWS)[_SAMPLE_ROWS]) + 1)
        if end <= time:
            sample = take(decisions, np.flatnonzero((times >= first) & (times < end)))
            from_hour = first // HOUR + 1 if first > self.start else 0
            self.timeline.scale_features(model, sample, from_hour)
            later = take(decisions, np.flatnonzero(times >= end))
            for feature in self.timeline.features:
                feature.look_for_scale(later, 0)
        return end <= time

    def _note_labels(self, changes: Changes, model: Model) -> None:
        """A stray decision's label must not hide how far the others have come."""
        latest = (self.latest_decisions.time() or 0) + model.labels.keep
        times = [self.latest_label, changes.latest_label]
        if changes.latest_label > latest and changes.labels is not None:
            known = changes.labels["known"].to_numpy()
            times.append(int(known.max(initial=0, where=known <= latest)))
        self.latest_label = max((time for time in times if time <= latest), default=0)


def _in_pieces(tables: Iterable[pa.Table | None], model: Model) -> Iterator[pa.Table]:
    rows = _CELLS_AT_ONCE // (1 + len(model.features))
    for table in filter(None, tables):
        yield from (table.slice(first, rows) for first in range(0, len(table), rows))


def _add_counts(totals: dict[_Key, int], more: Counter[_Key]) -> None:
    for key, count in more.items():
        totals[key] = totals.get(key, 0) + count
