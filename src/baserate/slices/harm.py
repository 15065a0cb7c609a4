"""What a slice's outcomes have come to, against what was expected of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Mask, ratio
from baserate.config.model import Costs
from baserate.counts.features import numbers
from baserate.slices.contrast import Contrast


@dataclass(frozen=True)
class Harm:
    """On the labels that have come. A share is None where the whole has lost nothing."""

    traffic_share: float
    positives: float
    expected_positives: float
    lost_recall_share: float | None
    added_cost_share: float | None

    @classmethod
    def of(cls, rows: Contrast, inside: Mask, costs: Costs) -> Self:
        positives, alerted = rows.weight * rows.is_case, rows.table["alert"].to_numpy() == 1
        excess = positives - rows.expected
        # Among alerts, each positive that fails to come is a false one.
        cost = excess * np.where(alerted, -costs.false_positive, cost_of_miss(rows.table, costs))
        return cls(
            float(ratio(rows.weight @ inside, rows.weight.sum(), 0)),
            float(positives @ inside),
            float(rows.expected @ inside),
            _share(_lost_catches(excess, rows.expected, alerted), inside),
            _share(cost, inside),
        )

    @property
    def excess(self) -> float:
        return self.positives - self.expected_positives

    @property
    def blame(self) -> float:
        return (self.lost_recall_share or 0) + (self.added_cost_share or 0)


def cost_of_miss(table: pa.Table, costs: Costs) -> Floats:
    amounts = numbers(table, "amount").astype(np.float64)
    return np.asarray(costs.false_negative * np.nan_to_num(amounts, nan=1))


def _lost_catches(excess: Floats, expected: Floats, alerted: Mask) -> Floats:
    """Each row's part in the fall of recall; they add up to it, times the number of positives."""
    return np.asarray(excess * (ratio(expected @ alerted, expected.sum(), 0) - alerted))


def _share(parts: Floats, inside: Mask) -> float | None:
    whole = parts.sum()
    return float(np.clip(parts @ inside / whole, 0, 1)) if whole > 0 else None
