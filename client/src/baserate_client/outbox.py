"""One input's bounded buffer, and the thread that empties it."""

import logging
import math
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from baserate_client.destination import Connection, Destination, Input

# Under the 1 MB that proxies and brokers take by default.
BATCH_BYTES = 512 << 10
RETRY_SECONDS = 1.0
WARN_EVERY_SECONDS = 60.0

_log = logging.getLogger("baserate_client")


class Counts(NamedTuple):
    """Each record that this process has logged is in exactly one of these."""

    sent: int = 0
    waiting: int = 0
    dropped: int = 0  # The buffer was full or closed, or the record could not be written.
    rejected: int = 0  # By `serve`, or by the broker.


class Outbox:
    """No I/O is done under the lock, and none by the caller, not even a warning."""

    def __init__(
        self, destination: Destination, input: Input, capacity: int, interval: float
    ) -> None:
        self._destination, self._input = destination, input
        self._capacity, self._interval = capacity, interval
        self._lock = threading.RLock()  # A signal handler may log while its thread holds it.
        self._progress, self._wake = threading.Condition(self._lock), threading.Event()
        self._records = deque[bytes]()
        self._held_bytes = 0  # With the batch that is under way.
        self._taken = self._sent = self._dropped = self._rejected = 0
        self._started = self._closed = False
        self._connection: Connection | None = None
        self._loss = ""  # Why a record was lost since the last warning.
        self._failure = ""  # Why the batch under way is not yet sent.
        self._warned_at = -math.inf

    @property
    def counts(self) -> Counts:
        with self._lock:
            waiting = self._taken - self._sent - self._rejected
            return Counts(self._sent, waiting, self._dropped, self._rejected)

    def put(self, record: bytes) -> bool:
        with self._lock:
            if self._closed or self._held_bytes + len(record) > self._capacity:
                return self.drop("the client is closed" if self._closed else "the buffer is full")
            self._start()
            self._records.append(record)
            self._taken += 1
            self._held_bytes += len(record)
            if self._is_filling() and not self._wake.is_set():
                self._wake.set()
            return True

    def drop(self, reason: str) -> bool:
        with self._lock:
            self._dropped += 1
            self._loss = self._loss or reason
            self._start()
            return False

    def flush(self, deadline: float) -> bool:
        with self._progress:
            taken = self._taken
            self.hurry()

            def is_done() -> bool:
                return self._sent + self._rejected >= taken

            self._progress.wait_for(lambda: self._closed or is_done(), deadline - time.monotonic())
            return is_done()

    def hurry(self) -> None:
        self._wake.set()

    def close(self) -> None:
        with self._lock:
            was_closed, self._closed = self._closed, True
            self._wake.set()
        if not was_closed and self.counts.waiting:
            self._warn("closed before all were sent")
        elif self._loss:
            self._warn()

    def _is_filling(self) -> bool:
        return self._held_bytes >= min(BATCH_BYTES, self._capacity // 2)

    def _start(self) -> None:
        """Not before the first record, so that a server may fork its workers with no thread."""
        if self._started or self._closed:
            return
        self._started = True
        try:
            threading.Thread(target=self._run, name=f"baserate-{self._input}", daemon=True).start()
        except RuntimeError:  # The system has no thread to spare. The next record tries again.
            self._started = False

    def _run(self) -> None:
        while not self._closed:
            if not self._is_filling():
                self._wake.wait(self._interval)
            self._wake.clear()
            due = len(self._records)
            while due and not self._closed:
                batch = self._next_batch(due)
                self._deliver(batch)
                due -= len(batch)
            self._warn_if_due()
        self._disconnect()

    def _next_batch(self, most: int) -> list[bytes]:
        batch = [self._records.popleft()]
        size = len(batch[0])
        while len(batch) < most and (size := size + len(self._records[0])) <= BATCH_BYTES:
            batch.append(self._records.popleft())
        return batch

    def _deliver(self, batch: list[bytes]) -> None:
        while not self._closed:
            try:
                self._connection = self._connection or self._destination.connect(self._input)
                rejected, reason = self._connection.send(batch)
            except Exception as error:  # Whatever it is, this thread must outlive it.
                self._failure = f"cannot send: {error!r}"
                self._warn_if_due()
                self._disconnect()  # Some errors leave a Kafka producer failing for good.
                time.sleep(RETRY_SECONDS)
                continue
            size = sum(map(len, batch))
            with self._progress:
                self._held_bytes -= size
                self._sent += len(batch) - rejected
                self._rejected += rejected
                self._loss, self._failure = self._loss or reason, ""
                self._progress.notify_all()
            return

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                connection.close()

    def _warn_if_due(self) -> None:
        is_due = time.monotonic() >= self._warned_at + WARN_EVERY_SECONDS
        if is_due and (self._loss or self._failure):
            self._warn()

    def _warn(self, event: str = "") -> None:
        causes = "; ".join(filter(None, (event, self._failure, self._loss)))
        self._loss, self._warned_at = "", time.monotonic()
        _log.warning("baserate %s: %s; so far %s", self._input, causes, self.counts)
