"""A worker that freezes past its session, and wakes after another took over, changes nothing."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.errors import CommitFailedError, ProducerFencedError

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.assignor import Assignor, Claim
from baserate.runtime.kafka.client.clients import open_admin, open_producer
from baserate.runtime.kafka.client.group import Group, read_range
from baserate.runtime.kafka.client.markers import Markers
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import Outgoing, Position, Transactions
from tests.support.kafka import create_topics

FENCED = 7


def copy_once(servers, source, target, name):
    """Join the group, and copy the source's first record unless somebody has."""
    kafka = Kafka(bootstrap_servers=servers, name=source, session_timeout="2s", shards=1)
    partition = TopicPartition(source, 0)
    with (
        open_admin(kafka) as admin,
        closing(Transactions(kafka, f"{source}-{name}", Markers(admin, 30))) as transactions,
        closing(Group(kafka, name, Assignor(lambda: Claim("")))) as group,
    ):
        Topics(kafka).prepare(admin)
        transactions.begin([])
        group.join([source], admin)
        while not (group.membership and group.consumer.assignment()):
            group.poll()
        if not group.committed():
            record = Outgoing(TopicPartition(target, 0), name.encode())
            transactions.commit([record], lambda: {partition: Position(1)}, group.membership)


@pytest.mark.parametrize(
    "before", ["begin_transaction", "send_offsets_to_transaction", "commit_transaction"]
)
def test_a_frozen_worker_is_fenced(kafka_servers, before):
    topics = create_topics(kafka_servers, source=1, target=1)
    kafka = Kafka(bootstrap_servers=kafka_servers)
    with open_producer(kafka) as producer:
        producer.send(topics["source"], b"event")
    arguments = [kafka_servers, *topics.values()]
    frozen = subprocess.Popen(
        [sys.executable, "-m", "tests.kafka.test_fencing", before, *arguments]
    )
    try:
        assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1])
        copy_once(*arguments, "successor")
        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(60) == FENCED
    finally:
        frozen.kill()
    written = [value for _, value in read_range(kafka, TopicPartition(topics["target"], 0))]
    assert written == [b"successor"]


def freeze_before(method):
    stock = getattr(KafkaProducer, method)

    def frozen(*arguments):
        signal.raise_signal(signal.SIGSTOP)
        return stock(*arguments)

    setattr(KafkaProducer, method, frozen)


if __name__ == "__main__":
    freeze_before(sys.argv[1])
    try:
        copy_once(*sys.argv[2:], "frozen")
    except (CommitFailedError, ProducerFencedError):
        sys.exit(FENCED)
