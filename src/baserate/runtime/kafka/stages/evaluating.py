"""The third stage: a few models are judged, and what is found goes to topics and webhooks.

The webhooks' outbox is stored in the same transaction as the lines in it. A snapshot now and then
bounds how much of the log a restore reads again.
"""

from contextlib import ExitStack

import msgspec
from kafka import TopicPartition

from baserate.config import Classifier, Config
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.formats import Line
from baserate.outputs.webhooks.notifier import Notifier
from baserate.runtime.kafka.client.group import read_positions
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.transactions import Outgoing, Position
from baserate.runtime.kafka.stages.verdicts import Verdicts
from baserate.runtime.kafka.state.blobs import Blob, Span
from baserate.runtime.kafka.state.messages import load, read_messages
from baserate.runtime.kafka.state.task import Note, Start, Step, Task
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import wall_time

# Under load a snapshot is taken once the log behind it is this long, and far longer than itself.
LONG_LOG_BYTES = 1 << 30
LOG_PER_SNAPSHOT = 20
# Labels spread over days of counts, so more of them at once cost less each.
BACKLOG_COUNT_BYTES = 16 << 20


class _Manifest(Note):
    offset: int = 0  # Of the log, as the snapshot reflects it.
    snapshot: Span = (0, 0)
    outbox: Span = (0, 0)
    configuration: str = ""  # Under which the log after the snapshot was judged.


class EvaluationTask(Task):
    def __init__(self, start: Start, worker: WorkerState) -> None:
        super().__init__(start, _Manifest)
        config, self._kafka, self._topics = worker.config, worker.kafka, worker.topics
        self.offset = self.note.offset
        self.require(start.first, self.offset)
        store = TopicPartition(self._topics.snapshots, self.partition.partition)
        self._snapshot, self._outbox = (
            Blob(store, self.note.snapshot),
            Blob(store, self.note.outbox),
        )
        saved, self._worker = self._snapshot.read(self._kafka), worker
        # Under other settings, reading again could find other incidents than were announced.
        earlier = worker.configurations.named(self.note.configuration)
        self.verdicts = _open_verdicts(worker, earlier, self.partition, saved)
        self._snapshot_bytes, self._log_bytes = len(saved), 0
        self._snapshot_at = wall_time() + self._kafka.checkpoint_every
        self._must_trim = self._is_reconfigured = self._is_restored = False
        if not self.restoring:
            self._end_restore()
        outbox = self._outbox.read(self._kafka)
        # A partition that has lost its last model may still owe resolutions.
        webhooks = config.webhooks if _classifiers(worker, config, self.partition) or outbox else {}
        self.notifier = Notifier(
            webhooks,
            worker.link,
            outbox,
            config.inputs.load_pause,
            lambda now: self.verdicts.evaluators.silences(now),
        )
        self._has_ended_others = False
        self._outbox_version = self.notifier.version
        self._running = ExitStack()
        self._running.enter_context(self.notifier.running())

    def read(self, records: Records, step: Step) -> None:
        for message in read_messages(records):
            if message.offset >= self.restore_until:
                self._end_restore()
            self._log_bytes += len(message.value)
            lines = self.verdicts.hear(message)
            # An earlier release, which named no configuration, may have judged its log otherwise.
            if lines and (message.offset >= self.restore_until or not self.note.configuration):
                step.records += map(self._announcement, lines)
                # Sent ahead of the commit, which is safe: any successor finds the same lines.
                self.notifier.add(lines, step.now)
        if records.next_offset >= self.restore_until:
            self._end_restore()

    def before_commit(self, step: Step) -> None:
        if not step.has_backlog or self.verdicts.uncounted_bytes >= BACKLOG_COUNT_BYTES:
            self.verdicts.count()
        if self.restoring:
            return
        self._notify(step.now)
        self._must_trim = self._is_snapshot_due(step)
        if self._must_trim:
            data = self.verdicts.snapshot()
            self._snapshot.write(data, step)
            self.note.offset, self._snapshot_bytes, self._log_bytes = self.offset, len(data), 0
            self._snapshot_at = step.now + self._kafka.checkpoint_every
            self._is_reconfigured = False
        step.reject(self._topics.rejected, self.verdicts.evaluators.take_rejected(), ())
        # After a snapshot too, since all that is before one gets trimmed.
        if self._must_trim or self.notifier.version != self._outbox_version:
            self._outbox_version = self.notifier.version
            self._outbox.write(self.notifier.saved(), step)

    def position(self) -> Position:
        self.note.snapshot, self.note.outbox = self._snapshot.span, self._outbox.span
        return self._position_at(self.offset)

    def after_commit(self, step: Step) -> None:
        if self._must_trim:
            step.trims[self._snapshot.partition] = self._snapshot.span[0]
            step.trims[self.partition] = self.note.offset

    def close(self) -> None:
        self._running.close()

    def _end_restore(self) -> None:
        if not self._is_restored:
            self.verdicts.count()
            self.verdicts.evaluators.take_rejected()  # An earlier owner has published these.
            self._take_own_configuration()
            self._is_restored = True

    def _take_own_configuration(self) -> None:
        """The same commit has a snapshot, so no stretch of log is ever judged under two."""
        worker = self._worker
        if self.note.configuration != worker.configurations.fingerprint:
            saved = self.verdicts.snapshot()
            self.verdicts = _open_verdicts(worker, worker.config, self.partition, saved)
            self.note.configuration = worker.configurations.fingerprint
            self._is_reconfigured = True

    def _notify(self, now: int) -> None:
        verdicts = self.verdicts
        if not self._has_ended_others:
            with self._worker.lock:
                still_open = [*verdicts.evaluators.incidents, *verdicts.open_gaps]
            self.notifier.end_others(still_open, now)
            self._has_ended_others = True
        heard = not verdicts.inputs_are_quiet
        self.notifier.follow(now, verdicts.evaluators.judged_until, heard or self.lag != 0)

    def _is_snapshot_due(self, step: Step) -> bool:
        long = self._log_bytes > max(LONG_LOG_BYTES, LOG_PER_SNAPSHOT * self._snapshot_bytes)
        due = step.last or long or step.now >= self._snapshot_at
        return self._is_reconfigured or (due and self.offset != self.note.offset)

    def _announcement(self, line: Line) -> Outgoing:
        topic = self._topics.alerts if isinstance(line, IncidentEvent) else self._topics.triggers
        return Outgoing(TopicPartition(topic, 0), msgspec.json.encode(line), line.id.encode())


def check_against_stored(worker: WorkerState) -> None:
    """Raise if this worker's configuration would make any model's stored counts wrong."""
    for partition, position in read_positions(worker.kafka).items():
        if partition.topic == worker.topics.changes:
            manifest: _Manifest = load(position.note.encode(), _Manifest, msgspec.json)
            store = TopicPartition(worker.topics.snapshots, partition.partition)
            saved = Blob(store, manifest.snapshot).read(worker.kafka)
            _open_verdicts(worker, worker.config, partition, saved)


def _open_verdicts(
    worker: WorkerState, config: Config, partition: TopicPartition, saved: bytes
) -> Verdicts:
    classifiers = _classifiers(worker, config, partition)
    return Verdicts(config, classifiers, saved, worker.kafka.shards, worker.lock)


def _classifiers(
    worker: WorkerState, config: Config, partition: TopicPartition
) -> list[Classifier]:
    home = worker.topics.changes_of
    return [one for one in config.classifiers.values() if home(one.model_name) == partition]
