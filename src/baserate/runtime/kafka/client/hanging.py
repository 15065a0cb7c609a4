"""Ends the transactions that Kafka left unmarked for workers that never came back.

Until it is marked, such a transaction holds up every reader of its partition.
"""

import logging
import time
from collections.abc import Collection
from contextlib import closing

from kafka import TopicPartition

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.clients import patience
from baserate.runtime.kafka.client.markers import Markers, Unmarked
from baserate.runtime.kafka.client.transactions import Transactions

log = logging.getLogger(__name__)


class HangingTransactions:
    def __init__(self, kafka: Kafka, markers: Markers, written: Collection[TopicPartition]) -> None:
        self._kafka, self._markers, self._written = kafka, markers, written
        self._looked_at = time.monotonic()
        self._seen: set[Unmarked] = set()

    def end_overdue(self) -> None:
        """Call it often. What is open at two looks in a row has outlived its time-out."""
        if time.monotonic() - self._looked_at < patience(self._kafka):
            return
        earlier, self._seen = self._seen, self._markers.missing(self._written)
        self._looked_at = time.monotonic()
        for worker_id in self._markers.workers_of(earlier & self._seen):
            if worker_id.startswith(f"{self._kafka.name}-"):
                log.warning("ending the last transaction of %s, which Kafka left open", worker_id)
                with closing(Transactions(self._kafka, worker_id, self._markers)) as theirs:
                    theirs.begin(self._written)
