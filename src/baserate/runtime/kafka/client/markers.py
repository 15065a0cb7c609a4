"""Which transactions the partitions still take to be open.

Kafka 4 ends a transaction without marking it in a partition that has no leader just then
(KAFKA-20734). The producer's next outcome there would decide those records too: a commit would
double an aborted step, and an abort would lose a committed one.
"""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, TypeVar

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import TransactionDescription
from kafka.errors import KafkaError, TransactionalIdNotFoundError, UnknownBrokerIdError

from baserate.runtime.kafka.client.threads import in_time

ASK_AGAIN_SECONDS = 0.2

Answer = TypeVar("Answer")


class Unmarked(NamedTuple):
    producer_id: int
    partition: TopicPartition
    first_offset: int


class Markers:
    """Each question waits up to `patience` seconds for a leader or a coordinator."""

    def __init__(self, admin: KafkaAdminClient, patience: float) -> None:
        self._admin, self._patience = admin, patience

    def missing(self, partitions: Collection[TopicPartition]) -> set[Unmarked]:
        described = self._ask(partial(self._admin.describe_producers, partitions))
        return {
            Unmarked(producer.producer_id, partition, producer.current_transaction_start_offset)
            for partition, state in described.items()
            for producer in state.active_producers
            if producer.current_transaction_start_offset >= 0
        }

    def last_transaction(self, worker_id: str) -> TransactionDescription | None:
        try:
            return self._ask(partial(self._admin.describe_transactions, [worker_id]))[worker_id]
        except TransactionalIdNotFoundError:
            return None

    def workers_of(self, unmarked: Collection[Unmarked]) -> set[str]:
        if not unmarked:
            return set()
        producers = {one.producer_id for one in unmarked}
        listed = self._ask(partial(self._admin.list_transactions, producer_id_filters=producers))
        return {one.transactional_id for on_a_broker in listed.values() for one in on_a_broker}

    def _ask(self, question: Callable[[], Answer]) -> Answer:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return in_time(question, self._patience, "describing transactions")
            except KafkaError as error:
                # An unknown broker is a partition with no leader, or a leader that has just joined.
                passing = error.retriable or isinstance(error, UnknownBrokerIdError)
                if not passing or time.monotonic() > deadline:
                    raise
            time.sleep(ASK_AGAIN_SECONDS)
