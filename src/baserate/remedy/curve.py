"""What each threshold would give: recall, precision, volume and cost."""

from dataclasses import dataclass

import numpy as np

from baserate.arrays import Floats, ratio
from baserate.config import Model
from baserate.quality.outcomes import Outcomes
from baserate.remedy.unknown import with_unknown_filled

FIGURES = ("alerts_per_day", "recall", "precision", "fpr", "f_beta", "cost_per_day")


@dataclass(frozen=True)
class Curve:
    """Ways to split the same decisions into alerts and the rest; each figure has one per way.

    An undefined figure is NaN.
    """

    caught: Floats
    false_alerts: Floats
    missed: Floats
    cleared: Floats
    cost: Floats
    days: float
    beta: float

    @property
    def alerts_per_day(self) -> Floats:
        return (self.caught + self.false_alerts) / self.days

    @property
    def recall(self) -> Floats:
        return ratio(self.caught, self.caught + self.missed)

    @property
    def precision(self) -> Floats:
        return ratio(self.caught, self.caught + self.false_alerts)

    @property
    def fpr(self) -> Floats:
        return ratio(self.false_alerts, self.false_alerts + self.cleared)

    @property
    def f_beta(self) -> Floats:
        weighted = (1 + self.beta**2) * self.caught
        return ratio(weighted, weighted + self.beta**2 * self.missed + self.false_alerts)

    @property
    def cost_per_day(self) -> Floats:
        return self.cost / self.days

    def figure(self, name: str) -> Floats:
        return np.asarray(getattr(self, name))

    def point(self, index: int) -> dict[str, float | None]:
        values = {name: float(self.figure(name)[index]) for name in FIGURES}
        return {name: None if np.isnan(value) else value for name, value in values.items()}


def threshold_curve(outcomes: Outcomes, model: Model) -> Curve:
    """Way `i` alerts on bin `i` and all above it; the last alerts on nothing."""
    outcomes = with_unknown_filled(outcomes)
    false_alerts = _from_the_top(outcomes.negatives)
    missed_amount = from_the_bottom(outcomes.positive_amount)
    return Curve(
        caught=_from_the_top(outcomes.positives),
        false_alerts=false_alerts,
        missed=from_the_bottom(outcomes.positives),
        cleared=from_the_bottom(outcomes.negatives),
        cost=model.costs.false_positive * false_alerts + model.costs.false_negative * missed_amount,
        days=outcomes.days,
        beta=model.beta,
    )


def logged_thresholds(outcomes: Outcomes, model: Model) -> list[float | None]:
    """The threshold of each way in `threshold_curve`, on the scores as logged."""
    return [*model.score.from_unit(outcomes.lower).tolist(), None]


def curve_rows(outcomes: Outcomes, model: Model) -> list[dict[str, float | None]]:
    curve = threshold_curve(outcomes, model)
    thresholds = logged_thresholds(outcomes, model)
    return [{"threshold": one, **curve.point(index)} for index, one in enumerate(thresholds)]


def from_the_bottom(counts: Floats) -> Floats:
    return np.concatenate([[0], np.cumsum(counts)])


def _from_the_top(counts: Floats) -> Floats:
    return from_the_bottom(counts[::-1])[::-1]
