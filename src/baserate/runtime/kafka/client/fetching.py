"""Whole fetches from kafka-python, through its private classes.

Its `poll()` builds Python objects for each record, which costs more than all the rest of our work.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol import parser
from kafka.protocol.frame import KafkaBytes

from baserate.runtime.kafka.client.records import Records, unpack

_RECEIVE_BYTES = 1 << 20


def poll_whole_fetches(consumer: KafkaConsumer) -> KafkaConsumer:
    """Make the consumer's `poll()` return `Records` in place of single records."""
    consumer._fetcher.PartitionRecords = _WholeFetch
    KafkaTCPTransport._sock_recv = _receive_in_bulk
    parser.KafkaBytes = _Frame
    return consumer


def set_fetch_wait(consumer: KafkaConsumer, milliseconds: int) -> None:
    consumer._fetcher.config["fetch_max_wait_ms"] = milliseconds


def _receive_in_bulk(transport: Any, stock: Any = KafkaTCPTransport._sock_recv) -> Any:
    """The stock method reads 4 KB at a time. It still meets every error, and the stream's end."""
    with suppress(OSError):
        if data := transport._sock.recv(_RECEIVE_BYTES):
            return data, None
    return stock(transport)


class _Frame(KafkaBytes):  # type: ignore[misc]
    """The stock buffer copies a response twice on the way in, and twice on the way out."""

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
