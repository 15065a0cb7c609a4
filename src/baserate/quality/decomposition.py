"""How much of a change in recall, precision or cost comes from the prior, the mix and the model.

The baseline is moved to the period in three steps, so the parts add up to the whole.
"""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Self

import numpy as np

from baserate.arrays import Floats, expit, logit, ratio
from baserate.config.model import Costs
from baserate.counts.bins import CELLS
from baserate.counts.tallies import Sum
from baserate.quality.curves import matching_offset
from baserate.quality.estimates import ALERTED, ALLOWED, Estimates
from baserate.quality.sheet import Sheet

_DIGITS = 10


@dataclass(frozen=True)
class Profile:
    """A period once its labels are in, by side and score cell."""

    decisions: Floats
    positives: Floats
    miss_amount: float

    @classmethod
    def of(
        cls, cells: Floats, log_odds: Floats, counted: Floats, positives: Floats, miss_amount: float
    ) -> Self:
        """Each side's totals, spread over the cells as its decisions and this curve have it."""
        decisions = cells * ratio(counted, cells.sum(axis=1), 0)[:, None]
        # Nothing can be said of a side that is never labelled.
        decisions[cells.any(axis=1) & ~((counted > 0) & (positives >= 0))] = np.nan
        offsets = [
            matching_offset(log_odds, own, found)
            for own, found in zip(decisions, positives, strict=True)
        ]
        return cls(decisions, decisions * expit(log_odds + np.array(offsets)[:, None]), miss_amount)

    @classmethod
    def of_sheet(cls, sheet: Sheet) -> Self:
        """It has one group, and a nowcast of one block."""
        estimates, positive = Estimates(sheet), sheet.positive + sheet.coming_positive
        cells = sheet.by(sheet.alerted * CELLS + sheet.cells.bin, 2 * CELLS, sheet.decided)
        amount, misses = (
            sheet.by_side(positive, one)[ALLOWED, 0] for one in (Sum.AMOUNT, Sum.COUNT)
        )
        return cls.of(
            cells.reshape(2, CELLS),
            sheet.nowcast.log_odds[0],
            estimates.counted[:, 0],
            estimates.positives[:, 0],
            float(ratio(amount, misses, 1)),
        )

    def figures(self, costs: Costs) -> dict[str, float]:
        decisions, positives = self.decisions.sum(axis=1), self.positives.sum(axis=1)
        cost = costs.false_negative * positives[ALLOWED] * self.miss_amount
        cost += costs.false_positive * (decisions - positives)[ALERTED]
        return {
            "recall": float(ratio(positives[ALERTED], positives.sum())),
            "precision": float(ratio(positives[ALERTED], decisions[ALERTED])),
            "cost": float(ratio(1000 * cost, decisions.sum())),
        }


@dataclass(frozen=True)
class Parts:
    before: float
    after: float
    prior: float
    mix: float
    model: float


def decompose(before: Profile, after: Profile, log_odds: Floats, costs: Costs) -> dict[str, Parts]:
    """`log_odds` is the baseline's curve, for the cells that it did not have."""
    chance = np.where(
        before.decisions > 0, ratio(before.positives, before.decisions, 0), expit(log_odds)
    )
    offset = _change_of_prior(before, after, chance)
    more = before.positives * np.exp(offset)
    with_prior = Profile(before.decisions - before.positives + more, more, before.miss_amount)
    with_mix = replace(
        with_prior,
        decisions=after.decisions,
        positives=after.decisions * expit(logit(chance) + offset),
    )
    steps = [one.figures(costs) for one in (before, with_prior, with_mix, after)]
    # Or a step that changes nothing would show a rounding error.
    paths = {name: [round(step[name], _DIGITS) for step in steps] for name in steps[0]}
    return {
        name: Parts(path[0], path[-1], *np.diff(path).tolist())
        for name, path in paths.items()
        if all(map(isfinite, path))
    }


def _change_of_prior(before: Profile, after: Profile, chance: Floats) -> float:
    """In log odds: as much as both the scores and the labels show, since a prior moves both."""
    negatives = before.decisions - before.positives
    of_positives, of_negatives, was, now = (
        ratio((counts * chance).sum(), counts.sum())
        for counts in (before.positives, negatives, before.decisions, after.decisions)
    )
    by_scores = logit(ratio(now - of_negatives, of_positives - of_negatives)) - logit(was)
    by_labels = matching_offset(
        logit(chance).ravel(), after.decisions.ravel(), after.positives.sum()
    )
    return float(np.median([0, np.nan_to_num(by_scores), by_labels]))
