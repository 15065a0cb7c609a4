"""A user's rule, checked once an hour."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite

from baserate.config.kinds import Kind
from baserate.config.rules import FEATURE_SERIES, MATURED, OF_QUEUE, Detector, Rule, Window
from baserate.config.time import DAY, format_duration
from baserate.incidents.events import Severity
from baserate.incidents.wording import where

# The value of a series, in a segment, over a window; None where it is undefined.
Value = Callable[[str, str, Window], float | None]

# A figure that is undefined overnight neither breaks nor meets a rule. After this long, it ends it.
UNDEFINED_FOR = DAY


@dataclass(frozen=True)
class Check:
    """What one rule or detector says this hour."""

    key: str  # The same from hour to hour and across restarts.
    kind: Kind
    segment: str
    severity: Severity
    holding: bool
    since: int | None
    summary: str
    features: list[str]
    evidence: dict[str, float]


@dataclass
class RuleState:
    met_since: int | None = None
    last_met: int = 0
    last_value: float = 0.0
    groups: dict[str, "RuleState"] = field(default_factory=dict)  # Under a wildcard, by segment.

    def check(self, rule: Rule, segment: str, now: int, value: Value) -> Check:
        condition, current = rule.condition, read(rule, segment, value)
        if current is not None and condition.is_met(current):
            self.met_since = now if self.met_since is None else self.met_since
            self.last_met, self.last_value = now, current
        elif current is not None or now - self.last_met > UNDEFINED_FOR:
            self.met_since = None
        since = self.met_since
        holding = since is not None and self.last_met - since >= condition.duration
        shown = self.last_value if holding else current
        state = "undefined" if shown is None else _shown(shown)
        verdict = "holds" if holding else "does not hold"
        return Check(
            key=key_of(rule) + ("" if segment == rule.segment else segment),
            kind=Kind.RULE,
            segment=segment,
            severity=rule.severity,
            holding=holding,
            since=since if holding else None,
            summary=f'The rule "{rule.when}" {verdict}: {describe(rule, segment)} is {state}.',
            features=features_of(rule),
            evidence={"bound": condition.bound} | ({} if shown is None else {"value": shown}),
        )


def _shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def read(watch: Rule | Detector, segment: str, value: Value) -> float | None:
    current = value(watch.series, segment, watch.window)
    return float(current) if current is not None and isfinite(current) else None


def key_of(watch: Rule | Detector) -> str:
    """Editing what is watched, or how, starts it afresh; editing its severity does not."""
    return watch.model_dump_json(exclude={"severity"}, exclude_defaults=True)


def describe(watch: Rule | Detector, segment: str) -> str:
    features = features_of(watch)
    series = f"the typical {features[0]}" if features else watch.series
    if series in OF_QUEUE:
        return series + where(segment)
    window = "the matured week" if watch.window == MATURED else format_duration(watch.window)
    return f"{series} over {window}{where(segment)}"


def features_of(watch: Rule | Detector) -> list[str]:
    is_feature = watch.series.startswith(FEATURE_SERIES)
    return [watch.series.removeprefix(FEATURE_SERIES)] if is_feature else []
