"""One step's output and the positions that it was made from, committed together or not at all."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import TransactionState
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaError,
    TransactionalIdNotFoundError,
)
from kafka.structs import ConsumerGroupMetadata

from baserate.config.kafka import Kafka
from baserate.config.time import SECOND
from baserate.runtime.kafka.clients import open_producer, patience
from baserate.runtime.kafka.threads import in_time

# Small records, such as rejects, share a batch; several partitions' batches share a request.
BATCH_BYTES = 256 << 10
REQUEST_BYTES = 16 << 20
# The library sleeps this long whenever the broker is still finishing the previous transaction.
RETRY_WAIT_MS = 20
WRITE_SECONDS = 60
COORDINATOR_WAIT_SECONDS = 0.2


@dataclass
class Outgoing:
    """A record to write. `offset` says where it landed, once it has."""

    to: TopicPartition
    value: bytes
    key: bytes | None = None
    offset: int = -1


@dataclass(frozen=True)
class Position:
    """The next offset to read, and what its reader must know to carry on from there."""

    offset: int
    note: str = ""


def write(producer: KafkaProducer, records: list[Outgoing], seconds: float = WRITE_SECONDS) -> None:
    sent = [
        producer.send(one.to.topic, one.value, one.key, partition=one.to.partition)
        for one in records
    ]
    # Wait for each: after a failed send kafka-python can start afresh by itself, and then report
    # the commit of nothing as a success.
    for record, receipt in zip(records, sent, strict=True):
        record.offset = receipt.get(seconds).offset


class Transactions:
    """After any error the outcome is unknown: close this, and start from what Kafka has."""

    def __init__(self, kafka: Kafka, worker_id: str, positions_topic: str) -> None:
        self._patience = patience(kafka)
        self._worker_id, self._group = worker_id, kafka.name
        self._positions = TopicPartition(positions_topic, 0)
        self._producer = open_producer(
            kafka,
            transactional_id=worker_id,
            # An open transaction holds up its topics' readers, so it ends with the session.
            transaction_timeout_ms=kafka.session_timeout * 1000 // SECOND,
            allow_auto_create_topics=False,
            batch_size=BATCH_BYTES,
            max_request_size=REQUEST_BYTES,
            retry_backoff_ms=RETRY_WAIT_MS,
        )

    def begin(self, admin: KafkaAdminClient, written: Collection[TopicPartition] = ()) -> None:
        """Abort what this worker's previous run left open, and repeat its last outcome.

        A broker that crashed can record an outcome and never mark it in the `written` partitions.
        Our next commit there would then adopt the aborted records, and count them twice. An empty
        transaction over those partitions, ended the same way, supplies the missing markers.
        """
        last = self._last_state(admin)
        self._producer.init_transactions()
        if last is None:
            return
        self._producer.begin_transaction()
        for partition in written:
            self._producer._transaction_manager.maybe_add_partition_to_transaction(partition)
        self._producer.send_offsets_to_transaction({}, self._group)
        if last in (TransactionState.PREPARE_COMMIT, TransactionState.COMPLETE_COMMIT):
            self._producer.commit_transaction()
        else:
            self._producer.abort_transaction()

    def commit(
        self,
        records: list[Outgoing],
        positions: Callable[[], Mapping[TopicPartition, Position]],
        membership: ConsumerGroupMetadata,
    ) -> None:
        """The broker refuses a `membership` that has lapsed, which is what fences a stale worker.

        `positions` is called once the records have landed, so that a note may name their offsets.
        """
        self._producer.begin_transaction()
        write(self._producer, records, self._patience)
        reached = positions()
        write(self._producer, [self._spare_copy(*item) for item in reached.items()], self._patience)
        offsets = {key: OffsetAndMetadata(at.offset, at.note, -1) for key, at in reached.items()}
        send_offsets = partial(self._producer.send_offsets_to_transaction, offsets, membership)
        in_time(send_offsets, self._patience, "sending offsets")
        in_time(self._producer.commit_transaction, self._patience, "committing")

    def close(self) -> None:
        try:
            self._producer.close(timeout=0)
        except KafkaError:
            self._producer._sender.force_close()  # It gives up before this if records are unsent.

    def _last_state(self, admin: KafkaAdminClient) -> TransactionState | None:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return admin.describe_transactions([self._worker_id])[self._worker_id].state
            except TransactionalIdNotFoundError:
                return None
            except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(COORDINATOR_WAIT_SECONDS)

    def _spare_copy(self, partition: TopicPartition, position: Position) -> Outgoing:
        """Kafka forgets a group's offsets a week after its last worker stops."""
        key = f"{partition.topic} {partition.partition}"
        return Outgoing(
            self._positions, f"{position.offset} {position.note}".encode(), key.encode()
        )
