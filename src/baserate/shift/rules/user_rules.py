"""All of a model's rules and detectors, as plain data that a snapshot can hold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from baserate.config import Model
from baserate.config.rules import Rule, Window, groups_of
from baserate.shift.rules.conditions import Check, RuleState, Value, key_of
from baserate.shift.rules.river import DetectorState

# The segments that a series has a value for, over a window.
Segments = Callable[[str, Window], list[str]]

# One fault can break a rule in thousands of groups at once, and nobody reads so many pages.
MOST_OPEN_GROUPS = 20


@dataclass
class UserRules:
    rules: dict[str, RuleState] = field(default_factory=dict)
    detectors: dict[str, DetectorState] = field(default_factory=dict)

    def check(
        self,
        model: Model,
        now: int,
        value: Value,
        segments: Segments = lambda *_: [],
        matured_until: int = 0,
    ) -> list[Check]:
        """Call once an hour. One that has left the configuration is forgotten, and not listed."""
        rules = {key_of(rule): rule for rule in model.rules}
        detectors = {key_of(detector): detector for detector in model.detectors}
        self.rules = {key: self.rules.get(key, RuleState()) for key in rules}
        self.detectors = {key: self.detectors.get(key, DetectorState()) for key in detectors}
        checks = []
        for key, rule in rules.items():
            if pattern := groups_of(rule.segment, model.segments):
                groups = filter(pattern.fullmatch, segments(rule.series, rule.window))
                checks += _check_groups(self.rules[key], rule, list(groups), now, value)
            else:
                checks.append(self.rules[key].check(rule, rule.segment, now, value))
        for key, one in detectors.items():
            checks.append(self.detectors[key].check(one, now, value, matured_until))
        return checks


def _check_groups(
    state: RuleState, rule: Rule, present: list[str], now: int, value: Value
) -> list[Check]:
    """A group stays watched once it has had decisions, so that a rule can see it fall silent."""
    state.groups |= {name: RuleState() for name in present if name not in state.groups}
    checks = (own.check(rule, name, now, value) for name, own in state.groups.items())
    # Those that have held longest come first, so that a newcomer closes no open incident.
    holding = sorted(
        (one for one in checks if one.holding), key=lambda one: (one.since, one.segment)
    )
    if len(holding) <= MOST_OPEN_GROUPS:
        return holding
    note = f"; it holds in {len(holding):,} groups, of which {MOST_OPEN_GROUPS} get an incident."
    return [replace(one, summary=one.summary[:-1] + note) for one in holding[:MOST_OPEN_GROUPS]]
