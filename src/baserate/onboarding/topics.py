"""The latest records of a live topic. Joins no consumer group and commits nothing."""

import time
from collections.abc import Iterator

from kafka import TopicPartition
from kafka.errors import KafkaError

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.events.formats.chunks import Chunk
from baserate.events.rows import Input
from baserate.onboarding.survey import Survey
from baserate.runtime.kafka.client.clients import open_consumer
from baserate.runtime.kafka.client.hooks import BulkConsumer

PATIENCE_SECONDS = 15


def survey_topics(survey: Survey, limit: int) -> None:
    kafka = survey.config.kafka
    if kafka is None:
        raise BaserateError("the configuration has no `kafka` section to name the topics")
    topics: dict[Input, str | None] = {"decisions": kafka.decisions, "labels": kafka.labels}
    for input, topic in topics.items():
        if topic:
            survey.read(input, _latest(survey, kafka, input, topic, limit), 2 * limit, live=True)


def _latest(
    survey: Survey, kafka: Kafka, input: Input, topic: str, limit: int
) -> Iterator[tuple[str, Chunk]]:
    consumer = open_consumer(kafka, BulkConsumer)
    try:
        numbers = consumer.partitions_for_topic(topic)
        if not numbers:
            raise BaserateError(
                f"Kafka has no topic {topic!r} that this user may read; create it, grant the "
                f"right, or correct kafka.{input}"
            )
        partitions = [TopicPartition(topic, number) for number in numbers]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)
        for partition, earliest in consumer.beginning_offsets(partitions).items():
            start = max(earliest, ends[partition] - max(limit // len(partitions), 1))
            survey.intakes[input].partial |= start > earliest
            consumer.seek(partition, start)
        last_heard = time.monotonic()
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            if time.monotonic() - last_heard > PATIENCE_SECONDS:
                raise BaserateError(f"Kafka stopped sending the topic {topic!r}")
            for partition, fetches in consumer.poll(timeout_ms=500).items():
                for one in fetches:
                    chunk = survey.parser.messages(
                        input, one.values, one.offsets, one.keys, one.timestamps
                    )
                    yield f"{topic}/{partition.partition}", chunk
                last_heard = time.monotonic()
    except KafkaError as error:
        raise BaserateError(f"cannot read the topic {topic!r}: {error}") from None
    finally:
        consumer.close()
