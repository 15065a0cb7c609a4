"""Decisions that never get a label still use capacity and bear costs, so thresholds count them."""

from dataclasses import replace

import numpy as np

from baserate.arrays import ratio
from baserate.quality.outcomes import Outcomes
from baserate.remedy.candidates import fit_candidates

# Less than this much of a decision is only the rounding of fractional counts.
_NEGLIGIBLE = 0.01


def with_unknown_filled(outcomes: Outcomes) -> Outcomes:
    """Give them the outcomes that Platt's curve through the labelled decisions expects.

    Left out, blocked payments would make it look as if nothing were worth alerting on.
    """
    unknown, alerted = outcomes.unknown, outcomes.alerted_unknown
    if unknown.sum() < _NEGLIGIBLE:
        return outcomes
    # Platt's has the most freedom of the fits that can reach beyond the labelled scores.
    lines = [one for one in fit_candidates(outcomes) if one.method != "isotonic"]
    chance = lines[-1].predict(outcomes.score) if lines else outcomes.score
    positives = outcomes.positives + chance * unknown
    amount = ratio(outcomes.positive_amount.sum(), outcomes.positives.sum(), 1)
    labelled_share = float(ratio(outcomes.positives.sum(), positives.sum(), 0))
    return replace(
        outcomes,
        positives=positives,
        negatives=outcomes.negatives + (1 - chance) * unknown,
        alerted_positives=outcomes.alerted_positives + chance * alerted,
        alerted_negatives=outcomes.alerted_negatives + (1 - chance) * alerted,
        positive_amount=outcomes.positive_amount + amount * chance * unknown,
        unknown=np.zeros_like(unknown),
        alerted_unknown=np.zeros_like(unknown),
        known_share=outcomes.known_share * labelled_share,
    )
