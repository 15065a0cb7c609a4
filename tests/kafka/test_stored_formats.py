import json
import shutil
from contextlib import closing
from functools import partial

import pytest
import yaml
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from pandas.testing import assert_frame_equal

from baserate.runtime.kafka.state.messages import FORMAT
from tests.kafka.fleet import Worker, eventually
from tests.kafka.history import by_day
from tests.kafka.stored_formats import SAMPLES, SMALL_AND_LASTING
from tests.support.kafka import broker_or_skip

COUNTS = ["decisions", "alerts", "tp", "fp", "fn"]


def totals(worker):
    return next(one for one in worker.get("/v1/models").json() if one["model"] == "fraud")["totals"]


def subjects(incidents):
    """The log after a crash's last snapshot is judged anew, so an id and an hour may differ."""
    return [(one["model"], one["kind"], one["segment"], one["severity"]) for one in incidents]


def are_announced(incidents, kafka):
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    consumer = KafkaConsumer(
        bootstrap_servers=kafka["bootstrap_servers"], consumer_timeout_ms=2_000, **options
    )
    with closing(consumer):
        consumer.assign([TopicPartition(f"{kafka['name']}-alerts", 0)])
        return {one["id"] for one in incidents} <= {record.key.decode() for record in consumer}


def assert_knows_a_repeat(worker, producer, facts):
    """Only a join that still holds the decision can."""
    before = totals(worker)
    repeats = before.get("duplicate_decisions", 0) + 1
    producer.send(facts["settings"]["kafka"]["decisions"], json.dumps(facts["decision"]).encode())
    eventually(lambda: totals(worker).get("duplicate_decisions") == repeats, "the repeat")
    assert totals(worker)["decisions"] == before["decisions"]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_topics_of_each_format_still_open_with_their_folder_and_without(version, tmp_path):
    shutil.unpack_archive(SAMPLES / f"{version}.tar.xz", tmp_path, filter="data")
    facts, config = json.loads((tmp_path / "facts.json").read_text()), tmp_path / "baserate.yaml"
    with (
        broker_or_skip(tmp_path / "broker", properties=SMALL_AND_LASTING) as broker,
        KafkaProducer(bootstrap_servers=broker.servers) as producer,
    ):
        facts["settings"]["kafka"]["bootstrap_servers"] = broker.servers
        config.write_text(yaml.safe_dump(facts["settings"]))
        for folder in ("worker", "empty"):
            worker = Worker(tmp_path / folder, config, "baserate").start()
            try:
                daily = by_day(worker.await_ready().get("/v1/daily").json())
                assert_frame_equal(daily[COUNTS], by_day(facts["daily"])[COUNTS])
                incidents = worker.get("/v1/incidents").json()
                assert subjects(incidents) == subjects(facts["incidents"])
                eventually(
                    partial(are_announced, incidents, facts["settings"]["kafka"]), "their lines"
                )

                assert_knows_a_repeat(worker, producer, facts)
                assert "rebuilding" not in worker.log.read_text()
            finally:
                worker.stop()
