"""The whole-fetch reader gives exactly what kafka-python's own `poll()` gives."""

import random
import time
from unittest.mock import Mock

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client import hooks, records
from baserate.runtime.kafka.client.clients import open_admin, open_consumer, open_producer
from tests.support.kafka import create_topics


@pytest.fixture
def kafka(kafka_servers):
    return Kafka(bootstrap_servers=kafka_servers)


@pytest.fixture
def topic(kafka_servers):
    return create_topics(kafka_servers, records=1)["records"]


def send_varied(producer, topic, count, seed=0):
    chance = random.Random(seed)
    for index in range(count):
        key = chance.choice([None, b"", b"key-%d" % index])
        value = chance.choice([b"", b"{}" * chance.randrange(9000), chance.randbytes(70)])
        producer.send(
            topic,
            None if key and index % 3 == 0 else value,
            key,
            headers=chance.choice([[], [("trace", b"x" * 200)]]),
            timestamp_ms=chance.randrange(1, 1_700_000_000_000),
        )
    producer.flush()


def read(kafka, topic, start, whole, **settings):
    partition = TopicPartition(topic, 0)
    client = hooks.BulkConsumer if whole else KafkaConsumer
    with open_consumer(kafka, client, fetch_max_wait_ms=10, **settings) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        end, found = consumer.end_offsets([partition])[partition], []
        while consumer.position(partition) < end:
            found += consumer.poll(20).get(partition, [])
    if not whole:
        return [(one.offset, one.timestamp * 1000, one.key, one.value) for one in found]
    assert found[-1].next_offset == end
    return [
        row
        for one in found
        for row in zip(
            one.offsets, one.timestamps, one.keys.to_pylist(), one.values.to_pylist(), strict=True
        )
    ]


def assert_agrees(kafka, topic, count, start=0, **settings):
    stock = read(kafka, topic, start, whole=False, **settings)
    assert len(stock) == count
    assert read(kafka, topic, start, whole=True, **settings) == stock
    return stock


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_every_codec_with_nulls_headers_and_a_start_inside_a_batch(kafka, topic, codec):
    with open_producer(
        kafka, compression_type=codec, linger_ms=500, batch_size=200_000
    ) as producer:
        send_varied(producer, topic, 300)
    rows = assert_agrees(kafka, topic, 300, max_partition_fetch_bytes=250_000)
    assert None in [value for *_, value in rows]
    assert_agrees(kafka, topic, 297, start=3)


def test_aborted_transactions_and_their_markers_are_passed_over(kafka, topic):
    with (
        open_producer(kafka, transactional_id=f"{topic}-a") as first,
        open_producer(kafka, transactional_id=f"{topic}-b") as second,
    ):
        first.init_transactions()
        second.init_transactions()
        for turn in range(4):
            for producer in (first, second):
                producer.begin_transaction()
                send_varied(producer, topic, 10, seed=turn)
            kept, dropped = (first, second) if turn % 2 else (second, first)
            kept.commit_transaction()
            dropped.abort_transaction()
        first.begin_transaction()  # Waits for the last markers to be written.
        second.begin_transaction()
        for producer in (first, second):
            producer.send_offsets_to_transaction({}, topic)
    assert_agrees(kafka, topic, 40)
    assert_agrees(kafka, topic, 40, max_partition_fetch_bytes=1)
    assert_agrees(kafka, topic, 80, isolation_level="read_uncommitted")


def test_gaps_left_by_compaction_and_the_brokers_own_timestamps(kafka, topic):
    settings = {
        "cleanup.policy": "compact",
        "segment.ms": "1",
        "min.cleanable.dirty.ratio": "0",
        "message.timestamp.type": "LogAppendTime",
    }
    with open_admin(kafka) as admin, open_producer(kafka, linger_ms=500) as producer:
        admin.alter_configs([ConfigResource("topic", topic, settings)])
        time.sleep(0.3)
        for keys in (b"abacbd", b"c", b"z"):
            for key in keys:
                producer.send(topic, b"value", bytes([key]), timestamp_ms=5)
            producer.flush()
            time.sleep(0.05)
    while len(read(kafka, topic, 0, whole=False)) > 5:
        time.sleep(0.3)
    assert [row[0] for row in assert_agrees(kafka, topic, 5)] == [2, 4, 5, 6, 7]


def test_a_fetch_that_unpacks_too_large_is_read_in_parts(kafka, topic, monkeypatch):
    monkeypatch.setattr(records, "MAX_UNPACKED_BYTES", 20_000)
    monkeypatch.setattr(records, "PIECE_BYTES", 5_000)
    with open_producer(kafka, compression_type="zstd") as producer:
        send_varied(producer, topic, 60)
    assert_agrees(kafka, topic, 60)


def test_the_hooks_are_on_our_consumer_and_on_no_other(kafka, topic, monkeypatch):
    with open_producer(kafka) as producer:
        send_varied(producer, topic, 10)
    receive, write = Mock(wraps=hooks._receive_in_bulk), Mock(wraps=hooks._Frame.write)
    monkeypatch.setattr(hooks, "_receive_in_bulk", receive)
    monkeypatch.setattr(hooks._Frame, "write", lambda *arguments: write(*arguments))
    for whole in (True, False):
        read(kafka, topic, 0, whole)
        assert (receive.called, write.called) == (whole, whole)
        receive.reset_mock()
        write.reset_mock()


def test_a_damaged_batch_raises_once_and_does_not_leave_the_consumer_spinning():
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1000)
    builder.append(0, 1, None, b"value", [])
    damaged = bytes(builder.build()).replace(b"value", b"valve")
    fetch = hooks._WholeFetch(0, TopicPartition("topic", 0), MemoryRecords(damaged))
    with pytest.raises(CorruptRecordError):
        fetch.take()
    assert not fetch
    assert fetch.next_fetch_offset == 0


def test_a_schema_id_in_a_header_is_put_in_front(kafka, topic):
    of_key, of_value = b"\1" + b"k" * 16, b"\1" + b"v" * 16 + b"\0"
    headers = [("__key_schema_id", of_key), ("b", b"x"), ("__value_schema_id", of_value)]
    with open_producer(kafka) as producer:
        for key, value in ((b"id", b"avro"), (None, b""), (b"id", None), (None, b'{"id": 1}')):
            producer.send(topic, value, key, headers=headers)
        producer.send(topic, b"plain", b"id", headers=headers[1:2])
    assert [row[2:] for row in read(kafka, topic, 0, whole=True)] == [
        (of_key + b"id", of_value + b"avro"),
        (None, of_value),
        (of_key + b"id", None),
        (None, b'{"id": 1}'),
        (b"id", b"plain"),
    ]
