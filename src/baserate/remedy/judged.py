"""What remedies are fitted on: outcomes as they were known at the judged hour."""

import numpy as np

from baserate.arrays import grid_total
from baserate.config.time import DAY
from baserate.counts.bins import RANK_LOWER
from baserate.counts.rows import DECIDED
from baserate.counts.views import JudgedView, Tally, View
from baserate.quality.delay import Delay
from baserate.quality.nowcast import fit_steady
from baserate.quality.outcomes import Outcomes, expected_outcomes
from baserate.quality.sheet import Sheet


def judged_outcomes(view: JudgedView, delay: Delay, segment: int, start: int, end: int) -> Outcomes:
    """Missing labels are filled in from this period's own, so two periods share no evidence."""
    cells = view.cells(start, end, segment)
    sheet = Sheet(view, fit_steady(view, delay, cells), cells, np.zeros_like(cells.time), 1)
    return expected_outcomes(sheet, _decided_ranks(view, segment, start), (end - start) / DAY)


def current_threshold(view: JudgedView, segment: int, start: int) -> float | None:
    """The logged score that best separates the decisions that alerted from the rest."""
    if isinstance(view.model.threshold, float):
        return view.model.threshold
    ranks = _decided_ranks(view, segment, start)
    quiet, alerted = grid_total(
        (view.alerting[ranks.action] * 1, ranks.bin), ranks.count, (2, len(RANK_LOWER))
    )
    if not alerted.any():
        return None
    misplaced = np.cumsum(alerted - quiet) - (alerted - quiet)
    return float(
        view.model.score.from_unit(RANK_LOWER[np.where(alerted > 0, misplaced, np.inf).argmin()])
    )


def _decided_ranks(view: JudgedView, segment: int, start: int) -> Tally:
    """The scores' fine shape, from whole days that are past, so that it shows no later hour."""
    latest = View(view.counts, view.model, view.clock, view.mature_before)
    ranks = latest.ranks(start // DAY * DAY, (view.clock + 1) // DAY * DAY, segment)
    return ranks.where(ranks.outcome == DECIDED)
