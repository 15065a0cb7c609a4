"""One connection's worth of a worker's life: poll, let each task work, commit, and again.

Any Kafka error ends the session, and the next starts from what was committed. That one way to
recover covers a lost broker, a timed-out transaction and being fenced.
"""

import logging
import time
from collections import Counter
from functools import partial

from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError
from kafka.structs import ConsumerGroupMetadata

from baserate.config.time import SECOND
from baserate.runtime.kafka.client.clients import patience
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.threads import in_time
from baserate.runtime.kafka.client.transactions import Position
from baserate.runtime.kafka.connection import Connection
from baserate.runtime.kafka.stages.evaluating import EvaluationTask
from baserate.runtime.kafka.stages.joining import ShardTask
from baserate.runtime.kafka.stages.parsing import InputTask, Parsing, has_backlog
from baserate.runtime.kafka.state.shard_cache import drop_unused
from baserate.runtime.kafka.state.task import Start, Step, Task
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import release_freed_memory, wall_time

log = logging.getLogger(__name__)

LOG_RESTORE_EVERY_SECONDS = 5
# Time for the only worker with a new configuration to be restarted. An old one would refuse the
# records of a new model, so the inputs wait this long for it.
AWAIT_NEWER_FOR_SESSIONS = 6


class AbandonedConfigurationError(Exception):
    """The configuration in force has had no worker for too long."""


