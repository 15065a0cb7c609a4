"""The topics that the workers keep: their names, creation and checking."""

import logging
import zlib
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.events.rows import Input
from baserate.runtime.kafka.client.hooks import count_brokers

log = logging.getLogger(__name__)

SAFE_REPLICATION = 3

# Retention by time or size would delete live state in an outage, so the workers trim these.
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
_NO_LOSS = {"unclean.leader.election.enable": "false"}
# Trimming and compaction free only whole, closed segments.
_SMALL_SEGMENTS = {"segment.bytes": str(128 << 20), "segment.ms": str(24 * 3600 * 1000)}
_SETTING_REFUSED = (
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
)


@dataclass(frozen=True)
class _Layout:
    partitions: int | None  # None where any number will do.
    retention: dict[str, str]
    holds_state: bool = True

    @property
    def required(self) -> dict[str, str]:
        return self.retention | (_NO_LOSS if self.holds_state else {})


class Topics:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self.inputs: dict[str, Input] = {kafka.decisions: "decisions"}
        if kafka.labels:
            self.inputs[kafka.labels] = "labels"
        self.rows = f"{kafka.name}-rows"
        self.changes = f"{kafka.name}-changes"
        self.snapshots = f"{kafka.name}-snapshots"
        self.positions = f"{kafka.name}-positions"
        self.configurations = f"{kafka.name}-configurations"
        self.alerts = f"{kafka.name}-alerts"
        self.triggers = f"{kafka.name}-triggers"
        self.rejected = f"{kafka.name}-rejected"

    @property
    def written(self) -> list[TopicPartition]:
        """Every partition that a transaction may write to."""
        return [
            TopicPartition(name, index)
            for name, layout in self._layouts().items()
            for index in range(layout.partitions or 1)
            if name != self.configurations
        ]

    def changes_of(self, model_name: str) -> TopicPartition:
        """By hash, so that adding a model moves no other. A model's classes stay together."""
        return TopicPartition(self.changes, zlib.crc32(model_name.encode()) % self._kafka.shards)

    def prepare(self, admin: KafkaAdminClient) -> None:
        """Create what is missing and refuse what is wrong."""
        # To a consumer, a topic that it may not read looks like one that does not exist yet.
        for topic in admin.describe_topics(list(self.inputs)):
            if errors.for_code(topic["error_code"]) is errors.TopicAuthorizationFailedError:
                raise BaserateError(f"Kafka denies this user the right to read {topic['name']}")
        layouts = self._layouts()
        brokers = count_brokers(admin)
        replication = self._kafka.replication or min(SAFE_REPLICATION, brokers)
        if missing := set(layouts) - set(admin.list_topics()):
            _create(admin, {name: layouts[name] for name in sorted(missing)}, replication)
        admin.wait_for_topics(layouts)
        described = {topic["name"]: topic for topic in admin.describe_topics(list(layouts))}
        resources = [ConfigResource("topic", name) for name in layouts]
        settings = admin.describe_configs(resources, config_filter="all")["topic"]
        faults = [
            fault
            for name, layout in layouts.items()
            for fault in _faults(described[name], settings[name], layout, replication)
        ]
        if faults:
            raise BaserateError("\n".join(faults))

    def _layouts(self) -> dict[str, _Layout]:
        sharded = _Layout(self._kafka.shards, _KEPT)
        ordered = _Layout(1, _KEPT)
        return {
            self.rows: sharded,
            self.changes: sharded,
            self.snapshots: sharded,
            self.positions: _Layout(1, _COMPACTED),
            self.configurations: ordered,
            self.alerts: ordered,
            self.triggers: ordered,
            self.rejected: _Layout(None, {"cleanup.policy": "delete"}, holds_state=False),
        }


def _create(admin: KafkaAdminClient, layouts: dict[str, _Layout], replication: int) -> None:
    """Managed services fix some settings themselves. Only those that they refuse are left out."""

    def refusals(tuning: dict[str, str], **options: bool) -> list[str]:
        wanted = {
            name: {
                "num_partitions": layout.partitions or 1,
                "replication_factor": replication,
                "configs": layout.retention | tuning,
            }
            for name, layout in layouts.items()
        }
        refused = []
        for topic in admin.create_topics(wanted, raise_errors=False, **options)["topics"]:
            error = errors.for_code(topic["error_code"])
            problem = f"cannot create {topic['name']}: {topic['error_message']}"
            if error in _SETTING_REFUSED:
                refused.append(problem)
            # Workers that start together race to create the same topics.
            elif error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise BaserateError(problem)
        return refused

    tuning = _NO_LOSS | _SMALL_SEGMENTS | {"min.insync.replicas": str(max(1, replication - 1))}
    if not refusals(tuning):
        return
    fixed = [key for key in tuning if refusals({key: tuning[key]}, validate_only=True)]
    if refused := refusals({key: tuning[key] for key in tuning if key not in fixed}):
        raise BaserateError(refused[0])
    log.warning("this cluster keeps its own %s for the workers' topics", ", ".join(fixed))


def _faults(
    topic: dict[str, Any], settings: dict[str, Any], layout: _Layout, replication: int
) -> list[str]:
    name, partitions = topic["name"], topic["partitions"]
    faults = [
        f"topic {name} has {key}={settings[key]['value']}, which can lose records; run: "
        f"kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} "
        f"--add-config {key}={value}"
        for key, value in layout.required.items()
        if key in settings and settings[key]["value"] != value
    ]
    if not settings and "DESCRIBE_CONFIGS" not in (topic["authorized_operations"] or ()):
        faults.append(f"the settings of {name} cannot be checked; grant DescribeConfigs on it")
    if layout.partitions not in (None, len(partitions)):
        faults.append(
            f"topic {name} has {len(partitions)} partitions and needs {layout.partitions}; "
            "kafka.shards is fixed at the first start, so set it back, or start afresh under "
            "another kafka.name"
        )
    copies = min(len(partition["replica_nodes"]) for partition in partitions)
    if copies < replication:
        faults.append(
            f"topic {name} has {copies} replicas and needs {replication}; add more with "
            f"kafka-reassign-partitions.sh, or accept the risk with kafka.replication: {copies}"
        )
    return faults
