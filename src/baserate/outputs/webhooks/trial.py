"""A made-up incident, to see that a receiver is set up."""

import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime

from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.sender import Attempt, Sender

# Slack takes one message a second.
_OPEN_FOR_SECONDS = 1


def send_trial(sender: Sender, classifier: str) -> Attempt:
    """Opens and resolves, whatever the routing. A notice, so that it need wake nobody."""
    now = datetime.now(UTC)
    opening = IncidentEvent(
        id=uuid.uuid4().hex[:16],
        sequence=0,
        status="firing",
        kind="test",
        model=classifier,
        segment="all",
        severity="notice",
        features=[],
        at=now,
        onset=now,
        summary="This is a test of the webhook, from `baserate webhooks test`.",
        impact="None.",
        advice="Nothing; it resolves in a moment.",
    )
    attempt = sender.send(opening)
    if attempt.result != "delivered":
        return attempt
    time.sleep(_OPEN_FOR_SECONDS)
    return sender.send(replace(opening, sequence=1, status="resolved"), opening)
