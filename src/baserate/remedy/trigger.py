"""A recommendation, with the fix that it carries."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from baserate.config.kinds import Remedy
from baserate.remedy.stopgap import Stopgap


@dataclass(frozen=True)
class Trigger:
    id: str
    incident: str
    model: str
    segment: str
    at: datetime
    remedy: Remedy
    summary: str
    model_version: str | None
    calibrator_version: str | None
    policy_version: str | None
    window: tuple[datetime, datetime]
    evidence: dict[str, float]
    features: list[str]
    calibrator: dict[str, Any] | None = None
    threshold: float | None = None
    stopgap: Stopgap | None = None
