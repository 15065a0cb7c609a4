"""Sends records to the input topics."""

from kafka import TopicPartition
from kafka.errors import KafkaError

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.events.rows import Input
from baserate.runtime.kafka.client.clients import KafkaUnreachableError, open_producer
from baserate.runtime.produce.watching import count_forgotten

# A broker takes a little over 1 MiB in a batch, headers included.
_MAX_VALUE_BYTES = 1_000_000
_BATCH_BYTES = 256 << 10
# A missing topic is reported after this long.
_TOPIC_WAIT_MS = 15_000


class KafkaSink:
    """Records have no key, as the workers need none.

    They are stamped with the time of sending: under their own, retention could delete them at once.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._written = kafka, dict[TopicPartition, range]()
        self._topics = {"decisions": kafka.decisions, "labels": kafka.labels}
        self._producer = open_producer(
            kafka,
            acks="all",
            max_block_ms=_TOPIC_WAIT_MS,
            compression_type="snappy",
            linger_ms=50,
            batch_size=_BATCH_BYTES,
        )

    def send(self, input: Input, records: list[bytes]) -> int:
        if (topic := self._topics[input]) is None:
            raise BaserateError("there are labels to send, but kafka.labels names no topic")
        fitting = [record for record in records if len(record) <= _MAX_VALUE_BYTES]
        try:
            sent = [self._producer.send(topic, record) for record in fitting]
            self._producer.flush()
            if failed := next((one for one in sent if not one.succeeded()), None):
                failed.get()
        except KafkaError as error:
            raise BaserateError(
                f"cannot write to the topic {topic}; does it exist? ({error})"
            ) from None
        places = [one.value for one in sent]
        firsts = {one.partition: one.offset for one in reversed(places)}
        for index, last in {one.partition: one.offset for one in places}.items():
            earlier = self._written.get(partition := TopicPartition(topic, index))
            self._written[partition] = range(earlier.start if earlier else firsts[index], last + 1)
        return len(records) - len(fitting)

    def count_forgotten(self) -> int | None:
        """Waits for the workers. None if none runs, or if this user may not watch them."""
        try:
            return count_forgotten(self._kafka, self._written)
        except (KafkaError, KafkaUnreachableError):
            return None

    def close(self) -> None:
        self._producer.close()
