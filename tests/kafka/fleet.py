"""Real worker processes around a real broker, as a user would run them."""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import yaml
from kafka import TopicPartition
from pandas.testing import assert_frame_equal

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.clients import open_producer
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.topics import Topics
from tests.kafka.history import by_day, outline
from tests.support.kafka import create_topics, free_port

PATIENCE_SECONDS = 90


def eventually(check, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if result := check():
                return result
        time.sleep(0.2)
    raise AssertionError(f"gave up waiting for {what}")


class Worker:
    def __init__(self, folder, config, program):
        self.folder, self.log = folder, folder.with_suffix(".log")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        options = [f"--config={config}", f"--data={folder}", f"--port={port}"]
        self._command = [sys.executable, "-X", "faulthandler", "-m", program, "worker", *options]
        self.process = None

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # Logs where each thread is.
            self.process.wait()
            raise AssertionError(f"the worker hangs:\n{self.log.read_text()[-9000:]}") from None

    def get(self, path):
        return httpx.get(self.url + path, follow_redirects=True, timeout=10).raise_for_status()

    def await_ready(self):
        def ready():
            assert self.running, self.log.read_text()
            return self.get("/readyz")

        eventually(ready, "the worker to be ready")
        return self

    def metric(self, name, **labels):
        """The sum of a metric's samples with those labels, or None if there are none."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        values = [
            float(line.split()[-1])
            for line in self.get("/metrics").text.splitlines()
            if line.startswith((f"{name} ", f"{name}{{")) and all(one in line for one in wanted)
        ]
        return sum(values) if values else None


class Fleet:
    """The input topics differ in size, and decisions have no keys: neither should matter."""

    def __init__(self, servers, folder, settings, program="baserate", **kafka):
        self.folder, self._program = folder, program
        folder.mkdir(exist_ok=True)
        self.inputs = create_topics(servers, decisions=3, labels=2)
        name = self.inputs["decisions"].replace("decisions", "monitor")
        section = {"bootstrap_servers": servers, "name": name, "shards": 3, "session_timeout": "6s"}
        self.settings = settings | {"kafka": section | self.inputs | kafka}
        self.settings["inputs"] = {"load_pause": "5s"} | settings.get("inputs", {})
        self.kafka = Kafka.model_validate(self.settings["kafka"])
        self.topics = Topics(self.kafka)
        self.config = folder / "baserate.yaml"
        self.config.write_text(yaml.safe_dump(self.settings))
        self.workers = []
        self.decisions_sent, self.last_decision = 0, None
        self._producer = open_producer(
            self.kafka, compression_type="lz4", linger_ms=50, metadata_max_age_ms=500
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            if worker.running:
                worker.stop(signal.SIGKILL)
        self._producer.close()

    def add(self):
        folder = self.folder / f"worker-{len(self.workers)}"
        self.workers.append(Worker(folder, self.config, self._program))
        return self.workers[-1].start()

    def send(self, events):
        chance = random.Random(len(events))
        spread = sorted(self._producer.partitions_for(self.inputs["decisions"]))
        receipts = [
            self._producer.send(self.inputs[input], value, id.encode())
            if input == "labels"
            else self._producer.send(self.inputs[input], value, partition=chance.choice(spread))
            for _, input, id, value in events
        ]
        for receipt in receipts:
            receipt.get(PATIENCE_SECONDS)
        if decisions := [value for _, input, _, value in events if input == "decisions"]:
            self.decisions_sent += len(decisions)
            self.last_decision = json.loads(decisions[-1])

    def send_raw(self, input, value):
        """Returns the topic, partition and offset at which the value lands."""
        sent = self._producer.send(self.inputs[input], value, b"key").get(PATIENCE_SECONDS)
        return sent.topic, sent.partition, sent.offset

    def send_values(self, input, values):
        """With no keys. Returns the topic, partition and offset at which each lands."""
        receipts = [self._producer.send(self.inputs[input], value) for value in values]
        landed = [receipt.get(PATIENCE_SECONDS) for receipt in receipts]
        return [(one.topic, one.partition, one.offset) for one in landed]

    def daily(self):
        """Of the models that the fleet began with."""
        worker = next((worker for worker in self.workers if worker.running), None)
        if worker is None:
            raise RuntimeError(f"no worker is running:\n{self.workers[-1].log.read_text()}")
        rows = worker.get("/v1/daily").json()
        rows = [row for row in rows if row["model"].partition("/")[0] in self.settings["models"]]
        return by_day(rows) if rows else None

    def decisions_counted(self):
        daily = self.daily()
        return 0 if daily is None else int(daily.xs("all", level="segment")["decisions"].sum())

    def await_counted(self):
        eventually(lambda: self.decisions_counted() >= self.decisions_sent, "the decisions")

    def await_result_of(self, history):
        """The daily rows, the incidents and the triggers must all come to equal the replay's."""
        with suppress(AssertionError):
            eventually(
                lambda: (
                    history.agrees_with(self.daily())
                    and len(self.published(self.topics.alerts)) >= len(history.alerts)
                    and len(self.published(self.topics.triggers)) >= len(history.triggers)
                ),
                "the replay's result",
            )
        assert_frame_equal(self.daily(), history.daily, rtol=1e-9, atol=1e-4)
        assert outline(self.published(self.topics.alerts)) == outline(history.alerts)
        assert outline(self.published(self.topics.triggers)) == outline(history.triggers)
        assert history.has_the_fixes_of(self.published(self.topics.triggers))

    def published(self, topic):
        return [json.loads(value) for _, value in read_range(self.kafka, TopicPartition(topic, 0))]
