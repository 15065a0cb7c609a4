"""How the group's leader deals out partitions: each topic evenly, each shard to a warm disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
from kafka import TopicPartition
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

_PROTOCOL_VERSION = 0


@dataclass(frozen=True)
class Claim:
    """What a worker brings to a rebalance."""

    url: str
    owned: frozenset[tuple[str, int]] = frozenset()
    on_disk: frozenset[tuple[str, int]] = frozenset()
    # Its own configuration, and the number and fingerprint of the latest that it knows of.
    configuration: str = ""
    latest: tuple[int, str] = (0, "")


def deal(
    partitions: dict[str, Iterable[int]], takers: dict[str, dict[str, Claim]]
) -> dict[TopicPartition, str]:
    """The member for each partition. Its takers' shares of a topic differ by at most one."""
    dealt: dict[TopicPartition, str] = {}
    for topic in sorted(partitions):
        claims = takers[topic]
        wanted = [TopicPartition(topic, index) for index in sorted(partitions[topic])]
        # An owner with too many gives up those that others have on disk.
        wanted.sort(key=lambda one: sum(one in (c.on_disk - c.owned) for c in claims.values()))
        share, extras = divmod(len(wanted), len(claims))
        total, held = Counter(dealt.values()), Counter[str]()
        for has_claim in (_owns, _has_on_disk, _anyone):
            for partition in (one for one in wanted if one not in dealt):
                limit = share + (sum(count > share for count in held.values()) < extras)
                able = [m for m in claims if held[m] < limit and has_claim(claims[m], partition)]
                if able:
                    member = min(able, key=lambda one: (held[one], total[one], one))
                    dealt[partition] = member
                    held[member] += 1
    return dealt


def _owns(claim: Claim, partition: TopicPartition) -> bool:
    return partition in claim.owned


def _has_on_disk(claim: Claim, partition: TopicPartition) -> bool:
    return partition in claim.on_disk


def _anyone(claim: Claim, partition: TopicPartition) -> bool:
    return True


class Assignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """Also tells every member the address of each partition's owner, in `urls`.

    The topics `for_anyone` go to all members, and the rest only to those whose configuration is
    in force. With none such, the rest wait.
    """

    name = "baserate"

    def __init__(self, claim: Callable[[], Claim], for_anyone: Collection[str] = ()) -> None:
        self._claim, self._for_anyone = claim, for_anyone
        self.urls: dict[TopicPartition, str] = {}

    def metadata(self, topics: Iterable[str]) -> Any:
        claim = msgspec.json.encode(self._claim())
        return ConsumerProtocolSubscription(_PROTOCOL_VERSION, sorted(topics), claim)

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        claims = {
            member.member_id: msgspec.json.decode(member.metadata.user_data, type=Claim)
            for member in members
        }
        _, in_force = max(claim.latest for claim in claims.values())
        takers: dict[str, dict[str, Claim]] = defaultdict(dict)
        for member in members:
            claim = claims[member.member_id]
            for topic in member.metadata.topics:
                if claim.configuration == in_force or topic in self._for_anyone:
                    takers[topic][member.member_id] = claim
        dealt = deal({topic: cluster.partitions_for_topic(topic) or () for topic in takers}, takers)
        urls = msgspec.json.encode([(*key, claims[member].url) for key, member in dealt.items()])
        shares: dict[str, dict[str, list[int]]] = {member: defaultdict(list) for member in claims}
        for partition, member in dealt.items():
            shares[member][partition.topic].append(partition.partition)
        return {
            member: ConsumerProtocolAssignment(_PROTOCOL_VERSION, sorted(share.items()), urls)
            for member, share in shares.items()
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        urls = msgspec.json.decode(assignment.user_data, type=list[tuple[str, int, str]])
        self.urls = {TopicPartition(topic, index): url for topic, index, url in urls}
