"""The second stage: a shard joins its rows, and sends each model's changes to its evaluator.

The shard's partition is also its changelog. The files on disk only save reading it all again.
"""

import logging
from collections.abc import Iterator
from itertools import groupby

import pyarrow.compute as pc

from baserate.config.time import DAY, HOUR, MINUTE, SECOND
from baserate.events.batches import decode, merge
from baserate.events.rows import Batch
from baserate.join import retention
from baserate.join.changes import Changes, merge_changes
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.transactions import Outgoing, Position
from baserate.runtime.kafka.state.messages import (
    FORMAT,
    Days,
    InputProgress,
    Message,
    Passed,
    Recall,
    change_messages,
    dump,
    read_messages,
)
from baserate.runtime.kafka.state.shard_cache import ShardCache
from baserate.runtime.kafka.state.task import Note, Start, Step, Task
from baserate.runtime.kafka.state.worker_state import WorkerState

log = logging.getLogger(__name__)

# A label may come `keep` before its decision, whose id is remembered for twice `keep`.
NEEDED_FOR_KEEPS = 3
# Rows are on the heap until a checkpoint. This is shared among the shards.
UNSAVED_BYTES = 256 << 20
RETRY_DISK_AFTER = 2 * SECOND
# Evaluators hear this often that the wall time has moved.
TICK = 5 * SECOND


class _Note(Note):
    needed_from: int = 0  # The offset before which the log may have been trimmed.


