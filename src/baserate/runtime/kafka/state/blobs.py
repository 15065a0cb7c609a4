"""Values too large for one message, kept as chunks in a partition that one task writes."""

from dataclasses import dataclass

from kafka import TopicPartition

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.transactions import MESSAGE_BYTES, Outgoing
from baserate.runtime.kafka.state.task import Step

# The first offset of a value's chunks, and the one after their last.
Span = tuple[int, int]


@dataclass
class Blob:
    """Its `span` is committed with the task's position, so a half-written value is never read."""

    partition: TopicPartition
    stored: Span
    chunks: list[Outgoing] | None = None

    @property
    def span(self) -> Span:
        """After `write`, valid once the step's records have landed."""
        if self.chunks:
            self.stored, self.chunks = (self.chunks[0].offset, self.chunks[-1].offset + 1), None
        return self.stored

    def read(self, kafka: Kafka) -> bytes:
        offsets = range(*self.stored)
        chunks = read_range(kafka, self.partition, offsets) if offsets else ()
        return b"".join(value for _, value in chunks)

    def write(self, data: bytes, step: Step) -> None:
        starts = range(0, len(data), MESSAGE_BYTES)
        self.chunks = [Outgoing(self.partition, data[at : at + MESSAGE_BYTES]) for at in starts]
        step.records += self.chunks
