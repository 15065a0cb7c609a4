"""One step's output and the positions that it was made from, committed together or not at all."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import TransactionState
from kafka.errors import KafkaTimeoutError
from kafka.structs import ConsumerGroupMetadata

from baserate.config.kafka import Kafka
from baserate.config.time import SECOND
from baserate.runtime.kafka.client.clients import open_producer, patience
from baserate.runtime.kafka.client.hooks import TransactionalProducer
from baserate.runtime.kafka.client.markers import Markers
from baserate.runtime.kafka.client.threads import in_time
from baserate.runtime.kafka.client.topics import Topics

# With Arrow's framing and a header, this stays under a broker's default limit of 1 MiB.
MESSAGE_BYTES = 750_000
# Small records, such as rejects, share a batch, which waits to be filled or flushed.
LINGER_MS = 1_000
REQUEST_BYTES = 16 << 20
# About a batch of rejects. With more waiting, the library wakes its sender for every record.
RECORDS_IN_FLIGHT = 1_000
# The library sleeps this long whenever the broker is still finishing the previous transaction.
RETRY_WAIT_MS = 20
WRITE_SECONDS = 60
# Markers follow a commit by a few milliseconds. One that takes this long has been left out.
MARKED_WITHIN_SECONDS = 1
_COMMITTED = (TransactionState.PREPARE_COMMIT, TransactionState.COMPLETE_COMMIT)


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
    for first in range(0, len(records), RECORDS_IN_FLIGHT):
        some = records[first : first + RECORDS_IN_FLIGHT]
        sent = [
            producer.send(one.to.topic, one.value, one.key, partition=one.to.partition)
            for one in some
        ]
        producer.flush(seconds)
        # Ask each: after a failed send kafka-python can start afresh by itself, and then report
        # the commit of nothing as a success.
        for record, receipt in zip(some, sent, strict=True):
            record.offset = receipt.get(seconds).offset


class Transactions:
    """After any error the outcome is unknown: close this, and start from what Kafka has."""

    def __init__(self, kafka: Kafka, worker_id: str, markers: Markers) -> None:
        self._patience, self._markers = patience(kafka), markers
        self._worker_id, self._group = worker_id, kafka.name
        self._positions = TopicPartition(Topics(kafka).positions, 0)
        self._last_written: Collection[TopicPartition] = ()
        self._producer: TransactionalProducer = open_producer(
            kafka,
            TransactionalProducer,
            transactional_id=worker_id,
            # An open transaction holds up its topics' readers, so it ends with the session.
            transaction_timeout_ms=kafka.session_timeout * 1000 // SECOND,
            allow_auto_create_topics=False,
            batch_size=MESSAGE_BYTES,
            linger_ms=LINGER_MS,
            max_request_size=REQUEST_BYTES,
            retry_backoff_ms=RETRY_WAIT_MS,
        )

    def begin(self, written: Collection[TopicPartition]) -> None:
        """Abort what this worker's previous run left open, and see its last outcome marked."""
        last = self._markers.last_transaction(self._worker_id)
        # Starting erases the last outcome, so first wait until every partition could be told it.
        self._markers.missing(written)
        in_time(self._producer.init_transactions, self._patience, "starting transactions")
        if last is not None:
            # Once in any case, since the group's own partition cannot be asked what it lacks.
            self._repeat_outcome(written, last.state in _COMMITTED)
            self._see_marked(written, last.state in _COMMITTED)

    def commit(
        self,
        records: list[Outgoing],
        positions: Callable[[], Mapping[TopicPartition, Position]],
        membership: ConsumerGroupMetadata,
    ) -> None:
        """The broker refuses a `membership` that has lapsed, which is what fences a stale worker.

        `positions` is called once the records have landed, so that a note may name their offsets.
        """
        self._see_marked(self._last_written, committed=True)
        self._last_written = {self._positions, *(record.to for record in records)}
        self._producer.begin_transaction()
        write(self._producer, records, self._patience)
        reached = positions()
        write(self._producer, [self._spare_copy(*item) for item in reached.items()], self._patience)
        offsets = {key: OffsetAndMetadata(at.offset, at.note, -1) for key, at in reached.items()}
        send_offsets = partial(self._producer.send_offsets_to_transaction, offsets, membership)
        in_time(send_offsets, self._patience, "sending offsets")
        in_time(self._producer.commit_transaction, self._patience, "committing")

    def close(self) -> None:
        self._producer.abandon()

    def _see_marked(self, partitions: Collection[TopicPartition], committed: bool) -> None:
        """No transaction may begin while a partition takes the last one to be open."""
        own = self._producer.producer_id
        began = repeated_at = time.monotonic()
        while any(one.producer_id == own for one in self._markers.missing(partitions)):
            if time.monotonic() - began > self._patience:
                raise KafkaTimeoutError("the last transaction's markers are still missing")
            if time.monotonic() - repeated_at > MARKED_WITHIN_SECONDS:
                self._repeat_outcome(partitions, committed)
                repeated_at = time.monotonic()
            time.sleep(RETRY_WAIT_MS / 1000)

    def _repeat_outcome(self, partitions: Collection[TopicPartition], committed: bool) -> None:
        """An empty transaction, ended as the last one was, supplies the markers that it lacks."""
        producer = self._producer
        producer.begin_transaction()
        for partition in partitions:
            producer.add_to_transaction(partition)
        add_group = partial(producer.send_offsets_to_transaction, {}, self._group)
        for call in (
            add_group,
            producer.commit_transaction if committed else producer.abort_transaction,
        ):
            in_time(call, self._patience, "repeating the last outcome")

    def _spare_copy(self, partition: TopicPartition, position: Position) -> Outgoing:
        """Kafka forgets a group's offsets a week after its last worker stops."""
        key = f"{partition.topic} {partition.partition}"
        return Outgoing(
            self._positions, f"{position.offset} {position.note}".encode(), key.encode()
        )
