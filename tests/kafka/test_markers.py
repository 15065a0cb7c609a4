"""Transactions that end while their partition has no leader, on a cluster of two brokers."""

from contextlib import ExitStack, closing

import pytest
from kafka import TopicPartition
from kafka.errors import CommitFailedError
from kafka.structs import ConsumerGroupMetadata

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.clients import open_admin, open_producer
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.hanging import HangingTransactions
from baserate.runtime.kafka.client.markers import Markers
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import Outgoing, Position, Transactions
from tests.kafka.fleet import eventually
from tests.support.kafka import broker_or_skip

SECOND_NODE = 2
ANYBODY = ConsumerGroupMetadata("monitor", -1, "", None)
EXPELLED = ConsumerGroupMetadata("monitor", 7, "expelled", None)
# Each has a topic on the second broker, and ends a transaction there while that is down.
ENDINGS = {"aborted": "abort", "absent-aborted": "abort", "absent-committed": "commit"}


class Cluster:
    def __init__(self, servers, clients):
        self.kafka = Kafka(bootstrap_servers=servers, name="monitor", shards=1, replication=1)
        self._clients = clients
        self.admin = clients.enter_context(open_admin(self.kafka))
        self.markers = Markers(self.admin, 60)

    def start(self, name):
        worker = Transactions(self.kafka, f"monitor-{name}", self.markers)
        self._clients.enter_context(closing(worker)).begin([TopicPartition(name, 0)])
        return worker

    def step(self, worker, name, value, membership=ANYBODY, before_the_end=lambda: None):
        def positions():
            before_the_end()
            return {TopicPartition("monitor-rows", 0): Position(1)}

        worker.commit([Outgoing(TopicPartition(name, 0), value)], positions, membership)

    def left_open(self, name):
        producer = open_producer(self.kafka, transactional_id=f"monitor-{name}")
        self._clients.enter_context(producer).init_transactions()
        producer.begin_transaction()
        producer.send(name, b"first").get(60)
        return producer

    def read(self, name):
        partition = TopicPartition(name, 0)
        eventually(lambda: not self.markers.missing([partition]), "the markers")
        return [value for _, value in read_range(self.kafka, partition)]


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    """The cluster, and a worker that committed during the outage and has noticed nothing."""
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        first = stack.enter_context(broker_or_skip(folder / "first"))
        second = first.companion(folder / "second", SECOND_NODE)
        stack.callback(second.stop)
        cluster = Cluster(first.servers, stack.enter_context(ExitStack()))
        # While it is alone, the first broker gets the coordinators and the positions.
        Topics(cluster.kafka).prepare(cluster.admin)
        cluster.step(cluster.start("monitor-rows"), "monitor-rows", b"")
        second.start()
        on_the_second = {"assignments": {0: [SECOND_NODE]}}
        names = ["committed", *ENDINGS]
        cluster.admin.create_topics(dict.fromkeys(names, on_the_second), wait_for_metadata=True)
        producers = {name: cluster.left_open(name) for name in ENDINGS}

        worker = cluster.start("committed")
        cluster.step(worker, "committed", b"first", before_the_end=lambda: second.stop(gently=True))
        for name, ending in ENDINGS.items():
            getattr(producers[name], f"{ending}_transaction")()
        second.start()
        yield cluster, worker


def test_a_commit_survives_the_abort_of_the_next_step(outage):
    cluster, worker = outage
    with pytest.raises(CommitFailedError):
        cluster.step(worker, "committed", b"second", EXPELLED)
    cluster.start("committed")
    assert cluster.read("committed") == [b"first"]


def test_an_abort_survives_the_commit_of_the_next_step(outage):
    cluster, _ = outage
    cluster.step(cluster.start("aborted"), "aborted", b"second")
    assert cluster.read("aborted") == [b"second"]


def test_the_outcome_of_a_worker_that_never_returns_is_marked_for_it(outage):
    cluster, _ = outage
    names = ["absent-aborted", "absent-committed"]
    written = [TopicPartition(name, 0) for name in names]
    hasty = cluster.kafka.model_copy(update={"session_timeout": 2_000_000})
    hanging = HangingTransactions(hasty, cluster.markers, written)
    eventually(lambda: hanging.end_overdue() or not cluster.markers.missing(written), "the markers")
    assert [cluster.read(name) for name in names] == [[], [b"first"]]
