"""The first stage: input records become slim rows, sent to their ids' shards."""

import logging
import math
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from baserate.config import Config
from baserate.config.kafka import Kafka
from baserate.config.time import DAY, SECOND
from baserate.counts.frontier import FEW_CLUSTERS, Frontier
from baserate.events.batches import merge, split
from baserate.events.parser import INPUTS, Parser
from baserate.events.rows import Batch, Input
from baserate.join.retention import days_of
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import Outgoing, Position
from baserate.runtime.kafka.state.messages import (
    Days,
    Gap,
    InputFrontier,
    InputProgress,
    PartitionReport,
    batch_messages,
    dump,
)
from baserate.runtime.kafka.state.task import OFFSET_BITS, Note, Start, Step, Task
from baserate.runtime.process import wall_time

log = logging.getLogger(__name__)

# A step has a fixed cost all down the line, so records gather until their number times their
# wait reaches this: five seconds at ten records a second, and half a second at a thousand.
WORTH_A_STEP = 250 * SECOND
# With this many records unread, a step gathers several fetches.
BACKLOG = 200_000
BACKLOG_STEP_BYTES = 32 << 20
# Any record may become a reject, and a transaction that outlasts the session is aborted, each
# time that it is tried. Rejects are written about four times as fast as this.
RECORDS_PER_SESSION_SECOND = 8_000
# Even with no records the shards must hear that time passes, and that nothing is unread.
REPORT_EVERY = 5 * SECOND
# In a backfill, a partition this far ahead of one with lag waits, so that little is held unjudged.
LONGEST_LEAD = 2 * DAY


class _Note(Note):
    frontiers: dict[Input, Frontier] = msgspec.field(default_factory=dict)


class InputTask(Task):
    def __init__(self, start: Start) -> None:
        super().__init__(start, _Note)
        self.offset = self.parsed_until = start.committed.offset if start.committed else start.first
        self.frontiers: dict[Input, Frontier] = self.note.frontiers
        self.gathered: list[Records] = []
        self.gaps: list[Gap] = []
        if self.is_recreated:
            self.jump_to(start.first, start.topic_id)

    @property
    def restoring(self) -> bool:
        return False

    @property
    def unparsed(self) -> int:
        return sum(len(records.offsets) for records in self.gathered)

    def read(self, records: Records, step: Step) -> None:
        if len(records.offsets):
            self.gathered.append(records)

    def take(self, share: float) -> list[Records]:
        """That share of what has gathered, from its start, to be parsed in this step."""
        taken, wanted = [], math.ceil(share * self.unparsed)
        while wanted > 0:
            first = self.gathered.pop(0)
            if len(first.offsets) > wanted:
                self.gathered.insert(0, first.part(slice(wanted, None)))
            taken.append(first.part(slice(wanted)))
            wanted -= len(first.offsets)
        self.parsed_until = int(self.gathered[0].offsets[0]) if self.gathered else self.offset
        return taken

    def position(self) -> Position:
        return self._position_at(self.parsed_until)

    def jump_to(self, offset: int, topic_id: str) -> None:
        """Give up on records that are gone. The incident is committed with the jump."""
        topic, index = self.partition
        log.error("%s/%d has lost offset %d; going on from %d", topic, index, self.offset, offset)
        self.gaps.append(Gap(topic, index, self.offset, offset, wall_time()))
        self.offset, self.topic_id = offset, topic_id
        if not self.gathered:
            self.parsed_until = offset

    def time(self, input: Input) -> int:
        return self.frontiers.setdefault(input, Frontier()).time() or 0


