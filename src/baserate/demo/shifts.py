"""The changes that can be planted in a simulated stream. Days count from the stream's start."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf
from typing import ClassVar


@dataclass(frozen=True)
class Shift(ABC):
    start_day: float
    end_day: float = inf
    segment: str = "all"  # Or `region=eu`, or `region=eu,product=card`.

    kind: ClassVar[str]  # The kind of incident that it should open.

    @property
    @abstractmethod
    def description(self) -> str: ...


@dataclass(frozen=True)
class PriorShift(Shift):
    """More or less fraud, which looks as it always did."""

    odds: float = 3.0
    kind = "prior_shift"

    @property
    def description(self) -> str:
        return f"the odds of fraud are multiplied by {self.odds:g}"


@dataclass(frozen=True)
class CovariateShift(Shift):
    """One numeric feature moves, and the model stays right about each decision."""

    feature: str = "distance_km"
    deviations: float = 0.8
    kind = "covariate_shift"

    @property
    def description(self) -> str:
        return f"{self.feature} moves by {self.deviations:g} standard deviations"


@dataclass(frozen=True)
class ConceptShift(Shift):
    """Fraud learns to look ordinary on some numeric features, so ranking degrades."""

    features: tuple[str, ...] = ("velocity", "account_age_days")
    disguise: float = 1.0  # At 1 these features tell nothing; above it they mislead.
    kind = "concept_shift"

    @property
    def description(self) -> str:
        return f"fraud learns to look ordinary on {' and '.join(self.features)}"


@dataclass(frozen=True)
class Miscalibration(Shift):
    """The same traffic turns out fraudulent more or less often; ranking holds."""

    odds: float = 3.0
    kind = "concept_shift"

    @property
    def description(self) -> str:
        return f"at every score, the odds of fraud are multiplied by {self.odds:g}"


@dataclass(frozen=True)
class LabelStall(Shift):
    """Labels that fall due are held back, and all arrive when the stall ends."""

    kind = "label_feed_stalled"

    @property
    def description(self) -> str:
        return "labels stop arriving"
