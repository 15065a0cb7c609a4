"""Writes records to the workers' input topics. Needs the `kafka` extra."""

from typing import Any

from kafka import KafkaProducer
from kafka.errors import (
    InvalidRecordError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)

from baserate_client.destination import Input, Receipt

_DEFAULTS = {
    "client_id": "baserate-client",
    "acks": "all",
    "metrics_enabled": False,
    # Records come in batches already, and the flush after each ends this wait.
    "linger_ms": 1_000,
    "batch_size": 256 << 10,
}
_FAULT_OF_THE_RECORD = (InvalidRecordError, MessageSizeTooLargeError, RecordListTooLargeError)


class Kafka:
    """`settings` go to kafka-python's `KafkaProducer`, as for TLS and SASL."""

    def __init__(
        self,
        bootstrap_servers: str | list[str],
        *,
        decisions: str = "decisions",
        labels: str = "labels",
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - KafkaProducer.DEFAULT_CONFIG.keys():
            raise ValueError(f"KafkaProducer has no setting {', '.join(sorted(unknown))}")
        self._topics = {"decisions": decisions, "labels": labels}
        self._settings = _DEFAULTS | settings | {"bootstrap_servers": bootstrap_servers}

    def connect(self, input: Input) -> "_Topic":
        return _Topic(_Producer(**self._settings), self._topics[input])


class _Producer(KafkaProducer):  # type: ignore[misc]
    def close(self, *_: Any, **__: Any) -> None:
        """The library calls this at exit: before our last flush, and in a forked child too, where
        the sockets are the parent's."""


class _Topic:
    def __init__(self, producer: _Producer, name: str) -> None:
        self._producer, self._name = producer, name

    def send(self, records: list[bytes]) -> Receipt:
        futures, faults = [], list[Exception]()
        for record in records:
            try:
                futures.append(self._producer.send(self._name, record))
            except _FAULT_OF_THE_RECORD as error:
                faults.append(error)
        self._producer.flush()
        faults += [future.exception for future in futures if future.failed()]
        for fault in faults:
            if not isinstance(fault, _FAULT_OF_THE_RECORD):
                raise fault
        return Receipt(len(faults), str(faults[0]) if faults else "")

    def close(self) -> None:
        KafkaProducer.close(self._producer)