class Session:
    def __init__(self, state: WorkerState, connection: Connection) -> None:
        self._state, self._topics = state, state.topics
        self._tasks: dict[TopicPartition, Task] = {}
        self._settled: ConsumerGroupMetadata | None = None
        self._restore_logged_at = 0.0
        self._attended_at = time.monotonic()
        self._parsing = Parsing(state.config, state.kafka)
        self._admin, self._transactions = connection.admin, connection.transactions
        self._group, self._assignor = connection.group, connection.assignor
        self._hanging, self._patience = connection.hanging, patience(state.kafka)

    def run(self) -> None:
        """Returns once the worker has been asked to stop or reload, and has saved all it holds."""
        while True:
            last = self._state.stopping.is_set() or self._state.change is not None
            fetched, out_of_range = self._poll()
            membership = self._group.membership
            step = Step(wall_time(), last)
            if membership is not None and membership is not self._settled:
                self._take_assignment(step)
                self._settled = membership
            elif membership is not None:
                self._skip_lost(out_of_range)
                self._work(fetched, step)
                self._commit(step, membership)
                self._steer()
                if TopicPartition(self._topics.rows, 0) in self._tasks:  # So just one worker does.
                    self._hanging.end_overdue()
                self._check_attended()
            if last:
                for task in self._tasks.values():
                    task.hand_over(step)
                return

    def _poll(self) -> tuple[dict[TopicPartition, Records], list[TopicPartition]]:
        try:
            return self._group.poll(), []
        except OffsetOutOfRangeError as error:
            if all(partition.topic in self._topics.inputs for partition in error.args[0]):
                return {}, list(error.args[0])
            raise

    def _work(self, fetched: dict[TopicPartition, Records], step: Step) -> None:
        inputs = [task for task in self._tasks.values() if isinstance(task, InputTask)]
        step.has_backlog = has_backlog(inputs)
        for partition, records in fetched.items():
            task = self._tasks[partition]
            if len(records.offsets) and records.offsets[0] < task.offset:
                raise KafkaError(f"{partition} went back to an offset that is counted already")
            task.read(records, step)
            task.offset = records.next_offset
        self._parsing.run(inputs, step, self._is_lagging, self._input_partitions())
        for task in self._tasks.values():
            task.before_commit(step)

    def _commit(self, step: Step, membership: ConsumerGroupMetadata) -> None:
        if not (step.records or step.must_commit):
            return
        working = [task for task in self._tasks.values() if not task.restoring]
        reached: dict[TopicPartition, Position] = {}

        def positions() -> dict[TopicPartition, Position]:
            reached.update({task.partition: task.position() for task in working})
            moved = {key: at for key, at in reached.items() if at != self._tasks[key].committed}
            return moved or reached  # It takes at least one for the broker to check who we are.

        started = time.monotonic()
        self._transactions.commit(step.records, positions, membership)
        self._state.committed(step, time.monotonic() - started)
        for task in working:
            task.committed = reached[task.partition]
            task.after_commit(step)
        if step.trims:
            self._trim(step.trims)
            if not (step.has_backlog or step.last):
                release_freed_memory()

    def _trim(self, trims: dict[TopicPartition, int]) -> None:
        try:
            in_time(partial(self._admin.delete_records, trims), self._patience, "trimming")
        except KafkaError as error:
            log.warning("could not trim the internal topics, which grow meanwhile: %s", error)
        shards = [str(key.partition) for key in self._tasks if key.topic == self._topics.rows]
        drop_unused(self._state.shards_folder, shards)

    def _check_attended(self) -> None:
        limit = AWAIT_NEWER_FOR_SESSIONS * self._state.kafka.session_timeout / SECOND
        if TopicPartition(self._topics.changes, 0) in self._assignor.urls:
            self._attended_at = time.monotonic()
        elif time.monotonic() - self._attended_at > limit:
            raise AbandonedConfigurationError(f"it has had no worker for {limit:g} seconds")

    def _take_assignment(self, step: Step) -> None:
        consumer = self._group.consumer
        committed = self._group.committed()
        assigned = consumer.assignment()
        configurations = self._state.configurations
        known = configurations.latest
        configurations.refresh()
        # A shard that is opened anew learns of the models that were added.
        kept = assigned if configurations.latest == known else ()
        for partition, task in list(self._tasks.items()):
            if partition not in kept or task.committed != committed.get(partition):
                del self._tasks[partition]
                task.close()
                task.hand_over(step)
        self._state.show(self._tasks, self._assignor.urls, settled=False)
        for start in self._starts(sorted(assigned - set(self._tasks)), committed):
            self._tasks[start.partition] = self._open(start)
        for partition, task in self._tasks.items():
            consumer.seek(partition, task.offset)
        log.info("assigned %s", ", ".join(f"{t}/{p}" for t, p in sorted(assigned)) or "nothing")
        if not configurations.is_in_force:
            log.warning("a newer configuration is in force, so this worker only joins rows")
        else:
            for topic, input in self._topics.inputs.items():
                if not self._input_partitions()[topic]:
                    log.warning("the %s topic, %s, does not exist yet", input, topic)
        self._steer()

    def _starts(
        self, partitions: list[TopicPartition], committed: dict[TopicPartition, Position]
    ) -> list[Start]:
        if not partitions:
            return []
        describe = partial(self._admin.describe_topics, sorted({one.topic for one in partitions}))
        described = in_time(describe, self._patience, "describing topics")
        ids = {topic["name"]: topic["topic_id"] or "" for topic in described}
        firsts = self._group.first_offsets(partitions)
        return [Start(one, ids[one.topic], firsts[one], committed.get(one)) for one in partitions]

    def _open(self, start: Start) -> Task:
        task: Task
        if start.partition.topic == self._topics.rows:
            task = ShardTask(start, self._state)
        elif start.partition.topic == self._topics.changes:
            task = EvaluationTask(start, self._state)
        else:
            task = InputTask(start)
        task.opened_at = task.offset
        if task.restoring:
            log.info(
                "restoring %s/%d from offset %d to %d",
                *task.partition,
                task.offset,
                task.restore_until,
            )
        return task

    def close(self) -> None:
        self._state.show({}, {}, settled=False)
        for task in self._tasks.values():
            task.close()

    def _steer(self) -> None:
        """Fetch only for the tasks that can take more, and show how they stand."""
        consumer = self._group.consumer
        for task in self._tasks.values():
            (consumer.pause if task.paused else consumer.resume)(task.partition)
            task.lag = self._group.lag(task.partition, task.offset)
        self._state.show(self._tasks, self._assignor.urls, settled=True)
        if time.monotonic() - self._restore_logged_at > LOG_RESTORE_EVERY_SECONDS:
            self._restore_logged_at = time.monotonic()
            for task in self._tasks.values():
                if 0 < task.restored < 1:
                    log.info("restored %.0f%% of %s/%d", 100 * task.restored, *task.partition)

    def _skip_lost(self, partitions: list[TopicPartition]) -> None:
        for start in self._starts(partitions, {}):
            task = self._tasks[start.partition]
            assert isinstance(task, InputTask)
            task.jump_to(start.first, start.topic_id)
            self._group.consumer.seek(start.partition, start.first)

    def _is_lagging(self, task: Task) -> bool:
        return self._group.lag(task.partition, task.offset) != 0

    def _input_partitions(self) -> dict[str, int]:
        dealt = Counter(partition.topic for partition in self._assignor.urls)
        return {topic: dealt[topic] for topic in self._topics.inputs}
