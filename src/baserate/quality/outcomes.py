"""Decisions by score, with the outcomes that they are expected to end up with."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Outcomes:
    """One entry per occupied score bin, in rising order of score, on the engine's 0-1 scale.

    Counts are fractional: a decision whose label is still awaited adds its chance of being
    positive to `positives` and the rest to `negatives`.
    """

    lower: NDArray[np.float64]  # The bin's lower edge: a threshold there alerts on the whole bin.
    score: NDArray[np.float64]  # The bin's typical score.
    positives: NDArray[np.float64]
    negatives: NDArray[np.float64]
    alerted_positives: NDArray[np.float64]  # Of `positives`, those that did alert.
    alerted_negatives: NDArray[np.float64]
    positive_amount: NDArray[np.float64]  # Summed `amount` of the positives; 1 each without it.
    days: float  # The length of the period.
    known_share: float  # The share of the positives that are seen, not expected: scales evidence.
