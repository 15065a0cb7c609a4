"""A worker, as the HTTP app sees it."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Mapping

from kafka.errors import KafkaError

from baserate.config import Config
from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus import RuntimeMetrics
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.http.backend import UnavailableError
from baserate.runtime.kafka.client.clients import KafkaUnreachableError, open_producer
from baserate.runtime.kafka.client.transactions import Outgoing, write
from baserate.runtime.kafka.stages.evaluating import EvaluationTask
from baserate.runtime.kafka.state.messages import Reset, dump
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import folder_bytes

# A reset is durable once it is written; this is how long its caller waits to see it take effect.
RESET_SHOWS_WITHIN_SECONDS = 5


class WorkerBackend:
    def __init__(self, state: WorkerState) -> None:
        self._state = state

    @property
    def config(self) -> Config:
        return self._state.config

    @property
    def ready(self) -> bool:
        return self._state.ready

    @property
    def lock(self) -> threading.RLock:
        return self._state.lock

    def figures(self) -> Mapping[str, Figures]:
        return {
            name: evaluator.figures
            for task in self._evaluations()
            for name, evaluator in task.verdicts.evaluators.items()
        }

    def own_incidents(self) -> list[IncidentEvent]:
        return [alert for task in self._evaluations() for alert in task.verdicts.open_gaps]

    def elsewhere(self) -> Mapping[str, str]:
        state = self._state
        homes = {
            name: state.topics.changes_of(classifier.model_name)
            for name, classifier in state.config.classifiers.items()
        }
        urls = {
            name: state.urls.get(home) for name, home in homes.items() if home not in state.tasks
        }
        return {name: url for name, url in urls.items() if url}

    def vitals(self) -> RuntimeMetrics:
        state, evaluations = self._state, self._evaluations()
        tasks = state.tasks.values()
        watermarks = [one.verdicts.watermarks for one in evaluations if one.verdicts.evaluators]
        depths, deliveries = Counter[str](), Counter[tuple[str, str]]()
        for task in evaluations:
            depths.update(task.courier.depths)
            deliveries.update(task.courier.deliveries)
        return RuntimeMetrics(
            ready=state.ready,
            records=dict(state.records),
            rejected=dict(state.rejected),
            commits=state.commits,
            commit_seconds=state.commit_seconds,
            committed_at=state.committed_at,
            judge_until=min((judge_until for judge_until, _ in watermarks), default=None),
            forget_before=min((forget_before for _, forget_before in watermarks), default=None),
            state_bytes=folder_bytes(state.folder),
            disk_free_bytes=shutil.disk_usage(state.folder).free,
            outbox_depth=dict(depths),
            deliveries=dict(deliveries),
            lag={task.partition: task.lag for task in tasks if task.lag is not None},
            partitions=dict(Counter(task.partition.topic for task in tasks)),
            restore_progress=min((task.restored for task in tasks), default=float(state.settled)),
            restarts=state.restarts,
        )

    def reset_reference(self, classifier: str, start: int, end: int) -> None:
        """The reset goes through the model's log, so every later restore repeats it."""
        settings = self.config.classifiers[classifier]
        home = self._state.topics.changes_of(settings.model_name)
        task = next((task for task in self._evaluations() if task.partition == home), None)
        if task is None:
            raise UnavailableError(f"{classifier} is being restored or handed over; try again")
        with self.lock:
            snapshot = task.verdicts.evaluators[classifier].snapshot()
        # Tried on a copy, so that a period which is refused never reaches the log.
        open_evaluator(settings, snapshot).reset_reference(start, end)
        record = Outgoing(home, b"", dump(Reset(classifier, start, end)))
        try:
            with open_producer(self._state.kafka) as producer:
                write(producer, [record])
        except (KafkaError, KafkaUnreachableError) as error:
            raise UnavailableError(f"Kafka did not take the reset: {error}") from None
        deadline = time.monotonic() + RESET_SHOWS_WITHIN_SECONDS
        while task.offset <= record.offset and time.monotonic() < deadline:
            time.sleep(0.05)

    def _evaluations(self) -> list[EvaluationTask]:
        """Figures that are being restored are out of date, and would show counters falling."""
        tasks = self._state.tasks.values()
        return [task for task in tasks if isinstance(task, EvaluationTask) and not task.restoring]
