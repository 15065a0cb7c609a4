"""Where a period differs from its baseline: the slices, the parts of the change, and cases."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

import msgspec

from baserate.quality.decomposition import Parts
from baserate.slices.cases import Case


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime


@dataclass(frozen=True)
class TellingSlice:
    """One about outcomes has the figures of a `Harm`; one about traffic, its share before."""

    where: list[dict[str, Any]]
    text: str
    sql: str
    traffic_share: float
    baseline_traffic_share: float | None = None
    positives: float | None = None
    expected_positives: float | None = None
    lost_recall_share: float | None = None
    added_cost_share: float | None = None


@dataclass(frozen=True)
class Explanation:
    incident: str | None
    model: str
    segment: str
    period: Period
    baseline: Period | None  # None for a validation file, and before there is a reference.
    slices: list[TellingSlice] = field(default_factory=list)
    # By `recall`, `precision` and `cost`, which is per 1,000 decisions.
    breakdown: dict[str, Parts] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)  # The ids of the cases that show it best.
    cases: list[Case] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    def without_cases_before(self, time: datetime) -> Self:
        cases = [case for case in self.cases if case.ts >= time]
        kept = {case.id for case in cases}
        return replace(self, cases=cases, examples=[one for one in self.examples if one in kept])
