"""All of a model's rules and detectors, as plain data that a snapshot can hold."""

from dataclasses import dataclass, field

from baserate.config import Model
from baserate.shift.rules.conditions import Check, RuleState, Value, key_of
from baserate.shift.rules.river import DetectorState


@dataclass
class UserRules:
    rules: dict[str, RuleState] = field(default_factory=dict)
    detectors: dict[str, DetectorState] = field(default_factory=dict)

    def check(self, model: Model, now: int, value: Value) -> list[Check]:
        """Call once an hour. One that has left the configuration is forgotten, and not listed."""
        rules = {key_of(rule): rule for rule in model.rules}
        detectors = {key_of(detector): detector for detector in model.detectors}
        self.rules = {key: self.rules.get(key, RuleState()) for key in rules}
        self.detectors = {key: self.detectors.get(key, DetectorState()) for key in detectors}
        return [
            *(self.rules[key].check(rule, now, value) for key, rule in rules.items()),
            *(self.detectors[key].check(one, now, value) for key, one in detectors.items()),
        ]
