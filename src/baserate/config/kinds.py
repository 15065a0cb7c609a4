"""What an incident can be about, and what a trigger can recommend."""

from enum import StrEnum, auto
from typing import Literal

Remedy = Literal["recalibrate", "rethreshold", "retrain"]


class Kind(StrEnum):
    PRIOR_SHIFT = auto()
    CONCEPT_SHIFT = auto()
    COVARIATE_SHIFT = auto()
    NEW_CATEGORY = auto()
    FEATURE_MISSING = auto()
    ALERT_RATE_CHANGED = auto()
    DEGRADED_DECISIONS = auto()
    VERSION_CHANGED = auto()
    VOLUME_CHANGED = auto()
    DECISIONS_STOPPED = auto()
    LABEL_FEED_STALLED = auto()
    LABEL_COVERAGE_CHANGED = auto()
    ONLY_POSITIVE_LABELS = auto()
    TOO_MANY_SEGMENTS = auto()
    REVIEW_CAPACITY_EXCEEDED = auto()
    POLICY_NOT_MET = auto()
    RULE = auto()
    DETECTOR = auto()
    INPUT_LOST = auto()
    MONITOR_ERROR = auto()
