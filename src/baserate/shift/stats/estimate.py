"""A size with its standard error."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite
from typing import Self

from baserate.quality.rates import CONFIDENCE_SIGMAS


@dataclass(frozen=True)
class Estimate:
    """
    >>> Estimate(0.5, 0.1).words("{:.2f}".format, " deviations")
    '0.50 deviations (0.30 to 0.70)'
    """

    value: float
    error: float

    @property
    def sigmas(self) -> float:
        return self.value / self.error

    @property
    def low(self) -> float:
        return self.value - CONFIDENCE_SIGMAS * self.error

    @property
    def high(self) -> float:
        return self.value + CONFIDENCE_SIGMAS * self.error

    @property
    def at_least(self) -> float:
        """The size at the interval's end nearer to no change; 0 if it holds that."""
        return max(self.low, -self.high, 0)

    def __abs__(self) -> Self:
        return type(self)(abs(self.value), self.error)

    def pooled_with(self, other: Self) -> Self:
        """Each by its precision. Pooling with a prior at 0 shrinks an estimate.

        >>> Estimate(4, 1).pooled_with(Estimate(0, 1)).value
        2.0
        """
        known = [one for one in (self, other) if isfinite(one.error)]
        precision = sum(one.error**-2 for one in known)
        if not precision:
            return type(self)(0.0, inf)
        return type(self)(
            sum(one.value * one.error**-2 for one in known) / precision, precision**-0.5
        )

    def words(self, show: Callable[[float], str], unit: str = "") -> str:
        return f"{show(self.value)}{unit} ({show(self.low)} to {show(self.high)})"

    def evidence(self, name: str, scale: Callable[[float], float] = float) -> dict[str, float]:
        ends = {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}
        return {key: float(scale(value)) for key, value in ends.items() if isfinite(value)}
