"""History from files, written to the shards ahead of any live record."""

from collections import Counter

from kafka import TopicPartition
from kafka.protocol.consumer import OffsetSpec

from baserate.config import Config
from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.events.batches import split
from baserate.events.files import read_files
from baserate.events.parser import Parser
from baserate.events.rows import Input
from baserate.events.sources import Source, expand, total_bytes
from baserate.runtime.kafka.client.clients import explained, open_admin, open_producer
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import write
from baserate.runtime.kafka.state.messages import RowsOnly, batch_messages
from baserate.runtime.kafka.state.task import Step
from baserate.runtime.replay import Progress


def seed_history(
    config: Config, kafka: Kafka, decisions: list[str], labels: list[str], on_progress: Progress
) -> Counter[str]:
    """Returns how many decisions and labels were sent, and how many records were rejected.

    The rows carry no watermark, so nothing is judged or forgotten until all of them are counted.
    Sending some twice is harmless, so a run that fails can simply be repeated.
    """
    topics, sent = Topics(kafka), Counter[str]()
    parser = Parser(config, label_column=not labels)
    files: dict[Input, list[Source]] = {"decisions": expand(decisions), "labels": expand(labels)}
    size = sum(map(total_bytes, files.values()))

    def advance(read: int) -> None:
        sent["bytes"] += read
        on_progress("Seeding", sent["bytes"], size)

    with explained("cannot create or check the internal topics"), open_admin(kafka) as admin:
        topics.prepare(admin)
        positions = TopicPartition(topics.positions, 0)
        if admin.list_partition_offsets({positions: OffsetSpec.LATEST})[positions].offset:
            raise BaserateError(
                f"workers have already run as {kafka.name!r} and have judged past this history; "
                "seed before their first start, or send it with `baserate produce`"
            )
    with explained("seeding stopped, and can be run again"), open_producer(kafka) as producer:
        for input, paths in files.items():
            for batch in read_files(parser, input, paths, advance):
                step = Step(now=0)
                step.reject(topics.rejected, batch.rejected, {})
                sent["rejected"] += len(batch.rejected)
                sent["decisions"] += sum(map(len, batch.decisions.values()))
                sent["labels"] += sum(map(len, batch.labels.values()))
                batch.rejected = []
                for shard, part in enumerate(split(batch, kafka.shards)):
                    step.records += batch_messages(
                        TopicPartition(topics.rows, shard), part, RowsOnly()
                    )
                write(producer, step.records)
    return sent
