"""Decisions by score, with the outcomes that they are expected to end up with."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from baserate.arrays import Floats, grid_total, ratio, total
from baserate.counts.bins import CELL_OF_RANK, CELLS, RANK_LOWER, RANK_OF_CODE, RANK_SCORE
from baserate.counts.tallies import Sum
from baserate.counts.views import Tally
from baserate.quality.estimates import ALERTED
from baserate.quality.sheet import Sheet


@dataclass(frozen=True)
class Outcomes:
    """One entry per occupied score bin, in rising order of score, on the engine's 0-1 scale.

    Counts are fractional: a decision whose label is still awaited adds its chance of being
    positive to `positives` and the rest to `negatives`.
    """

    lower: Floats  # The bin's lower edge: a threshold there alerts on the whole bin.
    score: Floats  # The bin's typical score.
    positives: Floats
    negatives: Floats
    alerted_positives: Floats  # Of `positives`, those that did alert.
    alerted_negatives: Floats
    positive_amount: Floats  # Summed `amount` of the positives; 1 each without it.
    unknown: Floats  # Decisions that will never get a label, which are in neither count.
    alerted_unknown: Floats
    days: float  # How many days' traffic they are: the period's length, times `monitored_share`.
    known_share: float  # The share of the positives that are seen, not expected: scales evidence.
    raw: "Outcomes | None" = None  # The same decisions by `raw_score`, without their amounts.
    served: Floats | None = None  # In `raw`: each bin's mean `score`.

    @classmethod
    def of(
        cls,
        positives: Floats,
        negatives: Floats,
        unknown: Floats,
        days: float,
        known_share: float,
        mean_amount: Floats | float = 1,
        served: Floats | None = None,
    ) -> Self:
        """From counts by side and score bin. `served` is by bin alone."""
        occupied = (positives + negatives + unknown).sum(axis=0) > 0
        amount, positives, negatives, unknown = (
            one[:, occupied] for one in (positives * mean_amount, positives, negatives, unknown)
        )
        return cls(
            lower=RANK_LOWER[occupied],
            score=RANK_SCORE[occupied],
            positives=positives.sum(axis=0),
            negatives=negatives.sum(axis=0),
            alerted_positives=positives[ALERTED],
            alerted_negatives=negatives[ALERTED],
            positive_amount=amount.sum(axis=0),
            unknown=unknown.sum(axis=0),
            alerted_unknown=unknown[ALERTED],
            days=days,
            known_share=known_share,
            served=None if served is None else served[occupied],
        )


def cell_totals(sheet: Sheet, factor: Floats, column: Sum = Sum.COUNT) -> Floats:
    """By side and score cell."""
    place = sheet.alerted.astype(np.int64), sheet.cells.bin
    return grid_total(place, factor * sheet.cells.sums[:, column], (2, CELLS))


def expected_outcomes(sheet: Sheet, ranks: Tally, days: float) -> Outcomes:
    """Spread the sheet's score cells over the fine bins in `ranks`, which cover the same decisions.

    Labels go to their own bins where `ranks` has them. Whatever is only expected is spread in
    proportion to the decisions and, for positives, their scores.
    """
    by_cell, alerting = partial(cell_totals, sheet), sheet.view.alerting

    def in_cell(by_bin: Floats) -> Floats:
        return np.array([total(CELL_OF_RANK, side, CELLS) for side in by_bin])

    def spread(totals: Floats, placed: Floats, weights: Floats) -> Floats:
        """What each cell has beyond the `placed`, shared among its bins."""
        rest = np.maximum(totals - in_cell(placed), 0)
        return weights * ratio(rest, in_cell(weights), 0)[:, CELL_OF_RANK]

    place = ranks.outcome, alerting[ranks.action].astype(np.int64), RANK_OF_CODE[ranks.bin]
    decided, negatives, positives = grid_total(place, ranks.count, (3, 2, len(RANK_LOWER)))
    unlabelled = np.maximum(decided - negatives - positives, 0)
    positive = sheet.positive + sheet.coming_positive
    negative = sheet.negative + sheet.coming_negative
    expected = spread(by_cell(positive), positives, unlabelled * RANK_SCORE)
    negatives += spread(by_cell(negative), negatives, np.maximum(unlabelled - expected, 0))
    positives += expected

    # Under `label_propensity`, a label also stands for the decisions that get none.
    weighted = by_cell(sheet.decided, Sum.EXTRA_WEIGHT) > 0
    weighted |= sheet.audited
    weight = 1 + weighted * ratio(
        by_cell(sheet.positive, Sum.EXTRA_WEIGHT), by_cell(sheet.positive), 0
    )
    positives *= weight[:, CELL_OF_RANK]
    negatives = np.where(weighted[:, CELL_OF_RANK], np.maximum(decided - positives, 0), negatives)

    amount = ratio(by_cell(positive, Sum.AMOUNT), by_cell(positive), 1)[:, CELL_OF_RANK]
    unknown = spread(by_cell(sheet.decided), positives + negatives, unlabelled)
    known_share = float(ratio(by_cell(sheet.positive).sum(), positives.sum(), 0).clip(0, 1))
    days *= sheet.view.model.monitored_share
    return Outcomes.of(positives, negatives, unknown, days, known_share, amount)
