"""Whether the decisions as they were taken fail the configured policy, and what would meet it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats, Mask, ratio
from baserate.config import Model
from baserate.config.policy import ActionCosts, Policy
from baserate.quality.outcomes import Outcomes
from baserate.remedy.actions import cheapest_actions
from baserate.remedy.choice import LOWER, OBJECTIVES, Choice, Limit, choose_threshold, limits
from baserate.remedy.curve import Curve
from baserate.remedy.unknown import with_unknown_filled

__all__ = ["Choice", "PolicyGap", "choose_threshold", "current_figures", "policy_gap"]

# A limit missed, or a goal bettered, by a smaller share is not worth moving the threshold for.
MATERIAL_SHARE = 0.05
# High, because the best of hundreds of thresholds flatters itself.
CREDIBLE_ERRORS = 3.0

_WORDS = {
    "fpr": "false positive rate",
    "f_beta": "F-beta",
    "alerts_per_day": "daily alert volume",
    "cost_per_day": "daily cost",
}
# What the four rows of `_Cells` hold.
_POSITIVE = np.array([[True], [False], [True], [False]])
_ALERTED = np.array([[True], [True], [False], [False]])


@dataclass(frozen=True)
class PolicyGap:
    figure: str  # The one that breaks a limit, or else the one that the goal pursues.
    current: float
    limit: float | None  # None when no limit is broken, and the goal can be better met.
    choice: Choice | None  # None when no threshold is feasible.
    standard_errors: float

    @property
    def threshold(self) -> float | None:
        return self.choice.threshold if self.choice else None

    @property
    def achievable(self) -> float | None:
        return self.choice.figures[self.figure] if self.choice else None

    @property
    def evidence(self) -> dict[str, float]:
        values = {
            f"{self.figure}_before": self.current,
            f"{self.figure}_after": self.achievable,
            f"{self.figure}_limit": self.limit,
            "standard_errors": self.standard_errors,
        }
        for band in self.choice.actions if self.choice else []:
            values[f"threshold_{band.action}"] = band.threshold
        return {name: value for name, value in values.items() if value is not None}

    @property
    def summary(self) -> str:
        state = f"The {_WORDS.get(self.figure, self.figure)} is {_number(self.current)}"
        if self.limit is not None:
            state += f" against the policy's limit of {_number(self.limit)}"
        if self.choice is None:
            return f"{state}, and there is no feasible threshold."
        move = "alerting on nothing"
        if self.threshold is not None:
            move = f"a threshold of {self.threshold:.4g}"
        return f"{state}; {move} would make it {_number(self.achievable or 0)}."


@dataclass(frozen=True)
class _Cells:
    """Decisions in four rows (caught, false alerts, missed, cleared) and a column per bin."""

    counts: Floats
    outcomes: Outcomes
    model: Model

    @property
    def amount(self) -> Floats:
        """The mean amount of a positive in each bin; the overall mean where a bin has none."""
        summed, positives = self.outcomes.positive_amount, self.outcomes.positives
        overall = summed.sum() / positives.sum() if positives.any() else 1.0
        return ratio(summed, positives, undefined=overall)

    def curve(self, alerts: Mask, unit_costs: Floats) -> Curve:
        """Way 0 holds the decisions as they are; each further way has one more in one cell."""
        positive = np.broadcast_to(_POSITIVE, self.counts.shape)

        def totals(each: Floats | Mask) -> Floats:
            return np.asarray((self.counts * each).sum() + np.append(0, each))

        return Curve(
            caught=totals(alerts & positive),
            false_alerts=totals(alerts & ~positive),
            missed=totals(~alerts & positive),
            cleared=totals(~alerts & ~positive),
            cost=totals(unit_costs),
            days=self.outcomes.days,
            beta=self.model.beta,
        )

    def unit_costs(self, actions: list[ActionCosts], chosen: NDArray[np.intp]) -> Floats:
        matrix = np.array([(action.positive, action.negative, action.fee) for action in actions])
        positive, negative, fee = np.moveaxis(matrix[chosen], -1, 0)
        return np.asarray(np.where(_POSITIVE, positive * self.amount, negative) + fee)

    def standard_errors(self, margin: Floats, figure: str) -> float:
        """How credibly `margin[0]` is above zero, from how far each decision sways it."""
        if not margin[0] > 0:
            return 0.0
        sway = np.nan_to_num(margin[1:] - margin[0])
        # The second term counts the decisions that would wipe the margin out. Without it, a band
        # of scores that happens to lack positives would look certain.
        variance = self.counts.ravel() @ sway**2 - margin[0] * sway.min(initial=0)
        known = 1 if figure == "alerts_per_day" else self.outcomes.known_share
        return float(margin[0] * np.sqrt(known / variance)) if variance else 0.0


def policy_gap(
    outcomes: Outcomes,
    model: Model,
    *,
    material_share: float = MATERIAL_SHARE,
    credible_errors: float = CREDIBLE_ERRORS,
) -> PolicyGap | None:
    """None without a policy, or when it is met as far as the evidence can tell."""
    policy = model.policy
    if policy is None or outcomes.positives.sum() + outcomes.negatives.sum() <= 0:
        return None
    outcomes = with_unknown_filled(outcomes)
    choice = choose_threshold(outcomes, model, policy)
    for share, gap in _gaps(_cells(outcomes, model), policy, choice):
        if share >= material_share and gap.standard_errors >= credible_errors:
            return gap
    return None


def current_threshold(outcomes: Outcomes, model: Model) -> float | None:
    """The configured one, or else the one that best tells the alerts from the rest."""
    if isinstance(model.threshold, float):
        return model.threshold
    alerted = outcomes.alerted_positives + outcomes.alerted_negatives + outcomes.alerted_unknown
    if not alerted.any():
        return None
    lead = 2 * alerted - (outcomes.positives + outcomes.negatives + outcomes.unknown)
    agreement = np.where(alerted > 0, np.cumsum(lead[::-1])[::-1], -np.inf)
    return float(model.score.from_unit(outcomes.lower[agreement.argmax()]))


def current_figures(outcomes: Outcomes, model: Model) -> dict[str, float | None]:
    """The figures of the decisions as they were taken, under the model's `costs`."""
    cells = _cells(with_unknown_filled(outcomes), model)
    alerted = np.broadcast_to(_ALERTED, cells.counts.shape)
    costs = cells.unit_costs(_two_actions(model), alerted.astype(np.intp))
    return cells.curve(alerted, costs).point(0)


