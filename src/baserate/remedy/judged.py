"""What remedies are fitted on: outcomes as they were known at the judged hour."""

import numpy as np

from baserate.arrays import ratio, total
from baserate.config.time import DAY
from baserate.counts.bins import CELLS
from baserate.counts.rows import DECIDED
from baserate.counts.tallies import Sum
from baserate.counts.views import JudgedView, View
from baserate.quality.delay import Delay
from baserate.quality.nowcast import fit_steady
from baserate.quality.outcomes import Outcomes, expected_outcomes
from baserate.quality.sheet import Sheet


def judged_outcomes(view: JudgedView, delay: Delay, segment: int, start: int, end: int) -> Outcomes:
    """Missing labels are filled in from this period's own, so two periods share no evidence.

    The scores' fine shape and the mean amounts come from the decisions of whole days that are
    past, so that nothing shows a later hour or label.
    """
    latest = View(view.counts, view.model, view.clock, view.mature_before)
    days = start // DAY * DAY, (view.clock + 1) // DAY * DAY
    ranks, decided = (
        tally.where(tally.outcome == DECIDED)
        for tally in (latest.ranks(*days, segment), latest.cells(*days, segment))
    )
    amounts, counts = (
        total(decided.bin, decided.sums[:, one], CELLS) for one in (Sum.AMOUNT, Sum.COUNT)
    )
    cells = view.cells(start, end, segment)
    cells.sums[:, Sum.AMOUNT] *= ratio(amounts, counts, 1)[cells.bin]
    sheet = Sheet(view, fit_steady(view, delay, cells), cells, np.zeros_like(cells.time), 1)
    return expected_outcomes(sheet, ranks, (end - start) / DAY)
