"""Every use of kafka-python's private parts, which is why its version is pinned.

Each hook is on one client, so other users of the library in the same process see no change.

| Private part | Why |
| --- | --- |
| `Fetcher.PartitionRecords` | Python objects for each record cost more than all our other work |
| `MemoryRecords._buffer` | Those are the fetched bytes, which we unpack ourselves |
| A transport's `_sock_recv` | It reads 4 KB at a time |
| A parser's `_rbuffer` | It copies a response twice on the way in, and twice on the way out |
| A manager's `_connect` | It is the one place that has a new transport and its parser |
| `Fetcher.config` | A fetch's wait cannot otherwise change while the consumer runs |
| `_coordinator.request_rejoin` | A join for new partitions is forgotten if a poll ends first |
| `_sender.force_close` | `close` leaves the sender running if records are unsent |
| `producer_id_and_epoch` | A partition names its open transactions by producer id |
| `maybe_add_partition_to_transaction` | No public call marks a partition without writing to it |
| An admin's `_manager.cluster` | `describe_cluster` raises on Kafka before 3.7 |
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.parser import KafkaProtocol

from baserate.runtime.kafka.client.records import Records, unpack

_RECEIVE_BYTES = 1 << 20


class BulkConsumer(KafkaConsumer):  # type: ignore[misc]
    """Its `poll()` returns `Records` in place of single records."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(kafka_client=_bulk_client, **settings)
        self._fetcher.PartitionRecords = _WholeFetch

    def set_fetch_wait(self, milliseconds: int) -> None:
        self._fetcher.config["fetch_max_wait_ms"] = milliseconds

    def keep_joining(self) -> None:
        """Without this it can stop halfway through a join, and then send no heartbeats."""
        self._coordinator.request_rejoin()


class TransactionalProducer(KafkaProducer):  # type: ignore[misc]
    @property
    def producer_id(self) -> int:
        return int(self._transaction_manager.producer_id_and_epoch.producer_id)

    def add_to_transaction(self, partition: TopicPartition) -> None:
        self._transaction_manager.maybe_add_partition_to_transaction(partition)

    def abandon(self) -> None:
        """Close at once, and drop what is unsent."""
        try:
            self.close(timeout=0)
        except KafkaError:
            self._sender.force_close()


def count_brokers(admin: KafkaAdminClient) -> int:
    return len(admin._manager.cluster.brokers())


def _bulk_client(**settings: Any) -> KafkaNetClient:
    net = NetworkSelector(**settings)
    return KafkaNetClient(net, _BulkConnections(net, **settings))


class _BulkConnections(KafkaConnectionManager):  # type: ignore[misc]
    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        await super()._connect(node, connection, **options)
        if connection.connected:
            connection.parser.__class__ = _Parser
            # TLS keeps bytes of its own that the selector cannot see, so it must be read dry.
            if not self.ssl_enabled:
                connection.transport._sock_recv = partial(_receive_in_bulk, connection.transport)


def _receive_in_bulk(transport: KafkaTCPTransport) -> Any:
    """The stock method still meets every error, and the stream's end."""
    with suppress(OSError):
        if data := transport._sock.recv(_RECEIVE_BYTES):
            return data, None
    return KafkaTCPTransport._sock_recv(transport)


class _Parser(KafkaProtocol):  # type: ignore[misc]
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_rbuffer" and value is not None:
            value.__class__ = _Frame
        super().__setattr__(name, value)


class _Frame(KafkaBytes):  # type: ignore[misc]
    def write(self, data: bytes) -> None:
        start = self.tell()
        memoryview(self)[start : start + len(data)] = data
        self.seek(start + len(data))

    def read(self, nbytes: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


class _WholeFetch(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, _: TopicPartition, fetched: Any, *__: Any) -> Iterator[Records]:
        try:
            aborted = [(one.producer_id, one.first_offset) for one in self.aborted_transactions]
            if records := unpack(fetched._buffer, self.fetch_offset, aborted):
                self.next_fetch_offset = records.next_offset
                self.leader_epoch = records.leader_epoch
                # Sends the partition to the back of the next fetch.
                self.bytes_read = fetched.size_in_bytes()
                yield records
        finally:
            self.drain()  # Left undrained after an error, it would make the next poll spin.