def _gaps(
    cells: _Cells, policy: Policy, choice: Choice | None
) -> Iterator[tuple[float, PolicyGap]]:
    """Each way in which the policy might be failed, limits first, with the share that it is by."""
    model, shape = cells.model, cells.counts.shape
    alerted = np.broadcast_to(_ALERTED, shape)
    actions = list(policy.actions.values()) or _two_actions(model)
    quiet = sum(name not in model.alert_actions for name in policy.actions) or 1
    taken = _actions_taken(cells, actions, quiet)
    current = cells.curve(alerted, cells.unit_costs(actions, taken))

    for limit in [*limits(model, policy), *_shared_capacity(actions[quiet:])]:
        shortfall = limit.shortfall(current)
        errors = cells.standard_errors(shortfall, limit.figure)
        value = float(current.figure(limit.figure)[0])
        yield shortfall[0], PolicyGap(limit.figure, value, limit.bound, choice, errors)
    if choice is None:
        return

    alerts = np.broadcast_to(np.arange(shape[1]) >= choice.first_alerted_bin, shape)
    planned = cheapest_actions(cells.outcomes, actions) if policy.actions else None
    chosen = alerts.astype(np.intp) if planned is None else planned
    proposed = cells.curve(alerts, cells.unit_costs(actions, chosen))
    figure, better = OBJECTIVES[policy.goal]
    before, after = (np.nan_to_num(curve.figure(figure)) for curve in (current, proposed))
    gain = better * (after - before)
    gap = PolicyGap(figure, float(before[0]), None, choice, cells.standard_errors(gain, figure))
    yield gain[0] / (max(before[0], after[0]) or 1), gap


def _cells(outcomes: Outcomes, model: Model) -> _Cells:
    caught, false_alerts = outcomes.alerted_positives, outcomes.alerted_negatives
    rest = [outcomes.positives - caught, outcomes.negatives - false_alerts]
    return _Cells(np.maximum([caught, false_alerts, *rest], 0), outcomes, model)


def _two_actions(model: Model) -> list[ActionCosts]:
    costs = model.costs
    return [ActionCosts(positive=costs.false_negative), ActionCosts(negative=costs.false_positive)]


def _actions_taken(cells: _Cells, actions: list[ActionCosts], quiet: int) -> NDArray[np.intp]:
    """Outcomes tell only whether a decision alerted, so each side is given its best actions."""
    taken = np.where(np.broadcast_to(_ALERTED, cells.counts.shape), quiet, 0)
    for rows, side in [(slice(0, 2), actions[quiet:]), (slice(2, 4), actions[:quiet])]:
        positives, negatives = cells.counts[rows]
        part = replace(
            cells.outcomes,
            positives=positives,
            negatives=negatives,
            positive_amount=positives * cells.amount,
        )
        if len(side) > 1 and (best := cheapest_actions(part, side)) is not None:
            taken[rows] += best
    return taken


def _shared_capacity(alerting: list[ActionCosts]) -> list[Limit]:
    capacities = [action.capacity or 0 for action in alerting]
    return [Limit("alerts_per_day", sum(capacities), LOWER)] if all(capacities) else []


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
