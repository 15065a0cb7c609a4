"""The second stage: a shard joins its rows, and sends each model's changes to its evaluator.

The shard's partition is also its changelog. The files on disk only save reading it all again.
"""

import logging
from itertools import groupby

import pyarrow.compute as pc

from baserate.config.time import DAY, HOUR, MINUTE, SECOND
from baserate.events.batches import decode, merge
from baserate.events.rows import Batch
from baserate.join.changes import Changes, merge_changes
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.transactions import Position
from baserate.runtime.kafka.state.messages import Passed, Progress, change_messages, read_messages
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
    forget_before: int = 0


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
        self._announced: Passed | None = None
        self._unsaved_bytes = 0
        self._save_at = 0

    def read(self, records: Records, step: Step) -> None:
        self._cache.check_files()
        state = self._cache.state
        # What is applied together shares a `forget_before`, so batching cannot change the result.
        waiting: list[tuple[tuple[bool, int], Batch]] = []
        for message in read_messages(records):
            live = message.offset >= self.restore_until
            if live:
                self._recall_forget_before()
            if message.value:
                batch = decode(message.value)
                self._mark(batch, message.offset)
                waiting.append(((live, state.clock.watermarks.forget_before // HOUR * HOUR), batch))
                self._unsaved_bytes += len(message.value)
            if isinstance(message.header, Progress):
                state.clock.hear(message.header)
        changes = []
        for (live, forget_before), group in groupby(waiting, key=lambda item: item[0]):
            joined = self._cache.join.apply(merge(batch for _, batch in group), forget_before)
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
            self.note.needed_from = max(self.note.needed_from, self._first_needed())
            step.must_commit = True

    def position(self) -> Position:
        self._recall_forget_before()
        self.note.forget_before = self._cache.state.clock.watermarks.forget_before
        return self._position_at(self.offset)

    def after_commit(self, step: Step) -> None:
        if self._is_save_due(step):
            self._save(step)
            step.trims[self.partition] = self.note.needed_from

    def hand_over(self, step: Step) -> None:
        if self.offset <= self.restore_until:
            self._save(step)

    def _send(self, changes: dict[str, Changes], step: Step) -> None:
        marks = self._cache.state.clock.watermarks
        passed = Passed(
            self.partition.partition,
            marks.judge_until // MINUTE * MINUTE,
            marks.forget_before // HOUR * HOUR,
            max((feed.time for feed in marks.feeds.values()), default=0),
            self._cache.state.clock.quiet,
            self._cache.state.clock.now // TICK * TICK,
        )
        for to in sorted(set(self._routes.values())):
            own = {name: one for name, one in changes.items() if self._routes[name] == to}
            if own or passed != self._announced:
                step.records += change_messages(to, own, passed)
        self._announced = passed

    def _recall_forget_before(self) -> None:
        """A clock rebuilt from a trimmed log may be behind what the log was trimmed for."""
        marks = self._cache.state.clock.watermarks
        marks.forget_before = max(marks.forget_before, self.note.forget_before)

    def _mark(self, batch: Batch, offset: int) -> None:
        """Remember where the log first reaches each day."""
        tables = [*batch.decisions.values(), *batch.labels.values()]
        day = max((pc.max(table["ts"]).as_py() or 0 for table in tables), default=0) // DAY
        days = self._cache.state.days
        if tables and (not days or day > days[-1][0]):
            days.append((day, offset))

    def _first_needed(self) -> int:
        state = self._cache.state
        oldest_day = (state.clock.watermarks.forget_before - HOUR - self._needed_for) // DAY
        state.days = [(day, offset) for day, offset in state.days if day >= oldest_day]
        return state.days[0][1] if state.days else self.offset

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
