"""The threshold that a policy calls for. Every threshold is tried: no figure is taken to rise."""

from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Floats
from baserate.config import Model
from baserate.config.policy import Policy
from baserate.quality.outcomes import Outcomes
from baserate.remedy.actions import bin_costs, cheapest_actions
from baserate.remedy.curve import Curve, logged_thresholds, threshold_curve
from baserate.remedy.unknown import with_unknown_filled

HIGHER, LOWER = 1, -1
# By goal, the figure that it pursues and which way is better.
OBJECTIVES = {
    "least_cost": ("cost_per_day", LOWER),
    "cost_matrix": ("cost_per_day", LOWER),
    "best_f_beta": ("f_beta", HIGHER),
    "best_precision": ("precision", HIGHER),
    "best_recall": ("recall", HIGHER),
    "top_k": ("alerts_per_day", HIGHER),
}
# Sums of fractional counts that are equal on paper differ in their last digits.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Limit:
    figure: str
    bound: float
    better: int

    def shortfall(self, curve: Curve) -> Floats:
        """By what share of the bound each way fails it; NaN where the figure is undefined."""
        return self.better * (1 - curve.figure(self.figure) / self.bound)


@dataclass(frozen=True)
class ActionBand:
    action: str
    threshold: float | None  # The lowest score that gets this action; None if none does.
    decisions_per_day: float


@dataclass(frozen=True)
class Choice:
    threshold: float | None  # On the scores as logged; None means alert on nothing.
    figures: dict[str, float | None]
    first_alerted_bin: int
    actions: list[ActionBand] = field(default_factory=list)  # Under `cost_matrix` only.


def choose_threshold(outcomes: Outcomes, model: Model, policy: Policy) -> Choice | None:
    """None means that no threshold is feasible. A tie goes to the one with fewer alerts."""
    outcomes = with_unknown_filled(outcomes)
    if policy.goal == "cost_matrix":
        return _choose_actions(outcomes, model, policy)
    curve = threshold_curve(outcomes, model)
    feasible = np.ones(len(curve.caught), dtype=bool)
    for limit in limits(model, policy):
        shortfall = limit.shortfall(curve)
        # A floor needs a figure to stand on, whereas nothing undefined exceeds a ceiling.
        feasible &= (shortfall <= ROUNDING) | (np.isnan(shortfall) & (limit.better == LOWER))
    if not feasible.any():
        return None
    figure, better = OBJECTIVES[policy.goal]
    merit = np.nan_to_num(better * curve.figure(figure))
    best = merit[feasible].max()
    index = int(np.flatnonzero(feasible & (merit >= best - ROUNDING * abs(best)))[-1])
    return Choice(logged_thresholds(outcomes, model)[index], curve.point(index), index)


def limits(model: Model, policy: Policy) -> list[Limit]:
    bounds = [
        ("recall", policy.min_recall, HIGHER),
        ("precision", policy.min_precision, HIGHER),
        ("fpr", policy.max_fpr, LOWER),
        ("alerts_per_day", policy.daily_capacity(model.review_capacity), LOWER),
    ]
    return [Limit(figure, bound, better) for figure, bound, better in bounds if bound]


def _choose_actions(outcomes: Outcomes, model: Model, policy: Policy) -> Choice | None:
    chosen = cheapest_actions(outcomes, list(policy.actions.values()))
    if chosen is None:
        return None
    thresholds = logged_thresholds(outcomes, model)
    decisions = outcomes.positives + outcomes.negatives
    bands, cost, first_alerted = [], 0.0, len(chosen)
    for position, (name, costs) in enumerate(policy.actions.items()):
        bins = np.flatnonzero(chosen == position)
        first = int(bins.min(initial=len(chosen)))
        daily = float(decisions[bins].sum() / outcomes.days)
        bands.append(ActionBand(name, thresholds[first], daily))
        cost += float(bin_costs(outcomes, costs)[bins].sum())
        if name in model.alert_actions:
            first_alerted = min(first_alerted, first)
    figures = threshold_curve(outcomes, model).point(first_alerted)
    figures["cost_per_day"] = cost / outcomes.days
    return Choice(thresholds[first_alerted], figures, first_alerted, bands)
