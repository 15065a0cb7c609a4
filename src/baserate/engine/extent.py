"""What a classifier's score tables cover: all that is needed to ask them for outcomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from baserate.arrays import Floats, Ints, total
from baserate.config import Classifier, Model
from baserate.config.time import HOUR, format_duration
from baserate.counts.rows import DECIDED, POSITIVE
from baserate.counts.tallies import END_OF_TIME
from baserate.counts.views import View
from baserate.engine.state import State

# The settings that calibrators, thresholds and comparisons depend on.
_SETTINGS = {"score", "raw_score", "costs", "policy", "review_capacity", "beta", "alert_actions"}
# A version's busy span leaves out this share of its decisions at each end, as stragglers.
_STRAGGLERS = 0.005


@dataclass(frozen=True)
class Activity:
    start: int
    end: int
    busy_start: int
    busy_end: int


@dataclass(frozen=True)
class Extent:
    name: str  # The classifier's.
    model_name: str
    settings: dict[str, Any]
    versions: dict[str, Activity]  # With `all`; empty without decisions.
    serving_version: str | None
    calibrator_changed: int  # When the latest `calibrator_version` took over, or 0.
    whole_days_before: int  # Earlier counts are kept by day, and later ones by bucket.
    bucket: int
    positives: dict[str, int]  # Labelled so far, by segment.
    positives_only: bool  # Some action's negatives are never labelled, nor assumed.

    @property
    def model(self) -> Model:
        return Model.model_validate(self.settings)


def extent_of(classifier: Classifier, view: View, state: State, positives_only: bool) -> Extent:
    tallies = state.counts.tallies
    model, segments = view.model, state.counts.vocabulary.segments.names
    cells = view.cells(state.counts.start or 0, END_OF_TIME)
    positives = total(cells.segment, cells.count * (cells.outcome == POSITIVE), len(segments))
    decided = cells.where(
        (cells.segment == 0) & (cells.outcome == DECIDED) & (cells.time <= view.clock)
    )
    chosen = {
        tallies.versions.names[code]: decided.version == code for code in np.unique(decided.version)
    }
    chosen["all"] = np.ones(len(decided.time), dtype=bool)
    threshold = model.threshold
    if isinstance(threshold, dict):
        threshold = threshold[classifier.class_name or ""]
    labels = {"horizon": format_duration(model.labels.horizon), "missing": model.labels.missing}
    changed = state.judge.detectors.versions.changed.get("calibrator_version")
    return Extent(
        name=classifier.name,
        model_name=classifier.model_name,
        settings=model.model_dump(mode="json", include=_SETTINGS)
        | {"labels": labels, "threshold": threshold},
        versions={
            version: _activity(decided.time[rows], decided.count[rows], view.bucket)
            for version, rows in chosen.items()
            if decided.count[rows].sum() > 0
        },
        serving_version=state.judge.detectors.versions.serving("model_version"),
        calibrator_changed=(changed + 1) * HOUR if changed else 0,
        whole_days_before=tallies.others_daily_before,
        bucket=view.bucket,
        positives=dict(zip(segments, positives.astype(int).tolist(), strict=True)),
        positives_only=positives_only,
    )


def _activity(time: Ints, decisions: Floats, bucket: int) -> Activity:
    starts, index = np.unique(time, return_inverse=True)
    share = np.cumsum(total(index, decisions, len(starts))) / decisions.sum()
    first, last = starts[np.searchsorted(share, [_STRAGGLERS, 1 - _STRAGGLERS])].tolist()
    return Activity(int(starts[0]), int(starts[-1]) + bucket, first, last + bucket)
