"""What each receiver is still owed. Plain data, which a runtime stores with its commits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from baserate.config.time import DAY, parse_instant
from baserate.config.webhooks import Webhook
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.formats import Facts, Line, is_acknowledgement
from baserate.remedy.trigger import Trigger

# A line about a time longer ago than this comes from a backfill.
NEWS_WITHIN = DAY
# Years of incidents. Past it the oldest is dropped, and counted.
MAX_QUEUED = 10_000

IsSilenced = Callable[[IncidentEvent], bool]


def _never(_: IncidentEvent) -> bool:
    return False


@dataclass(frozen=True)
class Message:
    queued_at: int
    alert: IncidentEvent | None = None
    trigger: Trigger | None = None
    previous: IncidentEvent | None = None

    @property
    def line(self) -> Line:
        line = self.alert or self.trigger
        assert line
        return line


@dataclass
class Queue:
    """One receiver's messages, in order."""

    messages: list[Message] = field(default_factory=list)
    # By incident, the last line queued while it is open: the rest follow, whatever the routing.
    told: dict[str, IncidentEvent] = field(default_factory=dict)
    # Open incidents that come from a backfill or are silenced, and their triggers.
    held_alerts: dict[str, IncidentEvent] = field(default_factory=dict)
    held_triggers: list[Trigger] = field(default_factory=list)
    overflowed: int = 0

    def add(self, line: Line, webhook: Webhook, now: int, is_silenced: IsSilenced) -> None:
        is_news = webhook.history or now - parse_instant(line.at) < NEWS_WITHIN
        if isinstance(line, Trigger):
            if is_news and not self._is_muted(line, is_silenced):
                self._route(line, webhook, now)
            elif line.incident in self.held_alerts or line.incident in self.told:
                self.held_triggers.append(line)
        elif line.status == "resolved":
            self.held_alerts.pop(line.id, None)
            self.held_triggers = [one for one in self.held_triggers if one.incident != line.id]
            if line.id in self.told:
                self._push(Message(now, line, previous=self.told.pop(line.id)))
        elif is_silenced(line):
            self.held_alerts[line.id] = line
            # It quietens a pager that is already ringing.
            if line.id in self.told and is_acknowledgement(line, self.told[line.id]):
                self._route(line, webhook, now)
        elif is_news:
            self.held_alerts.pop(line.id, None)
            self._route(line, webhook, now)
        else:
            self.held_alerts[line.id] = line

    def releasable(self, is_silenced: IsSilenced) -> list[Line]:
        held: list[Line] = [*self.held_alerts.values(), *self.held_triggers]
        return [line for line in held if not self._is_muted(line, is_silenced)]

    def release(self, webhook: Webhook, now: int, is_silenced: IsSilenced) -> None:
        for line in self.releasable(is_silenced):
            if isinstance(line, Trigger):
                self.held_triggers.remove(line)
            else:
                del self.held_alerts[line.id]
            self._route(line, webhook, now)

    def _is_muted(self, line: Line, is_silenced: IsSilenced) -> bool:
        """A trigger is silent with its incident."""
        event = (
            (self.told | self.held_alerts).get(line.incident) if isinstance(line, Trigger) else line
        )
        return event is not None and is_silenced(event)

    def _route(self, line: Line, webhook: Webhook, now: int) -> None:
        facts = Facts.of(line)
        wanted = webhook.takes(line.model, facts.kind, facts.severity)
        if isinstance(line, Trigger):
            if wanted:
                self._push(Message(now, trigger=line))
        elif (previous := self.told.get(line.id)) or wanted:
            # The first that a receiver hears of an incident is its opening.
            self.told[line.id] = line = line if previous else replace(line, status="firing")
            self._push(Message(now, line, previous=previous))

    def _push(self, message: Message) -> None:
        self.messages.append(message)
        if len(self.messages) > MAX_QUEUED:
            del self.messages[0]
            self.overflowed += 1


@dataclass
class Outbox:
    """msgspec can encode and decode it as it is."""

    queues: dict[str, Queue] = field(default_factory=dict)

    def can_release(self, is_silenced: IsSilenced = _never) -> bool:
        return any(queue.releasable(is_silenced) for queue in self.queues.values())

    def add(
        self,
        lines: Iterable[Line],
        webhooks: Mapping[str, Webhook],
        now: int,
        is_silenced: IsSilenced = _never,
    ) -> None:
        """Recent lines are queued; a backfill's are held, until they resolve or `release`."""
        for line in lines:
            for name, webhook in webhooks.items():
                self.queue(name).add(line, webhook, now, is_silenced)

    def release(
        self, webhooks: Mapping[str, Webhook], now: int, is_silenced: IsSilenced = _never
    ) -> None:
        """The backfill is over, so what is still open, and not silenced, is news."""
        for name, webhook in webhooks.items():
            self.queue(name).release(webhook, now, is_silenced)

    def open_alerts(self) -> list[IncidentEvent]:
        known = (queue.told | queue.held_alerts for queue in self.queues.values())
        return [alert for alerts in known for alert in alerts.values()]

    def keep_only(self, webhooks: Mapping[str, Webhook]) -> None:
        self.queues = {name: self.queue(name) for name in webhooks}

    def queue(self, name: str) -> Queue:
        return self.queues.setdefault(name, Queue())
