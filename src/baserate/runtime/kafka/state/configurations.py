"""The configurations that the workers have run under, in order. The last one is in force.

In a rolling restart, old and new files run side by side. Only workers with the one in force parse
and judge. Any worker can join rows, since it finds here the models that its own file lacks.
"""

import hashlib
import zlib
from pathlib import Path
from typing import Any

import msgspec
from kafka import TopicPartition
from pydantic import ValidationError

from baserate.config import Classifier, Config
from baserate.config.inputs import Inputs
from baserate.config.kafka import Kafka
from baserate.config.time import AS_HELD
from baserate.errors import BaserateError
from baserate.runtime.kafka.client.clients import open_producer
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.client.transactions import Outgoing, write
from baserate.runtime.kafka.state.messages import Stored, dump, load
from baserate.runtime.process import wall_time

# What decides a count, a verdict or a delivery. Addresses and secrets may differ between workers.
_SHARED: dict[str, Any] = {
    "models": True,
    "inputs": dict.fromkeys(Inputs.model_fields, True) | {"schema_registry": {"url"}},
    "kafka": {"decisions", "labels"},
    "webhooks": {"__all__": {"format", "models", "kinds", "severities", "history"}},
}


class _Declared(Stored):
    fingerprint: str
    at: int  # Wall time.
    settings: bytes  # `models` and `inputs`, compressed so that hundreds of wide models fit.

    def config(self) -> Config:
        try:
            settings = msgspec.msgpack.decode(zlib.decompress(self.settings))
            return Config.model_validate(settings, context=AS_HELD)
        except ValidationError as error:
            raise BaserateError(
                f"other workers have run with settings that this release cannot read: {error}"
            ) from None


class Configurations:
    def __init__(self, config: Config, kafka: Kafka, folder: Path) -> None:
        self._config, self._kafka, self._last_here = config, kafka, folder / "configuration"
        self._partition = TopicPartition(Topics(kafka).configurations, 0)
        self._own = config.model_dump(
            mode="json", include=_SHARED, by_alias=True, exclude_defaults=True
        )
        self.fingerprint = hashlib.sha256(
            msgspec.msgpack.encode(self._own, order="sorted")
        ).hexdigest()[:16]
        self._declared: list[_Declared] = []

    @property
    def latest(self) -> tuple[int, str]:
        """How many this worker has read of, and the last one's fingerprint."""
        declared = self._declared
        return len(declared), declared[-1].fingerprint if declared else ""

    @property
    def is_in_force(self) -> bool:
        return self.latest[1] == self.fingerprint

    @property
    def is_superseded(self) -> bool:
        """Whether this is an old worker that has only been restarted, and not a change back."""
        return (
            not self.is_in_force
            and any(one.fingerprint == self.fingerprint for one in self._declared)
            and self._has_run_here
        )

    @property
    def _has_run_here(self) -> bool:
        return self._last_here.exists() and self._last_here.read_text() == self.fingerprint

    def refresh(self) -> None:
        records = read_range(self._kafka, self._partition)
        self._declared = [load(value, _Declared) for _, value in records]

    def declare(self) -> None:
        """Put this worker's configuration in force."""
        self.refresh()
        if not self.is_in_force:
            kept = {key: self._own.get(key, {}) for key in ("models", "inputs")}
            settings = zlib.compress(msgspec.msgpack.encode(kept))
            declared = _Declared(self.fingerprint, wall_time(), settings)
            with open_producer(self._kafka) as producer:
                write(producer, [Outgoing(self._partition, dump(declared))])
            self.refresh()
        if not self._has_run_here:  # A restart must work on a full disk.
            self._last_here.write_text(self.fingerprint)

    def named(self, fingerprint: str) -> Config:
        """Its models and inputs. State from before any was declared goes with this worker's."""
        found = {one.fingerprint: one for one in self._declared}.get(fingerprint)
        return found.config() if found and fingerprint != self.fingerprint else self._config

    def absent_classifiers(self, for_keeps: int) -> list[Classifier]:
        """Those that this worker's file lacks, until so many times their `labels.keep` after they
        were removed. Their rows may be on the way, and they may come back."""
        now, found = wall_time(), {}
        ends = [*(one.at for one in self._declared[1:]), now]
        for one, end in zip(self._declared, ends, strict=False):
            for name, classifier in self.named(one.fingerprint).classifiers.items():
                if now - end < for_keeps * classifier.model.labels.keep:
                    found[name] = classifier
        return [one for name, one in found.items() if name not in self._config.classifiers]
