"""Two models or versions side by side, segment by segment, for a release gate."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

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

    @classmethod
    def around(cls, metric: str, value: float, error: float) -> Self:
        most, reach = 1 if BETTER[metric] == HIGHER else np.inf, CONFIDENCE_SIGMAS * error
        return cls(value, max(value - reach, 0), min(value + reach, most))


@dataclass(frozen=True)
class Estimate:
    segment: str
    metric: str
    baseline: Figure
    candidate: Figure
    error: float  # The standard error of their difference.
    labels: float  # Of the scarcer class.
    paired: bool = False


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
    paired: bool
    loss_at_most: float  # The bad end of a plain 95% interval; below 0 for a gain.
    within_margin: bool


@dataclass(frozen=True)
class Side:
    model: Model
    outcomes: Mapping[str, Outcomes]  # By segment.


def judge(estimates: Iterable[Estimate], gate: Collection[str], margin: float) -> list[Difference]:
    """`margin` is a share of the baseline's figure.

    A pass needs every gated figure within it, so those tests need no widening (Berger, 1982),
    whereas any one of many could fail a candidate by chance.
    """
    defined = [one for one in estimates if np.isfinite(one.baseline.value + one.candidate.value)]
    tests = max(1, sum(one.metric in gate for one in defined))
    return [_judged(one, one.metric in gate, margin, tests) for one in defined]


def _judged(one: Estimate, gates: bool, margin: float, tests: int) -> Difference:
    plain, widened = (
        -float(stdtrit(one.labels - 1, FAMILY_ERROR / 2 / count)) * one.error
        for count in (1, tests)
    )
    value, allowed = one.candidate.value - one.baseline.value, margin * one.baseline.value
    change, loss = Figure(value, value - widened, value + widened), -BETTER[one.metric] * value
    verdict: Verdict = "no credible difference"
    if loss > max(widened, allowed) + ROUNDING:
        verdict = "worse"
    elif -loss > widened + ROUNDING:
        verdict = "better"
    return Difference(
        one.segment,
        one.metric,
        one.baseline,
        one.candidate,
        change,
        verdict,
        gates,
        one.paired,
        loss_at_most=loss + plain,
        within_margin=loss + plain <= allowed + ROUNDING,
    )


def unpaired_estimates(baseline: Side, candidate: Side) -> Iterator[Estimate]:
    """For each segment with enough labels on both sides, priced at the baseline's costs."""
    random = np.random.default_rng(0)
    for segment in baseline.outcomes:
        labels = min(_labels(side.outcomes.get(segment)) for side in (baseline, candidate))
        if labels < MIN_LABELS:
            continue
        pair = [baseline.outcomes[segment], candidate.outcomes[segment]]
        # At one positive rate, so that a version is not blamed for a period with more fraud.
        positives = sum(one.positives.sum() for one in pair)
        rate = positives / (positives + sum(one.negatives.sum() for one in pair))
        before, after = (_draw_figures(one, baseline.model, rate, random) for one in pair)
        for metric in BETTER:
            draws = [before[metric], after[metric]]
            if not np.isnan(draws[0][0] + draws[1][0]):
                old, new = (
                    Figure.around(metric, float(one[0]), float(np.nanstd(one))) for one in draws
                )
                yield Estimate(segment, metric, old, new, _error_of_change(draws, pair), labels)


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


def _error_of_change(draws: list[Floats], pair: list[Outcomes]) -> float:
    """A small sample that happens to look good also looks certain, so it is granted no less
    spread per label than the larger one shows."""
    labels = np.array([_labels(one) for one in pair])
    variances = np.nanvar(draws, axis=1)
    larger = labels.argmax()
    return float(np.sqrt(np.maximum(variances, variances[larger] * labels[larger] / labels).sum()))
