"""Users' own conditions, and river detectors, on the series that the monitor keeps."""

import inspect
import operator
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from baserate.config.section import Section
from baserate.config.time import DAY, HOUR, SECOND, WEEK, Duration, parse_duration
from baserate.text import category

FEATURE_SERIES = "feature:"
# The window of the latest week whose labels are all due.
MATURED: Final = "matured"


def _named(names: str, *endings: str) -> tuple[str, ...]:
    return tuple(name + end for name in names.split() for end in endings or ("",))


# These are 0 where there are no decisions, and the rest are undefined.
COUNTED = _named(
    "decisions alerts pending tp fp fn tn labelled unknown review_backlog degraded review_queue"
)
OF_QUEUE = ("review_queue", *_named("review_age_", "p50_seconds", "p90_seconds", "max_seconds"))
OF_TAGS = _named("degraded degraded_share rule_share model_share") + _named(
    "positive_delay_ negative_delay_ feature_age_", "p50_seconds", "p90_seconds", "p99_seconds"
)
_APPROVED = "approved_bad_rate actual_to_expected"
_MONEY = "amount_caught amount_missed recall_by_amount precision_by_amount"
_RATES = (
    "alert_rate positive_rate precision recall specificity fpr overturned_share label_coverage "
    f"alert_rate_vs_rest recall_vs_rest fpr_vs_rest {_APPROVED}"
)
_ESTIMATED = f"positive_rate precision recall ece cost cost_per_1000 {_MONEY} {_APPROVED}"
_OTHERS = (
    "balanced_accuracy f_beta mcc mean_score cost cost_per_1000 brier log_loss ece ece_rare "
    "roc_auc average_precision ks recall_at_fpr precision_at_capacity recall_at_capacity "
    f"approved_mean_score {_MONEY}"
)
# The figures that are known at each judged hour.
SERIES = tuple(
    dict.fromkeys(
        COUNTED
        + _named(_RATES, "", "_ci_low", "_ci_high")
        + _named(_ESTIMATED, "_estimate", "_low", "_high")
        + _named(_OTHERS)
        + OF_QUEUE
        + OF_TAGS
    )
)

EVERY_GROUP = "*"
Segmentations = tuple[tuple[str, ...], ...]
# After a digit, or inside a name, a star is data: a 5* hotel, the merchant "SQ *CAFE".
_WILDCARD = re.compile(r"^\*|(?<!\d)\*$")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(
    r"(?P<series>[^<>]+)(?P<comparison>[<>]=?)\s*"
    r"(?P<bound>[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)(?P<unit>%?|[a-z]+)"
    r"(?:\s+for\s+(?P<duration>.+))?"
)


def _window(given: object, as_duration: ValidatorFunctionWrapHandler) -> object:
    return given if given == MATURED else as_duration(given)


if TYPE_CHECKING:
    Window = int | Literal["matured"]
else:
    Window = Annotated[Duration, WrapValidator(_window), PlainSerializer(lambda window: window)]


@dataclass(frozen=True)
class Condition:
    series: str
    comparison: str
    bound: float
    duration: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _CONDITION.fullmatch(text.strip())
        if not parts:
            raise ValueError(f"{text!r} is not a rule; write it as `recall_estimate < 0.6 for 6h`")
        series, bound = parts["series"].strip(), float(parts["bound"])
        if parts["unit"] == "%":
            bound /= 100
        elif parts["unit"] and not series.endswith("_seconds"):
            raise ValueError(f"in {text!r}, only a series of seconds can be held to a duration")
        elif parts["unit"]:
            bound = parse_duration(parts["bound"] + parts["unit"]) / SECOND
        duration = parse_duration(parts["duration"]) if parts["duration"] else 0
        return cls(series, parts["comparison"], bound, duration)

    def is_met(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))


