"""What a worker keeps across sessions, and shows to its HTTP threads."""

import hashlib
import socket
import threading
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

from kafka import TopicPartition

from baserate.config import Config
from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.assignor import Claim
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.state.configurations import Configurations
from baserate.runtime.kafka.state.task import Step, Task


class WorkerState:
    def __init__(
        self, config: Config, kafka: Kafka, folder: Path, url: str, advertise: str | None
    ) -> None:
        self.kafka, self.folder = kafka, folder
        self.url = (advertise or url).rstrip("/")
        self.configure(config, Configurations(config, kafka, folder))
        # A reload's configuration, which ends the session, and where its outcome goes.
        self.change: tuple[Config, Future[None]] | None = None
        self.topics = Topics(kafka)
        self.shards_folder = folder / "shards"
        # The same after a restart, so that the new process can clear up after the old one.
        place = f"{socket.gethostname()} {folder.resolve()} {folder.stat().st_ino} {url}"
        self.worker_id = f"{kafka.name}-{hashlib.sha256(place.encode()).hexdigest()[:12]}"
        self.stopping = threading.Event()
        self.lock = threading.RLock()
        self.tasks: dict[TopicPartition, Task] = {}
        self.urls: Mapping[TopicPartition, str] = {}
        self.settled = False
        self.rejected = Counter[tuple[str, str]]()
        self.records = Counter[str](dict.fromkeys(self.topics.inputs.values(), 0))
        self.commits = self.committed_at = self.restarts = 0
        self.commit_seconds = 0.0

    @property
    def ready(self) -> bool:
        return self.settled and not any(task.restoring for task in self.tasks.values())

    def configure(self, config: Config, configurations: Configurations) -> None:
        """Only between sessions."""
        self.config, self.configurations = config, configurations
        self.link = config.http.public_url or self.url

    def show(
        self,
        tasks: Mapping[TopicPartition, Task],
        urls: Mapping[TopicPartition, str],
        settled: bool,
    ) -> None:
        self.tasks, self.urls, self.settled = dict(tasks), urls, settled

    def claim(self) -> Claim:
        saved = self.shards_folder.glob("*/checkpoint")
        on_disk = frozenset((self.topics.rows, int(path.parent.name)) for path in saved)
        own, latest = self.configurations.fingerprint, self.configurations.latest
        return Claim(self.url, frozenset(self.tasks), on_disk, own, latest)

    def committed(self, step: Step, seconds: float) -> None:
        self.records.update(step.read)
        self.rejected.update(step.rejected)
        self.committed_at = step.now
        self.commits += 1
        self.commit_seconds += seconds
