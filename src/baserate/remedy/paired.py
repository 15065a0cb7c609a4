"""Two models on the decisions that both scored, so that the luck of the traffic cancels out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.config.model import Costs
from baserate.counts.features import numbers
from baserate.counts.names import texts
from baserate.counts.sample import UNLABELLED
from baserate.events.batches import take
from baserate.remedy.compare import MIN_LABELS, Estimate, Figure
from baserate.remedy.influence import Measured, Truth, measured
from baserate.remedy.joined import IN_SEGMENT, label_weights


@dataclass(frozen=True)
class Pairs:
    """Arrays with two rows have the baseline's, then the candidate's."""

    baseline: pa.Table
    scores: Floats
    alerts: Mask
    outcome: Ints
    weight: Floats
    decisions: tuple[float, float]  # Of each side, paired or not.

    @classmethod
    def of(cls, baseline: pa.Table, candidate: pa.Table) -> Self:
        """From `rows_to_pair`. What no label means follows from what the baseline did."""
        keys = baseline["key"].to_numpy(), candidate["key"].to_numpy()
        _, in_baseline, in_candidate = np.intersect1d(*keys, return_indices=True)
        old, new = take(baseline, in_baseline), take(candidate, in_candidate)

        def both(name: str) -> Floats:
            return np.stack([old[name].to_numpy(), new[name].to_numpy()])

        own, others = both("label")
        return cls(
            old,
            both("score"),
            both("alert") == 1,
            np.where((own == UNLABELLED) & (others != UNLABELLED), others, old["outcome"]),
            # The samples are nested, so a pair is as likely to be kept as its less likely row.
            both("weight").max(axis=0),
            (baseline["weight"].to_numpy().sum(), candidate["weight"].to_numpy().sum()),
        )

    @property
    def shares(self) -> Floats:
        """Of each side's decisions, those that the other has too."""
        return ratio(self.weight.sum(), self.decisions, 0)

    @property
    def is_sample(self) -> bool:
        return bool((self.weight > 1).any())

    @property
    def is_final(self) -> Mask:
        return np.asarray(self.baseline["is_final"].to_numpy())

    @property
    def unlabelled_alerts(self) -> float:
        """The share of the baseline's alerts that no label will ever come for, or stand for."""
        alerts = self.weight * (self.is_final & self.alerts[0])
        known = label_weights(self.baseline) * (self.outcome != UNLABELLED)
        return 1 - float(ratio(alerts @ known, alerts.sum(), 1))

    def changed_sides(self) -> dict[str, int]:
        """Among all of the pairs, matured or not. Positives are those that are known so far."""
        old, new = self.alerts
        counts = {
            "decisions": np.ones(len(old)),
            "newly_alerted": new & ~old,
            "newly_caught": new & ~old & (self.outcome == 1),
            "no_longer_alerted": old & ~new,
            "newly_missed": old & ~new & (self.outcome == 1),
        }
        return {name: round(float(self.weight @ rows)) for name, rows in counts.items()}

    def estimates(self, costs: Costs) -> Iterator[Estimate]:
        """For each of the baseline's segments that has enough labels."""
        weight = self.weight * label_weights(self.baseline)
        amount = np.nan_to_num(numbers(self.baseline, "amount").astype(np.float64), nan=1)
        for segment, rows in self._segments():
            truth = Truth(self.outcome[rows] == 1, weight[rows], amount[rows])
            labels = int(min(truth.positive.sum(), (~truth.positive).sum()))
            if labels < MIN_LABELS:
                continue
            scores, alerts = self.scores[:, rows], self.alerts[:, rows]
            before, after = (
                measured(truth, *side, costs) for side in zip(scores, alerts, strict=True)
            )
            unseen = _one_more_disagreement(truth, scores, alerts, costs)
            for metric, old in before.items():
                new = after[metric]
                seen = np.linalg.norm(truth.weight * (new.influence - old.influence))
                figures = _figure(metric, old, truth), _figure(metric, new, truth)
                error = float(np.hypot(seen, unseen.get(metric, 0)))
                yield Estimate(segment, metric, *figures, error, labels, paired=True)

    def _segments(self) -> Iterator[tuple[str, Ints]]:
        settled = np.flatnonzero(self.is_final & (self.outcome != UNLABELLED))
        for column in self.baseline.column_names:
            if column.startswith(IN_SEGMENT) and len(settled):
                names, index = texts(take(self.baseline.select([column]), settled), [column])
                groups = np.split(settled[index.argsort()], np.bincount(index).cumsum()[:-1])
                yield from zip((name for (name,) in names), groups, strict=True)


def _figure(metric: str, one: Measured, truth: Truth) -> Figure:
    return Figure.around(metric, one.value, float(np.linalg.norm(truth.weight * one.influence)))


def _one_more_disagreement(
    truth: Truth, scores: Floats, alerts: Mask, costs: Costs
) -> dict[str, float]:
    """What one positive would change. Models that differ, but happen to agree on the few positives
    seen, would otherwise look certain to (Agresti and Min, 2005)."""
    weight = truth.weight[truth.positive]
    share, moves = float(weight @ weight / weight.sum() ** 2), dict[str, float]()
    if (scores[0] != scores[1]).any():
        moves |= {"roc_auc": share / 2, "average_precision": share / 2}
    if (alerts[0] != alerts[1]).any():
        missed = share * costs.false_negative * (weight @ truth.amount[truth.positive])
        moves |= {"recall": share, "cost_per_1000": 1000 * missed / truth.weight.sum()}
    return moves
