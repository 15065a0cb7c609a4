import signal

from tests.kafka.fleet import Fleet
from tests.support.kafka import OLDEST_VERSION, broker_or_skip


def test_a_worker_on_the_oldest_kafka_counts_through_a_crash(history, tmp_path):
    with (
        broker_or_skip(tmp_path / "broker", version=OLDEST_VERSION) as broker,
        Fleet(broker.servers, tmp_path, history.settings, checkpoint_every="2s") as fleet,
    ):
        first, second, *_ = history.parts(8)
        fleet.send(first)
        worker = fleet.add().await_ready()
        fleet.await_counted()
        worker.stop(signal.SIGKILL)
        fleet.send(second)
        worker.start()
        fleet.await_counted()
        assert fleet.decisions_counted() == fleet.decisions_sent
        assert worker.stop() == 0
        assert "could not trim" not in worker.log.read_text()
