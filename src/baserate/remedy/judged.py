"""What remedies are fitted on: outcomes as they were known at the judged hour."""

from dataclasses import replace

import numpy as np

from baserate.config.time import DAY, HOUR
from baserate.counts.rows import DECIDED
from baserate.counts.views import View
from baserate.quality.nowcast import fit_steady
from baserate.quality.outcomes import Outcomes, expected_outcomes
from baserate.quality.raw_outcomes import with_raw_outcomes
from baserate.quality.sheet import Sheet
from baserate.shift.outcomes.evidence import OutcomeEvidence


def judged_outcomes(evidence: OutcomeEvidence, segment: str, first: int, end: int) -> Outcomes:
    """Missing labels are filled in from these hours' own, so two periods share no evidence.

    The scores' fine shape comes from the decisions of whole days that are past, so that nothing
    shows a later hour or label.
    """
    view, noise = evidence.step.view, evidence.norm.noise
    code = view.counts.vocabulary.segments.codes[segment]
    latest = View(view.counts, view.model, view.clock, view.mature_before)
    days = first // 24 * DAY, min(end + 23, evidence.now + 1) // 24 * DAY
    ranks, raw = latest.ranks(*days, code), latest.raw(*days, code)
    cells = view.cells(first * HOUR, end * HOUR, code)
    nowcast = fit_steady(view, evidence.reference.delay, cells, noise)
    sheet = Sheet(view, nowcast, cells, np.zeros_like(cells.time), 1)
    outcomes = expected_outcomes(sheet, ranks.where(ranks.outcome == DECIDED), (end - first) / 24)
    outcomes = replace(outcomes, known_share=outcomes.known_share / noise.dispersion)
    return with_raw_outcomes(outcomes, sheet, raw.where(raw.outcome == DECIDED), ranks)