class Rule(Section):
    when: str
    segment: str = "all"
    window: Window = DAY
    severity: Literal["page", "notice"] = "page"

    @model_validator(mode="before")
    @classmethod
    def _condition_alone(cls, given: object) -> object:
        return {"when": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _parses(self) -> Self:
        Condition.parse(self.when)
        return self

    @cached_property
    def condition(self) -> Condition:
        return Condition.parse(self.when)

    @property
    def series(self) -> str:
        return self.condition.series


class Detector(Section):
    river: str
    series: str
    parameters: dict[str, bool | int | float | str] = Field(default={})
    # These turn each value into a yes or no, which is all that river's binary detectors take.
    above: float | None = None
    below: float | None = None
    segment: str = "all"
    window: Window = HOUR
    # A detector marks a moment; its incident stays open this long after the latest.
    hold: Duration = DAY
    severity: Literal["page", "notice"] = "notice"

    @model_validator(mode="after")
    def _builds(self) -> Self:
        from river.base import BinaryDriftDetector

        if isinstance(self.build(), BinaryDriftDetector) and not self.is_binary:
            raise ValueError(f"{self.river} takes a yes or no each hour; give `above` or `below`")
        return self

    @property
    def is_binary(self) -> bool:
        return self.above is not None or self.below is not None

    def reading(self, value: float) -> float:
        """What the detector is fed."""
        if not self.is_binary:
            return value
        too_high = self.above is not None and value > self.above
        return int(too_high or (self.below is not None and value < self.below))

    def build(self) -> Any:
        """A fresh river detector, seeded so that a replay repeats it."""
        classes = _river_detectors()
        if self.river not in classes:
            raise ValueError(f"`river` must be one of {sorted(classes)}")
        accepted = inspect.signature(classes[self.river]).parameters
        if unknown := sorted(set(self.parameters) - set(accepted)):
            raise ValueError(f"{self.river} has no parameter {unknown[0]}; it has {list(accepted)}")
        for name, given in self.parameters.items():
            if isinstance(given, str) != isinstance(accepted[name].default, str):
                usual = accepted[name].default
                raise ValueError(
                    f"{self.river}'s {name} cannot be {given!r}; by default it is {usual!r}"
                )
        seed = {"seed": 0} if "seed" in accepted else {}
        try:
            return classes[self.river](**seed | self.parameters)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self.river} refuses its parameters: {error}") from error


def check_watched(
    watch: Rule | Detector,
    numeric_features: Collection[str],
    segments: Segmentations,
    bucket: int,
    detail: int,
) -> None:
    """A misspelt series or segment would stay silent for ever, so it is refused."""
    known = [*SERIES, *(FEATURE_SERIES + name for name in numeric_features)]
    if watch.series not in known:
        nearest = get_close_matches(watch.series, known, cutoff=0.5) or known
        raise ValueError(f"there is no series {watch.series!r}; try {', '.join(nearest)}")
    if watch.segment != "all":
        _check_segment(watch.segment, segments)
    if isinstance(watch, Detector) and groups_of(watch.segment, segments):
        raise ValueError(f"a detector watches one segment, so only a rule takes {watch.segment!r}")
    if watch.window == MATURED and detail < WEEK + DAY:
        raise ValueError("`window: matured` needs a `detail` of at least 8d")
    if watch.window != MATURED and watch.window % bucket:
        raise ValueError(f"the `window` on {watch.series} must be a multiple of `bucket`")


@cache
def groups_of(segment: str, segments: Segmentations) -> re.Pattern[str] | None:
    """What the names of a wildcard's segments match; None if it has no wildcard."""
    values = _values_of(segment, segments) if segment != "all" else {}
    if EVERY_GROUP not in values.values():
        return None
    parts = {
        name: _any_value(segments) if value == EVERY_GROUP else re.escape(value)
        for name, value in values.items()
    }
    return re.compile(_form(parts), re.DOTALL)


def _check_segment(segment: str, segments: Segmentations) -> None:
    for value in _values_of(segment, segments).values():
        if value != EVERY_GROUP and _WILDCARD.search(value):
            raise ValueError(
                f"in segment {segment!r}, a wildcard must be the whole value, as in `region=*`"
            )
        if value != category(value):
            raise ValueError(f"in segment {segment!r}, write {value!r} as {category(value)!r}")


def _values_of(segment: str, segments: Segmentations) -> dict[str, str]:
    for fields in segments:
        if found := re.fullmatch(_form(dict.fromkeys(fields, _any_value(segments))), segment):
            return dict(zip(fields, found.groups(), strict=True))
    shown = ["all", *(",".join(f"{field}=VALUE" for field in fields) for fields in segments)]
    raise ValueError(f"segment {segment!r} must be written as one of {shown}")


def _form(patterns: dict[str, str]) -> str:
    return ",".join(f"{re.escape(field)}={pattern}" for field, pattern in patterns.items())


def _any_value(segments: Segmentations) -> str:
    """In a segment's name, a comma that could start another field is escaped."""
    starts = "|".join(f",{re.escape(field)}=" for fields in segments for field in fields)
    return rf"((?:\\,|(?!{starts}).)+)"


def _river_detectors() -> dict[str, type]:
    from river import base, drift

    return {
        name: member
        for module in (drift, drift.binary)
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base.DriftDetector | base.BinaryDriftDetector)
    }
