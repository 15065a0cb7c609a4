"""Alerts and triggers to send, and senders that only ever reach a local receiver."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from baserate.config.webhooks import Webhook
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.sender import Sender
from baserate.remedy.trigger import Trigger

LINK = "https://monitor.test"


def alert(id="a1", days_ago=0, **fields):
    at = datetime.now(UTC) - timedelta(days=days_ago)
    usual = {
        "sequence": 0,
        "status": "firing",
        "kind": "prior_shift",
        "model": "fraud",
        "segment": "region=eu",
        "severity": "page",
        "features": [],
        "at": at,
        "onset": datetime(2026, 3, 2, 10, tzinfo=UTC),
        "summary": "Fraud has tripled.",
        "impact": "About 40 more misses a day.",
        "advice": "Lower the threshold.",
    }
    return IncidentEvent(id=id, **usual | fields)


def then(line, status, **fields):
    return replace(line, sequence=line.sequence + 1, status=status, **fields)


def trigger(incident):
    return Trigger(
        id=f"t-{incident.id}",
        incident=incident.id,
        model=incident.model,
        segment=incident.segment,
        at=incident.at,
        remedy="recalibrate",
        summary="A prior correction lowers log loss by 12%.",
        model_version="v1",
        calibrator_version=None,
        policy_version=None,
        window=(incident.onset, incident.at),
        evidence={},
        features=[],
        calibrator={"method": "prior", "x": [0, 1], "y": [0, 1]},
    )


def sender_to(url, **options):
    return Sender("hook", Webhook(url=url, **options), LINK)
