"""Each refused record is a message, and a transaction has only so long to write them."""

import pytest

from baserate.runtime.kafka.client.clients import open_producer
from tests.kafka.fleet import Fleet, eventually

# Far more than can be written within the time-out, and yet a single small fetch.
TOMBSTONES = 200_000


@pytest.fixture
def fleet(kafka_servers, history, tmp_path):
    with Fleet(kafka_servers, tmp_path, history.settings, session_timeout="3s") as fleet:
        yield fleet


def test_a_flood_of_bad_records_is_worked_off_in_steps_that_each_commit(fleet, history):
    fleet.send(history.events[:500])
    with open_producer(
        fleet.kafka, compression_type="lz4", batch_size=1 << 19, linger_ms=500
    ) as to:
        for _ in range(TOMBSTONES):
            to.send(fleet.inputs["decisions"], None, b"key", partition=0)
    fleet.send(history.events[500:1000])
    worker = fleet.add()

    def refused():
        return worker.metric("baserate_rejected_records_total", reason="tombstone") or 0

    eventually(refused, "the first rejects")
    assert worker.stop() == 0  # With records fetched and not yet parsed.
    worker.start()
    fleet.await_counted()
    eventually(lambda: len(fleet.published(fleet.topics.rejected)) >= TOMBSTONES, "every reject")
    positions = [one["position"] for one in fleet.published(fleet.topics.rejected)]
    assert positions == list(range(positions[0], positions[0] + TOMBSTONES))
    assert fleet.decisions_counted() == fleet.decisions_sent
