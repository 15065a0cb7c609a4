"""Keeps `alerts.jsonl` and `triggers.jsonl` in a worker's folder as full copies of their topics."""

import logging
from pathlib import Path

from kafka import TopicPartition
from kafka.errors import KafkaError

from baserate.runtime.kafka.client.clients import KafkaUnreachableError, open_consumer
from baserate.runtime.kafka.state.worker_state import WorkerState

log = logging.getLogger(__name__)

# A line ends the wait at once, so a long one costs nothing but saves idle work.
FETCH_WAIT_MS = 20_000
POLL_MS = 1_000
RETRY_AFTER_SECONDS = 2


def keep_copies(state: WorkerState) -> None:
    while not state.stopping.is_set():
        try:
            _copy(state)
        except (KafkaError, KafkaUnreachableError, OSError) as error:
            log.warning("alerts.jsonl and triggers.jsonl will catch up later: %s", error)
            state.stopping.wait(RETRY_AFTER_SECONDS)


def _copy(state: WorkerState) -> None:
    """The topics are small, so they are read from the start, and what the files lack is added."""
    paths = {
        TopicPartition(state.topics.alerts, 0): state.folder / "alerts.jsonl",
        TopicPartition(state.topics.triggers, 0): state.folder / "triggers.jsonl",
    }
    present = {partition: _whole_lines(path) for partition, path in paths.items()}
    with open_consumer(state.kafka, fetch_max_wait_ms=FETCH_WAIT_MS) as consumer:
        consumer.assign(list(paths))
        while not state.stopping.is_set():
            for partition, records in consumer.poll(POLL_MS).items():
                lines = [one.value for one in records if one.value not in present[partition]]
                with paths[partition].open("ab") as file:
                    file.writelines(line + b"\n" for line in lines if line)


def _whole_lines(path: Path) -> set[bytes]:
    with path.open("a+b") as file:
        file.seek(0)
        data = file.read()
        end = data.rfind(b"\n") + 1
        file.truncate(end)  # A crash may have left half a line.
    return set(data[:end].splitlines())
