"""An incident's line, or a trigger, as the body that each kind of receiver expects."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from baserate.incidents.events import IncidentEvent
from baserate.remedy.trigger import Trigger

Line = IncidentEvent | Trigger

# As Prometheus does it: sent again every minute and valid for four, so an alert outlives a restart.
ALERTMANAGER_VALID_FOR = timedelta(minutes=4)
# A trigger has no end of its own. This is long enough for Alertmanager to group and route it.
_TRIGGER_VALID_FOR = timedelta(hours=1)
_SLACK_SECTION_LENGTH = 3_000
_PAGERDUTY_SUMMARY_LENGTH = 1_024
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@dataclass(frozen=True)
class Facts:
    """What routing and wording need of either kind of line."""

    message_id: str
    kind: str
    severity: str
    resolved: bool

    @classmethod
    def of(cls, line: Line) -> "Facts":
        if isinstance(line, Trigger):
            return cls(f"trigger-{line.id}", line.remedy, "notice", False)
        resolved = line.status == "resolved"
        return cls(f"incident-{line.id}-{line.sequence}", line.kind, line.severity, resolved)


def link_to(monitor: str, line: Line) -> str:
    """The incident's own view on the status page, which has its triggers too."""
    incident = line.incident if isinstance(line, Trigger) else line.id
    return f"{monitor}/?{urlencode({'model': line.model, 'incident': incident})}"


def is_escalation(line: Line, previous: IncidentEvent | None) -> bool:
    """Whether the incident has got much worse since `previous`, or else since it opened."""
    if isinstance(line, Trigger) or line.status == "resolved":
        return False
    return line.escalations > (previous.escalations if previous else 0)


def is_acknowledgement(line: Line, previous: IncidentEvent | None) -> bool:
    if isinstance(line, Trigger) or line.status == "resolved" or not line.acknowledged_by:
        return False
    said = line.acknowledged_by, line.note
    return not previous or said != (previous.acknowledged_by, previous.note)


def headline(line: Line, previous: IncidentEvent | None = None) -> str:
    facts = Facts.of(line)
    state = "Resolved" if facts.resolved else facts.severity.capitalize()
    if isinstance(line, Trigger):
        state = "Recommended"
    elif line.closed_as:
        state = line.closed_as.capitalize()
    elif previous and is_acknowledgement(line, previous):
        state = "Acknowledged"
    elif is_escalation(line, previous):
        state += ", much worse"
    elif line.status == "updated":
        state += ", updated"
    where = line.model if line.segment == "all" else f"{line.model}, {line.segment}"
    return f"{state}: {facts.kind.replace('_', ' ')} in {where}"


def details(line: Line) -> dict[str, str]:
    """What, since when, how bad and what to do, in the order in which they are read."""
    if isinstance(line, Trigger):
        return {"summary": line.summary}
    since = f"{line.onset:%d %b %Y %H:%M} UTC"
    if line.status == "resolved":
        lasted = {"summary": line.summary, "lasted": f"{since} to {line.at:%d %b %Y %H:%M} UTC"}
        return lasted | {"closed": line.impact}
    told = {"summary": line.summary, "since": since, "impact": line.impact, "advice": line.advice}
    if line.acknowledged_by:
        told["acknowledged"] = f"by {line.acknowledged_by}. {line.note}".strip()
    return {name: text for name, text in told.items() if text}


def as_json(line: Line, link: str, previous: IncidentEvent | None) -> dict[str, Any]:
    kind = (
        f"incident.{line.status}" if isinstance(line, IncidentEvent) else f"trigger.{line.remedy}"
    )
    title = headline(line, previous)
    return {"type": kind, "timestamp": line.at, "title": title, "link": link, "data": line}


def as_slack(line: Line, link: str, previous: IncidentEvent | None) -> dict[str, Any]:
    """Users' text goes in as plain text, where it can neither format nor notify."""

    def section(text: str) -> dict[str, Any]:
        escaped = text.translate(_SLACK_ESCAPES)[:_SLACK_SECTION_LENGTH]
        return {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}

    title, told = headline(line, previous), details(line)
    paragraphs = [told.pop("summary"), *(f"{name.title()}: {text}" for name, text in told.items())]
    back = {"type": "mrkdwn", "text": f"<{link.translate(_SLACK_ESCAPES)}|Open in baserate>"}
    return {
        "text": title.translate(_SLACK_ESCAPES),
        "mrkdwn": False,
        "blocks": [
            *(section(text) for text in (title, *paragraphs) if text),
            {"type": "context", "elements": [back]},
        ],
    }


def as_pagerduty(
    line: Line, link: str, routing_key: str, previous: IncidentEvent | None
) -> list[dict[str, Any]]:
    """The events to send, in order."""
    facts = Facts.of(line)
    event: dict[str, Any] = {"routing_key": routing_key, "dedup_key": line.id}
    resolve = event | {"event_action": "resolve"}
    if facts.resolved:
        return [resolve]
    trigger = event | {
        "event_action": "trigger",
        "client": "baserate",
        "client_url": link,
        "links": [{"href": link, "text": "Open in baserate"}],
        "payload": {
            "summary": f"{headline(line, previous)}. {line.summary}"[:_PAGERDUTY_SUMMARY_LENGTH],
            "source": line.model,
            "severity": "critical" if facts.severity == "page" else "warning",
            "timestamp": line.at,
            "component": line.segment,
            "class": facts.kind,
            "custom_details": details(line) | line.evidence,
        },
    }
    # PagerDuty adds a trigger to an open alert in silence. After a resolution, it pages anew.
    events = [resolve, trigger] if previous and is_escalation(line, previous) else [trigger]
    # An acknowledgement carries no text there, so the trigger before it says who and why.
    return events + [event | {"event_action": "acknowledge"}] * is_acknowledgement(line, previous)


def alertmanager_labels(line: Line) -> dict[str, str]:
    facts, escalations = Facts.of(line), 0 if isinstance(line, Trigger) else line.escalations
    return ({"escalation": str(escalations)} if escalations else {}) | {
        "alertname": "BaserateIncident" if isinstance(line, IncidentEvent) else "BaserateTrigger",
        "id": line.id,
        "model": line.model,
        "segment": line.segment,
        "kind": facts.kind,
        "severity": facts.severity,
    }


def as_alertmanager(line: Line, link: str, now: datetime, ended: bool = False) -> dict[str, Any]:
    """Its times are the wall clock's: an end in event time could arrive already resolved."""
    valid_for = ALERTMANAGER_VALID_FOR if isinstance(line, IncidentEvent) else _TRIGGER_VALID_FOR
    told = details(line)
    return {
        "labels": alertmanager_labels(line),
        "annotations": told | {"summary": headline(line), "description": told["summary"]},
        "startsAt": min(line.at, now),
        "endsAt": now if ended or Facts.of(line).resolved else now + valid_for,
        "generatorURL": link,
    }
