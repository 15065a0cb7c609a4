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
from baserate.runtime.kafka.assignor import Assignor, Claim
from baserate.runtime.kafka.clients import open_admin, open_consumer, open_producer
from baserate.runtime.kafka.group import Group, read_range
from baserate.runtime.kafka.transactions import Outgoing, Position, Transactions
from tests.kafka.fleet import eventually
from tests.support.kafka import create_topics

FENCED = 7


def copy_once(servers, source, target, positions, name):
    """Join the group, and copy the source's first record unless somebody has."""
    kafka = Kafka(bootstrap_servers=servers, name=source, session_timeout="2s")
    partition = TopicPartition(source, 0)
    with (
        open_admin(kafka) as admin,
        closing(Transactions(kafka, f"{source}-{name}", positions)) as transactions,
        closing(Group(kafka, name, Assignor(lambda: Claim("")))) as group,
    ):
        transactions.begin(admin)
        group.join([source], admin)
        while not (group.membership and group.consumer.assignment()):
            group.poll()
        if not group.committed(positions):
            record = Outgoing(TopicPartition(target, 0), name.encode())
            transactions.commit([record], lambda: {partition: Position(1)}, group.membership)


@pytest.mark.parametrize(
    "before", ["begin_transaction", "send_offsets_to_transaction", "commit_transaction"]
)
def test_a_frozen_worker_is_fenced(kafka_servers, before):
    topics = create_topics(kafka_servers, source=1, target=1, positions=1)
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


@pytest.mark.parametrize("commits", [True, False])
def test_a_restart_repeats_the_last_outcome_in_every_partition(kafka_servers, commits):
    """That supplies any marker which a crashing broker left out."""
    topics = create_topics(kafka_servers, touched=1, untouched=1)
    kafka = Kafka(bootstrap_servers=kafka_servers, name=topics["touched"])
    untouched = TopicPartition(topics["untouched"], 0)
    with open_producer(kafka, transactional_id=kafka.name) as former:
        former.init_transactions()
        former.begin_transaction()
        former.send(topics["touched"], b"step").get(30)
        if commits:
            former.commit_transaction()
    with open_admin(kafka) as admin, closing(Transactions(kafka, kafka.name, "")) as transactions:
        transactions.begin(admin, [untouched])
        with open_consumer(kafka) as consumer:
            eventually(lambda: consumer.end_offsets([untouched])[untouched] == 1, "the marker", 20)
        state = admin.describe_transactions([kafka.name])[kafka.name].state
    assert state.name.endswith("COMMIT" if commits else "ABORT")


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
