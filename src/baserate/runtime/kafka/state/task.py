"""A task is one partition's work. A step is what a worker's tasks commit together."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import msgspec
from kafka import TopicPartition

from baserate.errors import BaserateError
from baserate.events.rows import Rejected
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.client.transactions import Outgoing, Position
from baserate.runtime.kafka.state.messages import Stored, load

# Partitions of a topic are parsed together, so a record's position also says which it came from.
OFFSET_BITS = 48


@dataclass
class Step:
    now: int  # Wall time.
    last: bool = False  # The worker is stopping.
    # So much input is unread that speed matters more than delay, and work may gather.
    has_backlog: bool = False
    records: list[Outgoing] = field(default_factory=list)
    read: Counter[str] = field(default_factory=Counter)  # Input records, by input.
    rejected: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Set by a task that has nothing to write, but something to do once its position is committed.
    must_commit: bool = False
    # Offsets before which records may be deleted, after the commit.
    trims: dict[TopicPartition, int] = field(default_factory=dict)

    def reject(self, topic: str, rejected: list[Rejected], inputs: Collection[str]) -> None:
        to = TopicPartition(topic, 0)
        for one in rejected:
            line = msgspec.to_builtins(one)
            if one.source in inputs:
                line["partition"], line["position"] = divmod(one.position, 1 << OFFSET_BITS)
            self.records.append(Outgoing(to, msgspec.json.encode(line)))
            self.rejected[one.input, one.reason] += 1


@dataclass(frozen=True)
class Start:
    """How a partition stands when a worker is given it."""

    partition: TopicPartition
    topic_id: str
    first: int  # The earliest offset that it still has.
    committed: Position | None


class Note(Stored, kw_only=True):
    """What a partition's owner leaves with its offset, for the next."""

    topic_id: str = ""


class Task:
    """Re-reads its partition silently from `offset` to the committed position, then works on."""

    def __init__(self, start: Start, note: type[Note]) -> None:
        self.partition, self.committed, self.topic_id = (
            start.partition,
            start.committed,
            start.topic_id,
        )
        written = start.committed.note if start.committed else ""
        self.note: Any = load(written.encode(), note, msgspec.json) if written else note()
        # A topic that is deleted and made again has other records at the same offsets.
        self.is_recreated = self.note.topic_id not in ("", start.topic_id)
        self.offset = self.opened_at = 0
        self.paused = False
        self.lag: int | None = None  # In offsets; None until the first fetch.

    @property
    def restore_until(self) -> int:
        return self.committed.offset if self.committed else 0

    @property
    def restoring(self) -> bool:
        return self.offset < self.restore_until

    @property
    def restored(self) -> float:
        """The share of the restore that is done."""
        if not self.restoring:
            return 1.0
        return (self.offset - self.opened_at) / (self.restore_until - self.opened_at)

    def require(self, first: int, needed: int) -> None:
        if first > needed or self.is_recreated:
            raise BaserateError(
                f"{self.partition.topic} has lost records that the counts depend on; find out who "
                "deletes from it, and start afresh under another kafka.name"
            )

    @abstractmethod
    def read(self, records: Records, step: Step) -> None: ...

    @abstractmethod
    def position(self) -> Position: ...

    def before_commit(self, step: Step) -> None:
        """Called on every step, whether or not the partition brought records."""

    def after_commit(self, step: Step) -> None:
        pass

    def hand_over(self, step: Step) -> None:
        """The partition is another worker's now, though it may come back."""

    def close(self) -> None:
        pass

    def _position_at(self, offset: int) -> Position:
        self.note.topic_id = self.topic_id
        return Position(offset, msgspec.json.encode(self.note).decode())