class ShardTask(Task):
    def __init__(self, start: Start, worker: WorkerState) -> None:
        super().__init__(start, _Note)
        config, self._kafka, self._topics = worker.config, worker.kafka, worker.topics
        self.require(start.first, self.note.needed_from)
        folder = worker.shards_folder / str(self.partition.partition)
        offsets = range(start.first, self.restore_until + 1)
        absent = worker.configurations.absent_classifiers(NEEDED_FOR_KEEPS)
        classifiers = [*config.classifiers.values(), *absent]
        self._cache = ShardCache(config, absent, folder, start.topic_id, offsets)
        self.offset = self._cache.state.offset
        self._routes = {one.name: self._topics.changes_of(one.model_name) for one in classifiers}
        self._needed_for = NEEDED_FOR_KEEPS * max(one.model.labels.keep for one in classifiers)
        if self.note.format == 1 and start.first and not self._cache.state.manifest:
            # That format left no `Recall`, so any day may have been trimmed away.
            for one in self._cache.join.retentions.values():
                one.seen_before = retention.EVERY_DAY
        self._announced: Passed | None = None
        self._unsaved_bytes = 0
        self._save_at = 0

    def read(self, records: Records, step: Step) -> None:
        self._cache.check_files()
        changes = []
        for (live, now, _), group in groupby(self._heard(records), key=lambda one: one[0]):
            _, messages, forget_before = zip(*group, strict=True)
            batch = merge(self._batch(message) for message in messages if message.value)
            headers, days = [message.header for message in messages], dict[str, list[int]]()
            for told in (header for header in headers if isinstance(header, Days)):
                days.setdefault(told.classifier, []).extend(told.days)
            joined = self._cache.join.apply(batch, forget_before[0], now, days)
            for recall in (header for header in headers if isinstance(header, Recall)):
                self._recall(recall)
            if live:
                changes.append(joined.changes)
                step.reject(self._topics.rejected, joined.rejected, self._topics.inputs)
        self._cache.check_files()
        if records.next_offset > self.restore_until:
            self._send(merge_changes(changes), step)

    def before_commit(self, step: Step) -> None:
        self._save_at = self._save_at or step.now + self._kafka.checkpoint_every
        if not self._is_save_due(step):
            return
        if self.restoring:
            self._save(step)  # All that it has read is committed already.
        else:
            step.records += self._recalls()
            step.must_commit = True

    def position(self) -> Position:
        return self._position_at(self.offset)

    def after_commit(self, step: Step) -> None:
        if self._is_save_due(step):
            self._save(step)
            step.trims[self.partition] = self.note.needed_from

    def hand_over(self, step: Step) -> None:
        if self.offset <= self.restore_until:
            self._save(step)

    def _heard(self, records: Records) -> Iterator[tuple[tuple[bool, int, bool], Message, int]]:
        """Each message, after what those that are applied together must share."""
        clock, hours = self._cache.state.clock, self._cache.state.hours
        for message in read_messages(records):
            header, forget_before = message.header, clock.watermarks.forget_before
            if isinstance(header, InputProgress):
                clock.hear(header)
                # The join acts only when this moves, so batching cannot change the result.
                hour = header.at // retention.FORGET_AFTER * retention.FORGET_AFTER
                if not hours or hour > hours[-1][0]:
                    hours.append((hour, message.offset))
            live, now = message.offset >= self.restore_until, hours[-1][0] if hours else 0
            yield (live, now, isinstance(header, Recall)), message, forget_before

    def _batch(self, message: Message) -> Batch:
        batch = decode(message.value)
        self._mark(batch, message.offset)
        self._unsaved_bytes += len(message.value)
        return batch

    def _recall(self, recall: Recall) -> None:
        if own := self._cache.join.retentions.get(recall.classifier):
            own.recall(recall.retention)
        self.note.needed_from = max(self.note.needed_from, recall.needed_from)
        self.note.format = FORMAT

    def _recalls(self) -> list[Outgoing]:
        """Whoever rebuilds the shard from what is left must meet these before any new record."""
        if (needed_from := self._first_needed()) <= self.note.needed_from:
            return []
        recalls = [Recall(name, one, 0) for name, one in self._cache.join.retentions.items()]
        recalls[-1].needed_from = needed_from
        return [Outgoing(self.partition, b"", dump(one)) for one in recalls]

    def _send(self, changes: dict[str, Changes], step: Step) -> None:
        marks = self._cache.state.clock.watermarks
        passed = Passed(
            self.partition.partition,
            marks.judge_until // MINUTE * MINUTE,
            marks.forget_before // HOUR * HOUR,
            max((feed.time for feed in marks.feeds.values()), default=0),
            self._cache.state.clock.quiet,
            self._cache.state.clock.now // TICK * TICK,
            {name: time // HOUR * HOUR for name, time in self._cache.join.open_from.items()},
        )
        for to in sorted(set(self._routes.values())):
            own = {name: one for name, one in changes.items() if self._routes[name] == to}
            if own or passed != self._announced:
                step.records += change_messages(to, own, passed)
        self._announced = passed

    def _mark(self, batch: Batch, offset: int) -> None:
        """Remember where the log first reaches each day."""
        tables = [*batch.decisions.values(), *batch.labels.values()]
        day = max((pc.max(table["ts"]).as_py() or 0 for table in tables), default=0) // DAY
        days = self._cache.state.days
        if tables and (not days or day > days[-1][0]):
            days.append((day, offset))

    def _first_needed(self) -> int:
        state, retentions = self._cache.state, self._cache.join.retentions.values()
        oldest_day = (min(one.passed for one in retentions) - HOUR - self._needed_for) // DAY
        state.days = [(day, offset) for day, offset in state.days if day >= oldest_day]
        needed = [state.days[0][1] if state.days else self.offset]
        held = [since for one in retentions for since in one.held.values()]
        first_held = min(held, default=state.hours[-1][0] if state.hours else 0)
        earlier = [mark for mark in state.hours if mark[0] < first_held]
        del state.hours[: max(0, len(earlier) - 1)]
        if held:
            needed.append(earlier[-1][1] if earlier else 0)
        return min(needed)

    def _is_save_due(self, step: Step) -> bool:
        full = self._unsaved_bytes > UNSAVED_BYTES / self._kafka.shards and not self.paused
        due = step.last or full or step.now >= self._save_at
        return due and (self.paused or self.offset != self._cache.state.offset)

    def _save(self, step: Step) -> None:
        try:
            self._cache.save(self.offset)
        except OSError as error:
            # Kafka has it all, so nothing is lost; but reading on would fill the memory too.
            log.error("shard %d waits for its disk: %s", self.partition.partition, error)
            self.paused, self._save_at = True, step.now + RETRY_DISK_AFTER
        else:
            self.paused, self._save_at = False, step.now + self._kafka.checkpoint_every
            self._unsaved_bytes = 0
