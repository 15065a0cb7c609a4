"""A cluster as people run it: three brokers, and three copies of everything."""

from contextlib import ExitStack

from baserate.runtime.kafka.client.clients import open_admin
from tests.kafka.fleet import Fleet, eventually
from tests.support.kafka import broker_or_skip

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": 3,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


def copies_in_sync(kafka):
    with open_admin(kafka) as admin:
        topics = admin.describe_topics()
    return {len(partition["isr_nodes"]) for topic in topics for partition in topic["partitions"]}


def test_the_workers_count_on_while_a_broker_is_dead(history, tmp_path):
    with ExitStack() as stack:
        first = stack.enter_context(broker_or_skip(tmp_path / "1", properties=REPLICATED))
        others = [stack.enter_context(first.companion(tmp_path / str(one), one)) for one in (2, 3)]
        fleet = stack.enter_context(Fleet(first.servers, tmp_path, history.settings))
        for worker in (fleet.add(), fleet.add()):
            worker.await_ready()
        for broker, events in zip(others, history.parts(len(others)), strict=True):
            eventually(lambda: copies_in_sync(fleet.kafka) == {3}, "three copies")
            fleet.send(events)
            broker.stop()  # The workers are still busy with those.
            fleet.await_counted()
            broker.start()
        fleet.await_result_of(history)
