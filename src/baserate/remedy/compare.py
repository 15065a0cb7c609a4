"""Two models or versions side by side, segment by segment, for a release gate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from baserate.arrays import Floats, ratio
from baserate.config import Model
from baserate.quality.outcomes import Outcomes
from baserate.quality.ranking import by_falling_score, ranking_metrics
from baserate.quality.rates import CONFIDENCE_SIGMAS, Columns
from baserate.remedy.candidates import log_odds
from baserate.remedy.choice import HIGHER, LOWER, ROUNDING

BETTER = {
    "roc_auc": HIGHER,
    "average_precision": HIGHER,
    "recall": HIGHER,
    "precision": HIGHER,
    "cost_per_1000": LOWER,
    "log_loss": LOWER,
}
# Recall and precision trade against each other, so cost judges the operating point for them.
GATE = ("roc_auc", "average_precision", "cost_per_1000", "log_loss")
# The chance of a wrong verdict anywhere in a comparison of equals.
FAMILY_ERROR = 0.05
# Of each class, on each side. With fewer, resampling understates the doubt.
MIN_LABELS = 10
# Enough for a standard error to within 5%.
DRAWS = 200

Verdict = Literal["better", "worse", "no credible difference"]


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """Each side's interval is a plain 95% one; that of `change` allows for all the tests made."""

    segment: str
    metric: str
    baseline: Figure
    candidate: Figure
    change: Figure
    verdict: Verdict
    gates: bool


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    insufficient_data: list[str]  # Segments with too few labels on either side to be judged.

    @property
    def worse(self) -> list[Difference]:
        return [one for one in self.differences if one.gates and one.verdict == "worse"]


@dataclass(frozen=True)
class Side:
    model: Model
    outcomes: Mapping[str, Outcomes]  # By segment.


def compare(
    baseline: Side, candidate: Side, gate: Collection[str] = GATE, tolerance: float = 0.0
) -> Comparison:
    """Both are priced at the baseline's costs. `tolerance` is a share of the baseline's figure."""
    sides = (baseline, candidate)
    segments = list(dict.fromkeys([*baseline.outcomes, *candidate.outcomes]))
    labels = {name: min(_labels(side.outcomes.get(name)) for side in sides) for name in segments}
    judged = [name for name in segments if labels[name] >= MIN_LABELS]
    metrics = list(BETTER)
    if not all(side.model.score.is_probability for side in sides):
        metrics.remove("log_loss")
    tests = max(1, len(judged) * len(set(gate) & set(metrics)))

    random = np.random.default_rng(0)
    differences = []
    for segment in judged:
        pair = [side.outcomes[segment] for side in sides]
        # At one positive rate, so that a version is not blamed for a period with more fraud.
        positives = sum(one.positives.sum() for one in pair)
        rate = positives / (positives + sum(one.negatives.sum() for one in pair))
        before, after = (_draw_figures(one, baseline.model, rate, random) for one in pair)
        reach = -float(stdtrit(labels[segment] - 1, FAMILY_ERROR / 2 / tests))
        for metric in metrics:
            if np.isnan(before[metric][0] + after[metric][0]):
                continue
            value = float(after[metric][0] - before[metric][0])
            margin = reach * _error_of_change([before[metric], after[metric]], pair)
            change = Figure(value, value - margin, value + margin)
            verdict = _verdict(change, BETTER[metric], tolerance * before[metric][0])
            most = 1 if BETTER[metric] == HIGHER else np.inf
            old, new = (_figure(one[metric], most) for one in (before, after))
            differences.append(
                Difference(segment, metric, old, new, change, verdict, metric in gate)
            )
    return Comparison(differences, [name for name in segments if labels[name] < MIN_LABELS])


def _labels(outcomes: Outcomes | None) -> float:
    """How many labels the scarcer class has."""
    if outcomes is None:
        return 0
    return float(min(outcomes.positives.sum() * outcomes.known_share, outcomes.negatives.sum()))


def _draw_figures(
    outcomes: Outcomes, model: Model, positive_rate: float, random: np.random.Generator
) -> Columns:
    """Each metric as it stands, then under each draw of a Bayesian bootstrap."""

    def draw(
        alerted: Floats, everyone: Floats, share: float, known: float
    ) -> tuple[Floats, Floats]:
        counts = np.maximum([alerted, everyone - alerted], 0) * known
        drawn = np.concatenate([[counts], random.gamma(counts, size=(DRAWS, *counts.shape))])
        drawn *= share / drawn.sum(axis=(1, 2), keepdims=True)
        return drawn[:, 0], drawn[:, 1]

    caught, missed = draw(
        outcomes.alerted_positives, outcomes.positives, positive_rate, outcomes.known_share
    )
    false_alerts, cleared = draw(
        outcomes.alerted_negatives, outcomes.negatives, 1 - positive_rate, 1
    )
    positives, negatives = caught + missed, false_alerts + cleared
    group, bins = np.indices(positives.shape).reshape(2, -1)
    weights = np.column_stack(
        [(positives + negatives).ravel(), negatives.ravel(), positives.ravel()]
    )
    odds, amount = (
        log_odds(outcomes.score),
        ratio(outcomes.positive_amount, outcomes.positives, 0.0),
    )
    cost = model.costs.false_positive * false_alerts + model.costs.false_negative * amount * missed
    return ranking_metrics(by_falling_score(group, bins, weights, DRAWS + 1), model.fixed_fpr) | {
        "recall": caught.sum(axis=1) / positive_rate,
        "precision": ratio(caught.sum(axis=1), (caught + false_alerts).sum(axis=1)),
        "cost_per_1000": 1000 * cost.sum(axis=1),
        "log_loss": positives @ np.logaddexp(0, -odds) + negatives @ np.logaddexp(0, odds),
    }


def _figure(draws: Floats, most: float) -> Figure:
    value, margin = float(draws[0]), CONFIDENCE_SIGMAS * float(np.nanstd(draws))
    return Figure(value, max(value - margin, 0), min(value + margin, most))


def _error_of_change(draws: list[Floats], pair: list[Outcomes]) -> float:
    """A small sample that happens to look good also looks certain, so it is granted no less
    spread per label than the larger one shows."""
    labels = np.array([_labels(one) for one in pair])
    variances = np.nanvar(draws, axis=1)
    larger = labels.argmax()
    return float(np.sqrt(np.maximum(variances, variances[larger] * labels[larger] / labels).sum()))


def _verdict(change: Figure, better: int, tolerated: float) -> Verdict:
    least_gain, most_gain = sorted([better * change.low, better * change.high])
    if most_gain < -tolerated - ROUNDING:
        return "worse"
    return "better" if least_gain > ROUNDING else "no credible difference"
