"""What a model's service calls."""

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from typing import Any, Self, get_args

import msgspec

from baserate_client.destination import Destination, Input
from baserate_client.outbox import Counts, Outbox

# Neither the monitor nor a broker takes much more.
MAX_RECORD_BYTES = 1_000_000


class Client:
    """Logs from any thread or forked process. A `log` call never waits for I/O and never raises.

    Each input holds up to `buffer_bytes`, and is sent every `interval` seconds, or sooner as it
    fills. `timeout` bounds `flush`, `close` and the flush at exit.
    """

    def __init__(
        self,
        destination: Destination,
        *,
        buffer_bytes: int = 32 << 20,
        interval: float = 1.0,
        timeout: float = 5.0,
    ) -> None:
        if isinstance(destination, str):
            raise TypeError("give a destination, such as Serve(url)")
        if not (buffer_bytes > 1 and interval > 0 and timeout >= 0):
            raise ValueError("`buffer_bytes`, `interval` and `timeout` must be positive")
        self._settings = buffer_bytes, interval
        self._destination, self._timeout = destination, timeout
        # A child leaves its parent's records, locks and sockets alone.
        self._by_process: dict[int, dict[Input, Outbox]] = {}

    def log_decision(self, id: object, score: object = None, **fields: object) -> bool:
        """`fields` are the monitor's own, such as `action` and `features`. `ts` defaults to now."""
        return self.log("decisions", {"id": id, "ts": datetime.now(UTC), "score": score, **fields})

    def log_label(self, id: object, label: object, **fields: object) -> bool:
        """`ts` is when the label became known, and defaults to now."""
        return self.log("labels", {"id": id, "ts": datetime.now(UTC), "label": label, **fields})

    def log(self, input: Input, record: Mapping[str, object]) -> bool:
        """A record as it is, for a monitor that maps your own names. False if it was dropped."""
        outboxes = self._outboxes()
        if input not in outboxes:
            return outboxes["decisions"].drop(f"{input!r} is neither 'decisions' nor 'labels'")
        try:
            text = _encode({**record})
        except Exception as error:  # A value's own methods may raise anything.
            return outboxes[input].drop(f"a record cannot be written as JSON: {error!r}")
        if len(text) > MAX_RECORD_BYTES:
            return outboxes[input].drop(f"a record is over {MAX_RECORD_BYTES:,} bytes")
        return outboxes[input].put(text)

    @property
    def counts(self) -> Counts:
        each = (outbox.counts for outbox in self._outboxes().values())
        return Counts(*map(sum, zip(*each, strict=True)))

    def flush(self, timeout: float | None = None) -> bool:
        """Waits for what was logged before the call. False if some is still waiting."""
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        outboxes = self._outboxes().values()
        for outbox in outboxes:
            outbox.hurry()
        return all(outbox.flush(deadline) for outbox in outboxes)

    def close(self, timeout: float | None = None) -> bool:
        """Flushes, and ends this process's threads. Later records are dropped."""
        flushed = self.flush(timeout)
        for outbox in self._outboxes().values():
            outbox.close()
        return flushed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outboxes(self) -> dict[Input, Outbox]:
        if outboxes := self._by_process.get(process := os.getpid()):
            return outboxes
        fresh = {one: Outbox(self._destination, one, *self._settings) for one in get_args(Input)}
        if self._by_process.setdefault(process, fresh) is fresh:
            # Unlike `atexit`, this runs in multiprocessing's children too.
            Finalize(None, self.close, exitpriority=0)
        return self._by_process[process]


def _plain(value: Any) -> object:
    """For what JSON has no form of. As text, an odd feature costs only itself, not its decision."""
    if hasattr(value, "items"):  # A mapping, or a row of pandas.
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
