"""A river drift detector on a series, fed once an hour."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from baserate.config.kinds import Kind
from baserate.config.rules import MATURED, Detector
from baserate.shift.rules.conditions import Check, Value, describe, features_of, key_of, read

# At this many values, about twelve weeks of them, the detector restarts from the later half.
# That bounds both the snapshot and the time to restore it.
MAX_VALUES = 2048


@dataclass
class DetectorState:
    """The fields are the whole state: river's own is rebuilt by feeding it `values` again."""

    values: list[float] = field(default_factory=list)  # Since the detector last fired.
    first_drift: int | None = None
    last_drift: int = 0
    value_at_drift: float = 0.0
    mean_before_drift: float = 0.0
    matured_until: int = 0  # The end of the last matured week that it was fed.

    def __post_init__(self) -> None:
        self._river: Any = None

    def check(self, detector: Detector, now: int, value: Value, matured_until: int) -> Check:
        if now - self.last_drift >= detector.hold:
            self.first_drift = None
        # The matured week moves by days. Fed every hour, one value would count 24 times.
        is_new = detector.window != MATURED or matured_until > self.matured_until
        self.matured_until = max(self.matured_until, matured_until)
        current = read(detector, detector.segment, value) if is_new else None
        watched = describe(detector, detector.segment)
        if current is not None and self._drifts(detector, current):
            self.first_drift = now if self.first_drift is None else self.first_drift
            self.last_drift, self.value_at_drift = now, current
            self.mean_before_drift = fmean(self.values)
            self.values, self._river = [], None
        summary, evidence = f"{detector.river} finds no new change in {watched}.", {}
        if self.first_drift is not None:
            evidence = {"value": self.value_at_drift, "earlier_mean": self.mean_before_drift}
            summary = (
                f"{detector.river} found a change in {watched}: it was "
                f"{self.value_at_drift:.4g}, after a mean of {self.mean_before_drift:.4g}."
            )
        return Check(
            key=key_of(detector),
            kind=Kind.DETECTOR,
            segment=detector.segment,
            severity=detector.severity,
            holding=self.first_drift is not None,
            since=self.first_drift,
            summary=summary,
            features=features_of(detector),
            evidence=evidence,
        )

    def _drifts(self, detector: Detector, current: float) -> bool:
        if len(self.values) >= MAX_VALUES:
            self.values, self._river = self.values[MAX_VALUES // 2 :], None
        if self._river is None:
            self._river = detector.build()
            for earlier in self.values:
                self._river.update(detector.reading(earlier))
        self.values.append(current)
        self._river.update(detector.reading(current))
        return bool(self._river.drift_detected)
