"""Holds, releases and delivers lines. Each receiver has a thread, so a slow one holds up none."""

import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from baserate.config.inputs import LOAD_PAUSE
from baserate.config.time import DAY, SECOND, to_datetime
from baserate.config.webhooks import Webhook
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import Entry
from baserate.outputs.webhooks.backfill import Backfill
from baserate.outputs.webhooks.formats import Line
from baserate.outputs.webhooks.outbox import IsSilenced, Message, Outbox
from baserate.outputs.webhooks.sender import Attempt, Sender

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 1.0
# A receiver that is back after an outage hears of its pages within this long.
LONGEST_RETRY_SECONDS = 60.0
LONGEST_ASKED_SECONDS = 3_600.0
GIVE_UP_AFTER = 3 * DAY
REMIND_EVERY_SECONDS = 60.0
_RESOLUTIONS_REPEATED_SECONDS = 300.0
_SLACK_GAP_SECONDS = 1.0
_DRAIN_SECONDS = 2.0
# A job gives up until its next run when nothing has gone out for this long: time for four retries.
JOB_PATIENCE_SECONDS = 20.0


class Notifier:
    """Delivery is at least once: a line that a crash makes it send again has the same id.

    The runtime stores `saved()` whenever `version` has moved, and passes it in at the next start.
    `silences` gives those that have yet to end at a wall time.
    """

    def __init__(
        self,
        webhooks: Mapping[str, Webhook],
        link: str,
        saved: bytes | None,
        load_pause: int = LOAD_PAUSE,
        silences: Callable[[int], Sequence[Entry]] = lambda _: (),
    ) -> None:
        self._silences = silences
        self._is_silenced: IsSilenced = lambda _: False
        self._webhooks = webhooks
        # Judging may stand still for one pause in the middle of a load.
        self._backfill = Backfill(steady_for=2 * load_pause)
        self._link = link
        self._outbox = _load(saved) if saved else Outbox()
        self._outbox.keep_only(webhooks)
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._awaits_commit = False
        self.version = 0
        self._attempts = Counter[tuple[str, str]]()

    @property
    def depths(self) -> dict[str, int]:
        return {name: len(queue.messages) for name, queue in self._outbox.queues.items()}

    @property
    def deliveries(self) -> dict[tuple[str, str], int]:
        """By receiver and outcome: delivered, retried or dropped."""
        return {
            (name, outcome): self._attempts[name, outcome]
            + (outcome == "dropped") * queue.overflowed
            for name, queue in self._outbox.queues.items()
            for outcome in ("delivered", "retried", "dropped")
        }

    def saved(self, adding: Sequence[Line] = (), now: int = 0) -> bytes:
        """The outbox as it will be after `add`, so that lines can be committed before they go."""
        with self._changed:
            saved = msgspec.msgpack.encode(self._outbox)
        if not adding:
            return saved
        outbox = _load(saved)
        outbox.add(adding, self._webhooks, now, self._silenced_at(now))
        return msgspec.msgpack.encode(outbox)

    def add(self, lines: Iterable[Line], now: int) -> None:
        is_silenced = self._silenced_at(now)
        with self._changing():
            self._outbox.add(lines, self._webhooks, now, is_silenced)

    def follow(self, now: int, judged_until: Mapping[str, int], heard: bool) -> None:
        """Call between commits. Once a backfill or a silence is over, what it left open is sent.

        `heard` says that the inputs brought records, or are known to have more.
        """
        self._resume()
        if self._backfill.is_over(now, judged_until, heard):
            self.release(now)

    def release(self, now: int) -> None:
        """Nothing is sent until this is committed: after a crash, a receiver that had been told
        would be taken to know nothing, and never hear of the end."""
        if self._outbox.can_release(is_silenced := self._silenced_at(now)):
            with self._changing():
                self._outbox.release(self._webhooks, now, is_silenced)
                self._awaits_commit = True

    def deliver_all(self) -> dict[str, int]:
        """After a job's commit. Returns how many messages each receiver is still owed."""
        self._resume()
        with self.running(), self._changed:
            while any(self.depths.values()) and self._changed.wait(JOB_PATIENCE_SECONDS):
                pass
        return {name: depth for name, depth in self.depths.items() if depth}

    def succeed(self, earlier: "Notifier") -> None:
        """Take over from one that has stopped running, before this one runs."""
        with self._changing():
            self._outbox, self._attempts = _load(earlier.saved()), earlier._attempts.copy()
            self._outbox.keep_only(self._webhooks)
            self._awaits_commit = True

    def end_others(self, still_open: Iterable[IncidentEvent], now: int) -> None:
        """Resolve incidents that nothing follows any more, such as those of a removed model."""
        open_ids = {event.id for event in still_open}
        with self._changed:
            lost = [alert for alert in self._outbox.open_alerts() if alert.id not in open_ids]
        if lost:
            self.add([_abandoned(alert, now) for alert in lost], now)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Secrets are read here, so an outbox can be kept by a process that has none."""
        senders = [Sender(name, webhook, self._link) for name, webhook in self._webhooks.items()]
        threads = [
            threading.Thread(target=self._serve, args=(one,), daemon=True) for one in senders
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._stopping.set()
                self._changed.notify_all()
            deadline = time.monotonic() + _DRAIN_SECONDS
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _resume(self) -> None:
        if self._awaits_commit:
            with self._changed:
                self._awaits_commit = False
                self._changed.notify_all()

    def _silenced_at(self, now: int) -> IsSilenced:
        """The receivers' threads go by the latest answer, as they may not read the evaluators."""
        silences, moment = self._silences(now), to_datetime(now)
        self._is_silenced = lambda event: any(one.silences(event, moment) for one in silences)
        return self._is_silenced

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self.version += 1
            self._changed.notify_all()

    def _serve(self, sender: Sender) -> None:
        queue, reminders = self._outbox.queue(sender.name), _Reminders()
        reminds = sender.webhook.format == "alertmanager"
        while not self._stopping.is_set():
            with self._changed:
                message = queue.messages[0] if queue.messages and not self._awaits_commit else None
                still_open = [one for one in queue.told.values() if not self._is_silenced(one)]
                if not (message or (reminds and reminders.are_due) or self._stopping.is_set()):
                    self._changed.wait(reminders.seconds_left if reminds else None)
                    continue
            if message:
                if not self._deliver(sender, message):
                    break
                reminders.note(message.line)
            elif reminds and (alerts := reminders.take(still_open)):
                _log_failure(sender, sender.remind(alerts))
        sender.close()

    def _deliver(self, sender: Sender, message: Message) -> bool:
        """Try until the message is settled. False if the receiver is gone or the process stops."""
        pause = FIRST_RETRY_SECONDS
        while True:
            attempt = sender.send(message.line, message.previous)
            _log_failure(sender, attempt)
            if attempt.result == "gone":
                log.error("webhook %s is gone; nothing is sent to it until a reload", sender.name)
                return False
            expired = time.time() * SECOND - message.queued_at > GIVE_UP_AFTER
            if attempt.result != "failed" or expired:
                break
            self._attempts[sender.name, "retried"] += 1
            asked = min(attempt.retry_after_seconds, LONGEST_ASKED_SECONDS)
            if self._stopping.wait(max(asked, pause * random.uniform(0.5, 1))):
                return False
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        self._settle(sender.name, message, attempt.result == "delivered")
        if sender.webhook.format == "slack":
            self._stopping.wait(_SLACK_GAP_SECONDS)
        return True

    def _settle(self, name: str, message: Message, delivered: bool) -> None:
        messages = self._outbox.queue(name).messages
        with self._changing():
            if messages and messages[0] is message:  # Unless a full queue has dropped it.
                del messages[0]
        self._attempts[name, "delivered" if delivered else "dropped"] += 1
        if not delivered:
            log.error("gave up on sending %s to webhook %s", message.line.id, name)


