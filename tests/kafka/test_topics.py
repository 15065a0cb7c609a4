import uuid

import pytest
from kafka.admin import ConfigResource

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.client.topics import Topics


@pytest.fixture
def kafka(kafka_servers):
    return Kafka(bootstrap_servers=kafka_servers, name=f"m{uuid.uuid4().hex[:8]}", shards=2)


def prepare(kafka, **changes):
    with open_admin(kafka) as admin:
        Topics(kafka.model_copy(update=changes)).prepare(admin)


def test_topics_are_created_as_the_next_start_wants_them(kafka):
    prepare(kafka)
    prepare(kafka)
    topics = Topics(kafka)
    with open_admin(kafka) as admin:
        resources = [ConfigResource("topic", name) for name in (topics.rows, topics.positions)]
        settings = admin.describe_configs(resources)["topic"]
        assert len(admin.describe_topics([topics.rows])[0]["partitions"]) == 2
    assert settings[topics.rows]["retention.ms"]["value"] == "-1"
    assert settings[topics.positions]["cleanup.policy"]["value"] == "compact"


def test_a_topic_that_would_expire_live_state_is_refused_with_the_fix(kafka):
    with open_admin(kafka) as admin:
        admin.create_topics({f"{kafka.name}-rows": {"num_partitions": 2}}, wait_for_metadata=True)
    with pytest.raises(
        BaserateError, match=f"--topic {kafka.name}-rows --add-config retention.ms=-1"
    ):
        prepare(kafka)


@pytest.mark.parametrize(
    ("change", "fix"),
    [({"shards": 3}, r"kafka\.shards is fixed"), ({"replication": 9}, "kafka-reassign-partitions")],
)
def test_too_few_partitions_or_replicas_are_refused(kafka, change, fix):
    prepare(kafka)
    with pytest.raises(BaserateError, match=fix):
        prepare(kafka, **change)
