"""This worker's place in the consumer group: what it is assigned, and its right to commit."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, TopicPartition
from kafka.admin import MemberToRemove
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.structs import ConsumerGroupMetadata

from baserate.config.kafka import Kafka
from baserate.config.time import SECOND
from baserate.runtime.kafka.client.assignor import Assignor
from baserate.runtime.kafka.client.clients import CONNECT_TIMEOUT_MS, open_consumer, patience
from baserate.runtime.kafka.client.hooks import BulkConsumer
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.threads import in_time
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import Position

# The broker answers a fetch once it has enough for a full step, or after this wait. An event waits
# for three fetches on its way to the metrics.
FETCH_WAIT_MS = 200
# Under a trickle, fetching is most of the work, and records gather for seconds anyway.
QUIET_FETCH_WAIT_MS = 1_000
QUIET_AFTER_SECONDS = 3
TRICKLE_RECORDS = 50  # In one fetch.
STEP_BYTES = 4 << 20
# Larger steps save no more CPU time, and take more memory.
PARTITION_FETCH_BYTES = 6 << 20
FETCH_BYTES = 16 << 20
# How soon new input partitions are noticed.
METADATA_AGE_MS = 10_000
# A step of a backfill can judge months. Heartbeats, on their own thread, detect a dead worker.
LONGEST_STEP_MS = 3_600_000
HEARTBEATS_PER_SESSION = 10


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, worker_id: str, assignor: Assignor) -> None:
        self._kafka, self._worker_id = kafka, worker_id
        self._timeout_ms = kafka.session_timeout * 1000 // SECOND
        self._patience = patience(kafka) + CONNECT_TIMEOUT_MS / 1000
        self._joining_since = self._busy_at = time.monotonic()
        # Taken as partitions are assigned. The consumer's own changes in the background, and once
        # it is expelled becomes a blank one, which the broker would accept from anybody.
        self.membership: ConsumerGroupMetadata | None = None
        self.consumer: BulkConsumer = open_consumer(
            kafka,
            BulkConsumer,
            group_id=kafka.name,
            client_id=worker_id,
            partition_assignment_strategy=[assignor],
            auto_offset_reset="none",
            session_timeout_ms=self._timeout_ms,
            heartbeat_interval_ms=self._timeout_ms // HEARTBEATS_PER_SESSION,
            max_poll_interval_ms=LONGEST_STEP_MS,
            metadata_max_age_ms=min(METADATA_AGE_MS, self._timeout_ms),
            # In a session an idle partition is left out of replies, and its end may stay unknown.
            enable_incremental_fetch_sessions=False,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            fetch_min_bytes=STEP_BYTES,
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=PARTITION_FETCH_BYTES,
        )

    def join(self, topics: Collection[str], admin: KafkaAdminClient) -> None:
        # After a crash the group would wait a whole session for this worker's former self. That
        # is only slow, so a new cluster, whose coordinator is not up yet, is no reason to stop.
        with suppress(KafkaError):
            members = admin.describe_groups([self._kafka.name])[self._kafka.name]["members"]
            former = [one["member_id"] for one in members if one["client_id"] == self._worker_id]
            if former:
                admin.remove_group_members(self._kafka.name, list(map(MemberToRemove, former)))
        self.consumer.subscribe(list(topics), listener=self)
        self.consumer.topics()  # The leader deals out only the partitions that it knows of.

    def poll(self) -> dict[TopicPartition, Records]:
        """Returns within about a fetch's wait. Each partition brings at most one `Records`."""
        is_quiet = time.monotonic() - self._busy_at > QUIET_AFTER_SECONDS
        wait_ms = QUIET_FETCH_WAIT_MS if is_quiet else FETCH_WAIT_MS
        self.consumer.set_fetch_wait(wait_ms)
        fetched = in_time(partial(self.consumer.poll, wait_ms), self._patience, "polling")
        if (
            not self.membership
            or sum(len(one.offsets) for (one,) in fetched.values()) > TRICKLE_RECORDS
        ):
            self._busy_at = time.monotonic()
        if not self.membership and time.monotonic() - self._joining_since > self._patience:
            raise KafkaTimeoutError("the group dealt out no partitions in time")
        return {partition: records for partition, (records,) in fetched.items()}

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.membership, self._joining_since = None, time.monotonic()
        self.consumer.keep_joining()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """Runs on the network thread, where anything slow would stop the heartbeats."""
        self.membership = self.consumer.group_metadata()
        self.consumer.pause(*assigned)
        for partition in assigned:
            self.consumer.seek(partition, 0)  # Until its task says where to start.

    def committed(self) -> dict[TopicPartition, Position]:
        """Waits for the outcome of any transaction that a previous owner left open."""
        return in_time(self._committed, self._patience, "reading offsets")

    def first_offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        call = partial(self.consumer.beginning_offsets, partitions)
        return dict(in_time(call, self._patience, "listing offsets"))

    def _committed(self) -> dict[TopicPartition, Position]:
        found = {}
        for partition in self.consumer.assignment():
            at = self.consumer.committed(partition, metadata=True, timeout_ms=3 * self._timeout_ms)
            if at:
                found[partition] = Position(at.offset, at.metadata or "")
        if len(found) == len(self.consumer.assignment()):
            return found
        return read_positions(self._kafka) | found

    def lag(self, partition: TopicPartition, offset: int) -> int | None:
        """None until the partition's first fetch."""
        end = self.consumer.highwater(partition)
        return None if end is None else max(0, end - offset)

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=min(self._timeout_ms, 5_000))


def read_positions(kafka: Kafka) -> dict[TopicPartition, Position]:
    """The copy of the group's offsets, which needs no membership and does not expire."""
    positions = {}
    for key, value in read_range(kafka, TopicPartition(Topics(kafka).positions, 0)):
        (topic, index), (offset, note) = key.decode().split(), value.decode().split(" ", 1)
        positions[TopicPartition(topic, int(index))] = Position(int(offset), note)
    return positions


def read_range(
    kafka: Kafka, partition: TopicPartition, offsets: range | None = None
) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values at those offsets, or of all that is committed."""
    settings = {"fetch_max_wait_ms": 50, "max_partition_fetch_bytes": PARTITION_FETCH_BYTES}
    with open_consumer(kafka, BulkConsumer, auto_offset_reset="none", **settings) as consumer:
        consumer.assign([partition])
        if offsets is None:
            first, end = consumer.beginning_offsets([partition]), consumer.end_offsets([partition])
            offsets = range(first[partition], end[partition])
        consumer.seek(partition, offsets.start)
        while consumer.position(partition) < offsets.stop:
            fetched = consumer.poll(3 * kafka.session_timeout * 1000 // SECOND)
            if not fetched:
                raise KafkaTimeoutError(f"reading {partition.topic} made no progress")
            for records in fetched[partition]:
                count = int((records.offsets < offsets.stop).sum())
                keys, values = records.keys[:count], records.values[:count]
                yield from zip(keys.to_pylist(), values.to_pylist(), strict=True)
