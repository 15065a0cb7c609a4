"""Where one classifier's monitoring stands."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from baserate.config import Model
from baserate.config.time import DAY, HOUR, to_datetime
from baserate.counts.features import MISSING_LEVEL
from baserate.engine.state import State
from baserate.shift.signals.features import histograms


@dataclass(frozen=True)
class Status:
    # `waiting`: no reference yet, so insufficient data for any verdict on shift. `learning`: in
    # use, with extra caution, while it grows. `maturing`: complete, but its labels are not all in.
    reference: Literal["waiting", "learning", "maturing", "ready"]
    reference_progress: float
    reference_start: datetime | None
    reference_end: datetime | None
    # When that reference is first used, and so verdicts on shift begin.
    verdicts_from: datetime | None
    start: datetime | None
    latest_decision: datetime | None
    clock: datetime | None
    judged_until: datetime | None
    # Running totals: decisions, labels, duplicates, revisions, bad feature values and the like.
    totals: dict[str, int]
    waiting_labels: int
    orphan_labels: int
    segments: int
    # Any other segment has insufficient data for a verdict.
    judged_segments: list[str]
    overflow_segments: list[str]
    always_null_features: list[str]
    # Segments such as `region=(missing)` that are the only one of their field.
    always_missing_segments: list[str]
    # The model, calibrator and policy versions that make most decisions.
    serving: dict[str, str | None]

    @property
    def reference_period(self) -> tuple[datetime, datetime] | None:
        """None for a validation file, which is given a period long before the stream."""
        start, end = self.reference_start, self.reference_end
        return (start, end) if start and end and self.start and end > self.start else None


def status_of(state: State, model: Model) -> Status:
    counts, judge = state.counts, state.judge
    clock, now, reference = counts.clock(model), judge.next_hour, judge.schedule.reference
    period = None if counts.start is None else judge.schedule.period_for(counts, model)
    versions = judge.detectors.versions
    stage: Literal["waiting", "learning", "maturing", "ready"] = "waiting"
    if reference and period:
        stage = "learning" if reference.end < period.end else "maturing"
        stage = "ready" if judge.schedule.is_mature(model) else stage
    reached = now or (clock or 0) // HOUR
    progress = (reached - period.first) / max(1, period.end - period.first) if period else 0
    expired = ((clock or 0) - model.labels.keep) // DAY
    orphans = sum(count for day, count in counts.unmatched.items() if day < expired)
    seen = histograms(counts.timeline, 0, (clock or 0) // HOUR + 1)[:, :MISSING_LEVEL]

    def moment(time: int | None, unit: int = 1) -> datetime | None:
        return None if time is None else to_datetime(time * unit)

    return Status(
        reference=stage,
        reference_progress=min(1.0, max(0.0, progress)),
        reference_start=moment(period.first if period else None, HOUR),
        reference_end=moment(period.end if period else None, HOUR),
        verdicts_from=moment(period.fits(model)[0] if period else None, HOUR),
        start=moment(counts.start),
        latest_decision=moment(counts.latest_decisions.time()),
        clock=moment(clock),
        judged_until=moment(now, HOUR),
        totals=dict(counts.notes),
        waiting_labels=sum(counts.unmatched.values()) - orphans,
        orphan_labels=orphans,
        segments=len(counts.vocabulary.segments),
        judged_segments=list(reference.segments.names) if reference else [],
        overflow_segments=counts.vocabulary.segments.overflowed,
        always_null_features=[
            feature.name
            for feature, levels in zip(counts.timeline.features, seen, strict=True)
            if not levels.any()
        ],
        always_missing_segments=counts.vocabulary.segments.always_missing,
        serving={name: versions.serving(name) for name in versions.mixes},
    )
