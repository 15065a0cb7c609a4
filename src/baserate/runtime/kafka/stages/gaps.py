"""The incident for input that Kafka deleted before it was read."""

import hashlib

from baserate.config.time import DAY, to_datetime
from baserate.incidents.events import IncidentEvent
from baserate.runtime.kafka.state.messages import Gap

# Nothing can bring the records back, so the incident stays open just long enough to be seen.
OPEN_FOR = DAY


def gap_is_over(gap: Gap, judge_until: int) -> bool:
    return judge_until >= gap.at + OPEN_FOR


def gap_alert(gap: Gap, classifier: str, over: bool) -> IncidentEvent:
    where = f"partition {gap.partition} of {gap.topic}"
    if gap.found > gap.expected:
        summary = f"Up to {gap.found - gap.expected:,} records in {where} were deleted unread."
    else:
        summary = (
            f"The log of {where} was cut short or re-created, so records may have been missed."
        )
    identity = f"{classifier} {where} {gap.expected} {gap.at}"
    return IncidentEvent(
        id=hashlib.sha256(identity.encode()).hexdigest()[:16],
        sequence=int(over),
        status="resolved" if over else "firing",
        kind="input_lost",
        model=classifier,
        segment="all",
        severity="page",
        features=[],
        at=to_datetime(gap.at + OPEN_FOR * over),
        onset=to_datetime(gap.at),
        summary=summary,
        impact="The figures for that period may lack decisions or labels.",
        advice="Send that period's events again (repeats count once), and check the retention.",
        evidence={"expected_offset": gap.expected, "found_offset": gap.found},
    )
