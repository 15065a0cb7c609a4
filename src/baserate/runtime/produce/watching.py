"""Finds out what the workers made of records that were written to their topics."""

import time
from collections.abc import Mapping

import msgspec
from kafka import KafkaAdminClient, TopicPartition
from kafka.protocol.consumer import OffsetSpec

from baserate.config.kafka import Kafka
from baserate.join.ledger import FORGOTTEN
from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.topics import Topics

# Even idle workers commit every five seconds.
STOPPED_AFTER_SECONDS = 30
_ASK_EVERY_SECONDS = 0.5


class _Reject(msgspec.Struct):
    detail: str
    source: str
    position: int
    partition: int = -1


def count_forgotten(kafka: Kafka, written: Mapping[TopicPartition, range]) -> int | None:
    """How many at those offsets came too late to be counted; None if no worker gets to them."""
    topics = Topics(kafka)
    with open_admin(kafka) as admin:
        # Workers that have never run have forgotten nothing.
        if not written or not admin.list_group_offsets(kafka.name)[kafka.name]:
            return 0
        if not _await(admin, kafka, {key: offsets.stop for key, offsets in written.items()}):
            return None
        shards = [TopicPartition(topics.rows, shard) for shard in range(kafka.shards)]
        ends = admin.list_partition_offsets(dict.fromkeys(shards, OffsetSpec.LATEST))
        if not _await(admin, kafka, {key: end.offset for key, end in ends.items()}):
            return None
        indexes = admin.describe_topics([topics.rejected])[0]["partitions"]
    lines = (
        msgspec.json.decode(value, type=_Reject)
        for index in range(len(indexes))
        for _, value in read_range(kafka, TopicPartition(topics.rejected, index))
    )
    return sum(
        one.position in written.get(TopicPartition(one.source, one.partition), ())
        for one in lines
        if one.detail == FORGOTTEN
    )


def _await(admin: KafkaAdminClient, kafka: Kafka, ends: Mapping[TopicPartition, int]) -> bool:
    """Whether the workers' group commits those offsets, before it comes to a standstill."""
    last, moved_at = None, time.monotonic()
    while time.monotonic() - moved_at < STOPPED_AFTER_SECONDS:
        committed = admin.list_group_offsets(kafka.name)[kafka.name]
        offsets = {key: one.offset for key, one in committed.items()}
        if all(offsets.get(key, 0) >= end for key, end in ends.items()):
            return True
        if offsets != last:
            last, moved_at = offsets, time.monotonic()
        time.sleep(_ASK_EVERY_SECONDS)
    return False
