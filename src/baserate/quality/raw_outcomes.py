"""Outcomes by `raw_score`, on which a calibrator that replaces the serving one is fitted."""

from dataclasses import replace

import numpy as np

from baserate.arrays import Floats, grid_total, ratio, total
from baserate.counts.bins import CELL_OF_RANK, CELLS, RANK_LOWER, RANK_SCORE, rank_bin
from baserate.counts.rows import DECIDED
from baserate.counts.tallies import Sum
from baserate.counts.views import Tally
from baserate.quality.outcomes import Outcomes, cell_totals
from baserate.quality.sheet import Sheet

# Decisions without a raw score, such as those of a fallback, may be this share of all.
_MOST_WITHOUT = 0.05


def with_raw_outcomes(outcomes: Outcomes, sheet: Sheet, raw: Tally, ranks: Tally) -> Outcomes:
    """`raw` covers the same period as `ranks`. Its labels, if it has any, go to their own bins, and
    each served score's other outcomes are spread over the raw scores that gave it."""
    if not sheet.view.model.raw_score:
        return outcomes
    place = raw.outcome, sheet.view.alerting[raw.action] * 1, raw.bin
    counts, scores = (grid_total(place, one, (3, 2, len(RANK_LOWER))) for one in raw.sums.T)
    if counts[DECIDED].sum() <= (1 - _MOST_WITHOUT) * ranks.count[ranks.outcome == DECIDED].sum():
        return outcomes
    # Whole days may stand in for the sheet's hours, but the evidence is that of the hours.
    scale = sheet.total(sheet.decided)[0] / counts[DECIDED].sum()
    decided, negatives, positives = counts * scale
    scores *= scale
    served = ratio(scores[DECIDED], decided, 0)
    cell = CELL_OF_RANK[rank_bin(served.ravel())].reshape(served.shape)

    def in_cell(factor: Floats, column: Sum = Sum.COUNT) -> Floats:
        return np.take_along_axis(cell_totals(sheet, factor, column), cell, axis=1)

    def over_cell(values: Floats) -> Floats:
        return np.array([total(*side, CELLS)[side[0]] for side in zip(cell, values, strict=True)])

    positive = sheet.positive + sheet.coming_positive
    negative = sheet.negative + sheet.coming_negative
    labelled = sheet.positive + sheet.labelled_negative
    placed = bool((raw.outcome != DECIDED).any())
    unplaced, rest = decided - negatives - positives, in_cell(sheet.decided - placed * labelled)
    chance = ratio(in_cell(positive - placed * sheet.positive), rest, 0).clip(0, 1)
    settling = ratio(in_cell(positive + negative - placed * labelled), rest, 0).clip(0, 1)
    # Within a cell, the chances rise as the raw scores do.
    shape = RANK_SCORE * ratio(over_cell(unplaced), over_cell(unplaced * RANK_SCORE), 0)
    expected = unplaced * np.minimum(chance * shape, settling)
    positives, negatives = positives + expected, negatives + unplaced * settling - expected

    # Under `label_propensity`, a label also stands for the decisions that get none.
    weighted = (in_cell(sheet.decided, Sum.EXTRA_WEIGHT) > 0) | sheet.audited
    extra = ratio(in_cell(sheet.positive, Sum.EXTRA_WEIGHT), in_cell(sheet.positive), 0)
    positives *= 1 + weighted * extra
    negatives = np.where(weighted, decided - positives, negatives).clip(0)
    unknown = (decided - positives - negatives).clip(0)
    mean_served = ratio(scores[DECIDED].sum(axis=0), decided.sum(axis=0))
    by_raw = Outcomes.of(
        positives, negatives, unknown, outcomes.days, outcomes.known_share, served=mean_served
    )
    return replace(outcomes, raw=by_raw)
