"""A worker, as the HTTP app sees it."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Mapping

from kafka.errors import KafkaError

from baserate.config import Config
from baserate.engine.commands import Command
from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus import RuntimeMetrics
from baserate.runtime.http.backend import UnavailableError
from baserate.runtime.kafka.client.clients import KafkaUnreachableError, open_producer
from baserate.runtime.kafka.client.transactions import Outgoing, write
from baserate.runtime.kafka.reconfiguring import request_change
from baserate.runtime.kafka.stages.evaluating import EvaluationTask
from baserate.runtime.kafka.state.messages import dump
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import folder_bytes

# A command is durable once it is written; this is how long its caller waits to see it take effect.
SHOWS_WITHIN_SECONDS = 5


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
            name: figures
            for task in self._evaluations()
            for name, figures in task.verdicts.evaluators.figures.items()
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

    def peers(self) -> list[str]:
        return sorted(set(self._state.urls.values()) - {self._state.url})

    def reconfigure(self, config: Config) -> None:
        request_change(self._state, config)

    def vitals(self) -> RuntimeMetrics:
        state, evaluations = self._state, self._evaluations()
        tasks = state.tasks.values()
        watermarks = [one.verdicts.watermark for one in evaluations if one.verdicts.names]
        depths, deliveries = Counter[str](), Counter[tuple[str, str]]()
        for task in evaluations:
            depths.update(task.notifier.depths)
            deliveries.update(task.notifier.deliveries)
        return RuntimeMetrics(
            ready=state.ready,
            records=dict(state.records),
            rejected=dict(state.rejected),
            commits=state.commits,
            commit_seconds=state.commit_seconds,
            committed_at=state.committed_at,
            judge_until=min((one.judge_until for one in watermarks), default=None),
            forget_before=min((one.forget_before for one in watermarks), default=None),
            state_bytes=folder_bytes(state.folder),
            disk_free_bytes=shutil.disk_usage(state.folder).free,
            outbox_depth=dict(depths),
            deliveries=dict(deliveries),
            lag={task.partition: task.lag for task in tasks if task.lag is not None},
            partitions=dict(Counter(task.partition.topic for task in tasks)),
            restore_progress=min((task.restored for task in tasks), default=float(state.settled)),
            restarts=state.restarts,
        )

    def command(self, command: Command) -> None:
        """It goes through the model's log, so every later restore repeats it."""
        classifier = command.classifier
        settings = self.config.classifiers[classifier]
        home = self._state.topics.changes_of(settings.model_name)
        task = next((task for task in self._evaluations() if task.partition == home), None)
        if task is None:
            raise UnavailableError(f"{classifier} is being restored or handed over; try again")
        task.verdicts.evaluators.check(command)
        record = Outgoing(home, b"", dump(command))
        try:
            with open_producer(self._state.kafka) as producer:
                write(producer, [record])
        except (KafkaError, KafkaUnreachableError) as error:
            raise UnavailableError(f"Kafka did not take the command: {error}") from None
        deadline = time.monotonic() + SHOWS_WITHIN_SECONDS
        while task.offset <= record.offset and time.monotonic() < deadline:
            time.sleep(0.05)

    def _evaluations(self) -> list[EvaluationTask]:
        """Figures that are being restored are out of date, and would show counters falling."""
        tasks = self._state.tasks.values()
        return [task for task in tasks if isinstance(task, EvaluationTask) and not task.restoring]
