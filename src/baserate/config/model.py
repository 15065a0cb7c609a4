"""One monitored model."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from baserate.config.calendar import Calendar
from baserate.config.policy import Policy
from baserate.config.rules import Detector, Rule, check_watched
from baserate.config.score import Score
from baserate.config.section import Section
from baserate.config.time import DAY, HOUR, MINUTE, WEEK, Duration, Instant

# Each is far above what real models bring, and keeps a row and a count table bounded.
MAX_FEATURES = 500
MAX_SEGMENTATIONS = 16
MAX_CLASSES = 100
MAX_SEGMENTS = 30_000
MAX_KEEP = 1095 * DAY
MAX_EMBEDDINGS = 8
# Ids are chosen by 32 bits of their hash, which give a smaller share only roughly.
_LEAST_SHARE = 1e-6
# However quick the labels are, a slice takes this many matured days to show.
_SAMPLED_PAST_HORIZON = 2 * WEEK

Missing = Literal["negative", "unknown"]
FeatureType = Literal["numeric", "categorical", "embedding"]
Crossing = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda item: [item] if isinstance(item, str) else item),
    Field(min_length=1),
]


class Reference(Section):
    """The period, or the scored validation file, that counts as normal."""

    first: Duration | None = None
    start: Instant | None = Field(None, alias="from")
    end: Instant | None = Field(None, alias="to")
    file: Path | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        has_period = self.start is not None or self.end is not None
        if (self.first is not None) + has_period + (self.file is not None) != 1:
            raise ValueError("give one of `first`, `from` with `to`, or `file`")
        if has_period and (self.start is None or self.end is None or self.start >= self.end):
            raise ValueError("give both `from` and `to`, with `from` the earlier")
        return self


class Labels(Section):
    horizon: Duration
    missing: Missing | dict[str, Missing]
    keep_for: Duration | None = Field(None, alias="keep")
    shared_with: str | None = Field(None, alias="from")

    @model_validator(mode="after")
    def _kept_past_the_horizon(self) -> Self:
        if self.keep < self.horizon:
            raise ValueError("`keep` cannot be shorter than `horizon`")
        if self.keep > MAX_KEEP:
            raise ValueError(f"`keep` (by default twice `horizon`) is at most {MAX_KEEP // DAY}d")
        return self

    @property
    def keep(self) -> int:
        return self.keep_for or 2 * self.horizon


class Costs(Section):
    """A miss is scaled by the decision's `amount`, where it has one."""

    false_positive: float = Field(1.0, ge=0)
    false_negative: float = Field(1.0, ge=0)


class Sample(Section):
    """Rows that are kept for explanations. What is left out follows from the model."""

    per_day: int | None = Field(default=None, ge=0)  # Of each stratum; 0 keeps none.
    keep: Duration | None = None


class Model(Section):
    labels: Labels
    segments: tuple[Crossing, ...] = Field((), max_length=MAX_SEGMENTATIONS)
    features: dict[str, FeatureType] = Field({}, max_length=MAX_FEATURES)
    alert_actions: tuple[str, ...] = Field(("review", "block"), min_length=1)
    threshold: float | dict[str, float] | None = None
    classes: tuple[str, ...] = Field((), max_length=MAX_CLASSES)
    multilabel: bool = False
    score: Score = Score()
    # The scale of the model's output before its calibrator. Off unless given, since it changes
    # what a calibrator is applied to.
    raw_score: Score | None = None
    reference: Reference = Reference.model_validate({"first": "28d"})
    calendar: Calendar = Calendar()
    costs: Costs = Costs()
    policy: Policy | None = None
    review_capacity: int | None = Field(None, gt=0)
    beta: float = Field(1.0, gt=0)
    fixed_fpr: float = Field(0.01, gt=0, lt=1)
    bucket: Duration = HOUR
    windows: tuple[Duration, ...] = (HOUR, DAY, WEEK)
    detail: Duration = 35 * DAY
    history: Duration = 400 * DAY
    false_alarm_every: Duration = 30 * DAY
    max_segments: int = Field(12_000, gt=0, le=MAX_SEGMENTS)
    sample: Annotated[
        Sample, BeforeValidator(lambda given: {"per_day": 0} if given is False else given)
    ] = Sample()
    # Of the ids. The rest are dropped as they come in, and figures are scaled back.
    monitored_share: float = Field(1.0, ge=_LEAST_SHARE, le=1)
    rules: tuple[Rule, ...] = ()
    detectors: tuple[Detector, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if HOUR % self.bucket or self.bucket < 5 * MINUTE:
            raise ValueError("`bucket` must divide an hour, and be at least 5m")
        if any(window % self.bucket for window in self.windows):
            raise ValueError("each of `windows` must be a multiple of `bucket`")
        if isinstance(self.threshold, dict) and set(self.threshold) != set(self.classes):
            raise ValueError("a `threshold` per class must name each of `classes`, and no other")
        if self.raw_score and self.classes:
            raise ValueError("`raw_score` is for a model with one score; remove it or `classes`")
        if len(self.embeddings) > MAX_EMBEDDINGS:
            raise ValueError(f"at most {MAX_EMBEDDINGS} features can be of type `embedding`")
        if self.embeddings and not self.is_sampled:
            raise ValueError("an `embedding` is watched through the `sample`, which is off")
        if self.policy:
            self.policy.check_fits(self.alert_actions, self.review_capacity)
        numeric = [name for name, kind in self.features.items() if kind == "numeric"]
        for watch in self.rules + self.detectors:
            check_watched(watch, numeric, self.segments, self.bucket, self.detail)
        return self

    @property
    def segment_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(field for crossing in self.segments for field in crossing))

    @property
    def counted_features(self) -> list[str]:
        return [name for name, kind in self.features.items() if kind != "embedding"]

    @property
    def embeddings(self) -> list[str]:
        return [name for name, kind in self.features.items() if kind == "embedding"]

    @property
    def is_sampled(self) -> bool:
        return self.sample.per_day != 0

    @property
    def sample_kept_for(self) -> int:
        usual = max(self.labels.keep, self.labels.horizon + _SAMPLED_PAST_HORIZON)
        return self.sample.keep or usual

    def missing_is_negative(self, action: str) -> bool:
        """Whether a decision with this action is a negative once its horizon passes unlabelled."""
        missing = self.labels.missing
        if isinstance(missing, dict):
            return missing.get(action) == "negative"
        return missing == "negative" and action not in self.alert_actions
