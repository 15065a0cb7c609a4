"""What arrived and still missing labels say about the chance of being positive.

`negative_in` and `positive_in` are the chances that such a label would have come by now. The
functions take arrays from Python, and numbers inside compiled loops.
"""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

from baserate.arrays import Floats

Chance = TypeVar("Chance", float, Floats)

# Where the calibration curve may bend: these quantiles of the expected positives' scores.
_KNOT_QUANTILES = (0.15, 0.5, 0.85)
# Any label may go missing. Without this, one that is overdue would be infinitely surprising.
_LOST_LABELS = 1e-3


@register_jitable  # type: ignore[untyped-decorator]
def surprise_and_information(
    chance: Chance, negative_in: Chance, positive_in: Chance
) -> tuple[Chance, Chance]:
    """For one decision: how far having no label yet moves its chance of being positive, and the
    expected curvature of its likelihood in the log odds."""
    positive, negative = chance * positive_in, (1 - chance) * negative_in
    unlabelled = 1 - positive - negative
    surprise = (chance * negative - (1 - chance) * positive) / (unlabelled + _LOST_LABELS)
    labelled = positive * (1 - chance) ** 2 + negative * chance**2
    return surprise, labelled + unlabelled * surprise**2


def residual_and_information(
    chance: Floats, negative_in: Floats, positive_in: Floats, outcomes: Floats
) -> tuple[Floats, Floats]:
    """The likelihood's slope and expected curvature in the log odds.

    `outcomes` has a column each for decisions, negative labels and positive labels.
    """
    decided, negatives, positives = outcomes.T
    surprise, information = surprise_and_information(chance, negative_in, positive_in)
    residual = positives * (1 - chance) - negatives * chance
    return residual + (decided - negatives - positives) * surprise, decided * information


def curve_basis(log_odds: Floats, expected_positives: Floats) -> Floats:
    """For each score cell: an offset, a slope, and a hinge at each knot."""
    share = np.cumsum(expected_positives) / max(expected_positives.sum(), 1e-300)
    low, middle, high = log_odds[np.searchsorted(share, _KNOT_QUANTILES).clip(0, len(share) - 1)]
    hinges = [low - log_odds, log_odds - middle, log_odds - high]
    return np.column_stack([np.ones(len(log_odds)), log_odds - middle, *np.maximum(hinges, 0)])