class Parsing:
    def __init__(self, config: Config, kafka: Kafka) -> None:
        self._parser = Parser(config, label_column=kafka.labels is None)
        self._topics = Topics(kafka)
        self._shards = kafka.shards
        in_time = RECORDS_PER_SESSION_SECOND * kafka.session_timeout // SECOND
        self._most_records = min(in_time, *map(self._parser.most_records, INPUTS))
        self._evaluators = {self._topics.changes_of(name) for name in config.models}
        self._reported_at = 0
        self._told_days: dict[str, list[int]] = {}

    def run(
        self,
        tasks: list[InputTask],
        step: Step,
        is_lagging: Callable[[Task], bool],
        partitions: dict[str, int],
    ) -> None:
        for task in tasks:
            gaps, task.gaps = task.gaps, []
            step.records += [
                Outgoing(to, b"", dump(gap)) for gap in gaps for to in self._evaluators
            ]
        count = sum(task.unparsed for task in tasks)
        if tasks and self._is_due(tasks, count, step):
            self._reported_at, share = step.now, self._most_records / max(count, self._most_records)
            batch = merge(self._parse(topic, tasks, share, step) for topic in self._topics.inputs)
            step.reject(self._topics.rejected, batch.rejected, self._topics.inputs)
            batch.rejected = []
            reports = [self._report(task, is_lagging(task) or task.unparsed > 0) for task in tasks]
            progress = self._progress(step.now, partitions, reports)
            days = [dump(one) for one in self._new_days(batch)]
            for shard, part in enumerate(split(batch, self._shards)):
                to = TopicPartition(self._topics.rows, shard)
                step.records += [Outgoing(to, b"", header) for header in days]
                step.records += batch_messages(to, part, progress)
        self._keep_in_step(tasks, [task for task in tasks if is_lagging(task)])

    def _is_due(self, tasks: list[InputTask], count: int, step: Step) -> bool:
        # A wall clock that is set back must not stop the work.
        waited = abs(step.now - self._reported_at)
        held = sum(one.values.get_total_buffer_size() for task in tasks for one in task.gathered)
        can_grow = step.has_backlog and held < BACKLOG_STEP_BYTES and count < self._most_records
        worth = count * waited >= WORTH_A_STEP and not can_grow
        return worth or waited >= REPORT_EVERY or step.last

    def _parse(self, topic: str, tasks: list[InputTask], share: float, step: Step) -> Batch:
        """One call for all of a topic's partitions, since each call has a fixed cost."""
        input = self._topics.inputs[topic]
        tasks = [task for task in tasks if task.partition.topic == topic]
        gathered = [(task, one) for task in tasks for one in task.take(share)]
        if not gathered:
            return Batch()
        positions = [one.offsets + (t.partition.partition << OFFSET_BITS) for t, one in gathered]
        keyed = self._parser.needs_keys(input)
        batch = self._parser.records(
            input,
            _joined([one.values for _, one in gathered]),
            topic,
            np.concatenate(positions),
            _joined([one.keys for _, one in gathered]) if keyed else None,
            np.concatenate([one.timestamps for _, one in gathered]),
            step.now,
        )
        step.read[input] += sum(map(len, positions))
        _advance_frontiers(tasks, "decisions", list(batch.decisions.values()), step.now)
        _advance_frontiers(tasks, "labels", list(batch.labels.values()), step.now)
        return batch

    def _new_days(self, batch: Batch) -> list[Days]:
        days = {name: days_of(table["ts"].to_numpy()) for name, table in batch.decisions.items()}
        new = [Days(name, one) for name, one in days.items() if one != self._told_days.get(name)]
        self._told_days |= days
        return new

    def _report(self, task: InputTask, lagging: bool) -> PartitionReport:
        own = self._topics.inputs[task.partition.topic]
        readings = [
            InputFrontier(input, time=task.time(input), seen=task.frontiers[input].seen)
            for input in sorted({own, *task.frontiers})
        ]
        return PartitionReport(task.partition.topic, task.partition.partition, lagging, readings)

    def _progress(
        self, now: int, partitions: dict[str, int], reports: list[PartitionReport]
    ) -> InputProgress:
        """A topic that does not exist yet is awaited like one that is empty."""
        absent = [
            PartitionReport(topic, 0, False, [InputFrontier(input, seen=0, time=0)])
            for topic, input in self._topics.inputs.items()
            if not partitions[topic]
        ]
        counts = {topic: count or 1 for topic, count in partitions.items()}
        return InputProgress(now, counts, reports + absent)

    def _keep_in_step(self, tasks: list[InputTask], lagging: list[InputTask]) -> None:
        times = {task: task.time(self._topics.inputs[task.partition.topic]) for task in lagging}
        # A partition that has brought nothing valid has no time, and must not hold up the rest.
        slowest = min(filter(None, times.values()), default=0)
        for task in tasks:
            is_ahead = times.get(task, 0) > slowest + LONGEST_LEAD
            task.paused = is_ahead or task.unparsed >= self._most_records


def has_backlog(tasks: list[InputTask]) -> bool:
    return sum(task.lag or 0 for task in tasks if not task.paused) >= BACKLOG


def _joined(arrays: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for one in arrays for chunk in one.chunks])


def _advance_frontiers(
    tasks: list[InputTask], input: Input, tables: list[pa.Table], now: int
) -> None:
    if not tables:
        return
    positions = np.concatenate([table["position"].to_numpy() for table in tables])
    times = np.concatenate([table["ts"].to_numpy() for table in tables])
    if len(tables) > 1:
        # Classes and models repeat a record, which would let one stray date pass as many.
        positions, first = np.unique(positions, return_index=True)
        times = times[first]
    partitions = positions >> OFFSET_BITS
    for task in tasks:
        if len(own := times[partitions == task.partition.partition]):
            task.frontiers.setdefault(input, Frontier()).add(own, FEW_CLUSTERS)
            task.frontiers[input].vouch(now)