def _load(saved: bytes) -> Outbox:
    """Not JSON, in which an infinite figure among the evidence would come back as null."""
    return msgspec.msgpack.decode(saved, type=Outbox)


def _abandoned(alert: IncidentEvent, now: int) -> IncidentEvent:
    return replace(
        alert,
        sequence=alert.sequence + 1,
        status="resolved",
        at=to_datetime(now),
        summary="The monitor's configuration changed, and it no longer follows this incident.",
    )


def _log_failure(sender: Sender, attempt: Attempt) -> None:
    if attempt.result != "delivered":
        log.warning("webhook %s: %s", sender.name, attempt.detail, extra={"webhook": sender.name})


class _Reminders:
    """Alertmanager wants open alerts again every minute, and resolutions for a while too."""

    def __init__(self) -> None:
        self._due_at = time.monotonic()
        self._resolved: list[tuple[float, IncidentEvent]] = []

    @property
    def seconds_left(self) -> float:
        return self._due_at - time.monotonic()

    @property
    def are_due(self) -> bool:
        return self.seconds_left <= 0

    def note(self, line: Line) -> None:
        if isinstance(line, IncidentEvent) and line.status == "resolved":
            self._resolved = [*self._recent(), (time.monotonic(), line)]

    def take(self, still_open: list[IncidentEvent]) -> list[IncidentEvent]:
        self._due_at = time.monotonic() + REMIND_EVERY_SECONDS
        return [*still_open, *(alert for _, alert in self._recent())]

    def _recent(self) -> list[tuple[float, IncidentEvent]]:
        since = time.monotonic() - _RESOLUTIONS_REPEATED_SECONDS
        return [(at, alert) for at, alert in self._resolved if at > since]
