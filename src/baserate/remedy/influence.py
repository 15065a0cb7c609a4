"""Metrics of weighted rows, each with its influence function (Hampel, 1974).

A row's influence is how far the metric moves for a unit of its weight. Two models' influences on
the same rows give the standard error of their difference; for ROC-AUC, that is DeLong's test.
"""

from dataclasses import dataclass

import numpy as np

from baserate.arrays import Floats, Mask, ratio, total
from baserate.config.model import Costs
from baserate.remedy.candidates import log_odds


@dataclass(frozen=True)
class Truth:
    positive: Mask
    weight: Floats
    amount: Floats


@dataclass(frozen=True)
class Measured:
    value: float
    influence: Floats


def measured(truth: Truth, score: Floats, alert: Mask, costs: Costs) -> dict[str, Measured]:
    """Needs rows of both classes."""
    positive, odds = truth.positive, log_odds(score)
    cost = costs.false_positive * (alert & ~positive)
    cost = cost + costs.false_negative * truth.amount * (positive & ~alert)

    def mean(values: Floats | Mask, among: Mask | bool = True) -> Measured:
        weight = truth.weight * among
        value = float(ratio(weight @ values, weight.sum()))
        return Measured(value, ratio((values - value) * among, weight.sum()))

    return _ranking(truth, score) | {
        "recall": mean(alert.astype(float), among=positive),
        "precision": mean(positive.astype(float), among=alert),
        "cost_per_1000": mean(1000 * cost),
        "log_loss": mean(np.logaddexp(0, np.where(positive, -odds, odds))),
    }


def _ranking(truth: Truth, score: Floats) -> dict[str, Measured]:
    """Arrays here have an entry for each distinct score, the highest first."""
    distinct, rank = np.unique(-score, return_inverse=True)
    positives, negatives = (
        total(rank, truth.weight * side, len(distinct))
        for side in (truth.positive, ~truth.positive)
    )
    hits, false_alerts = positives.cumsum(), negatives.cumsum()

    def by_class(value: float, if_positive: Floats, if_negative: Floats) -> Measured:
        return Measured(value, np.where(truth.positive, if_positive[rank], if_negative[rank]))

    def from_here_down(values: Floats) -> Floats:
        return values[::-1].cumsum()[::-1]

    positives_above = (hits - positives / 2) / hits[-1]
    negatives_below = 1 - (false_alerts - negatives / 2) / false_alerts[-1]
    area = float(positives @ negatives_below / hits[-1])
    precision = hits / (hits + false_alerts)
    average = float(positives @ precision / hits[-1])
    # A row also sways the precision at each positive that it outranks.
    swayed = positives / (hits + false_alerts)
    return {
        "roc_auc": by_class(
            area, (negatives_below - area) / hits[-1], (positives_above - area) / false_alerts[-1]
        ),
        "average_precision": by_class(
            average,
            (precision - average + from_here_down(swayed * (1 - precision))) / hits[-1],
            -from_here_down(swayed * precision) / hits[-1],
        ),
    }
