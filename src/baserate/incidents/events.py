"""What an incident says, each time it opens, changes its verdict or closes."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Severity = Literal["page", "notice"]
Closure = Literal["accepted", "dismissed"]


@dataclass(frozen=True)
class IncidentEvent:
    id: str  # The incident's: the same on all its lines.
    sequence: int  # From 0 within the incident. With `id`, it identifies this line.
    status: Literal["firing", "updated", "resolved"]
    kind: str
    model: str
    segment: str
    severity: Severity
    features: list[str]
    at: datetime
    onset: datetime
    summary: str  # What changed, and where.
    impact: str  # What it costs.
    advice: str  # What to do.
    evidence: dict[str, float] = field(default_factory=dict)
    escalations: int = 0  # How often it has got much worse. A pager rings anew for each.
    # Who has it, and what they said. Both are cleared when it gets worse.
    acknowledged_by: str | None = None
    note: str = ""
    silenced_until: datetime | None = None  # On the line that records a silence.
    closed_as: Closure | None = None  # On a resolution that a person gave.
