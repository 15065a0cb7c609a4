"""Which unlabelled decisions to have labelled, so that few labels count their positives well."""

import numpy as np
from scipy.special import ndtri

from baserate.arrays import Floats, Ints, expit, ratio, total

# This share of an audit is spread evenly, so that positives which the model is sure do not exist
# have a bounded weight (Hesterberg's defensive mixture).
_EVEN_SHARE = 0.1
# The mean and deviation of the log odds under a model with a ROC-AUC of 0.9 on 1% of positives.
_TYPICAL_LOG_ODDS = -6.3, 2.0


def as_typical_probabilities(scores: Floats, weights: Floats) -> Floats:
    """For scores that only rank."""
    distinct, rank = np.unique(scores, return_inverse=True)
    shares = total(rank, weights, len(distinct)) / weights.sum()
    mean, deviation = _TYPICAL_LOG_ODDS
    return expit(mean + deviation * ndtri(shares.cumsum() - shares / 2))[rank]


def chances(scores: Floats, weights: Floats, count: int) -> Floats:
    """Each row's chance of being among `count`, where it stands for `weights` decisions.

    A Horvitz-Thompson total varies least when a decision's chance is in proportion to the
    standard deviation of its label (Neyman). Wrong scores cost precision, and bring no bias.
    """
    # No score is taken for a certain positive, as the model would have been right to alert.
    likely = np.minimum(scores, 0.5)
    spread = weights * np.sqrt(likely * (1 - likely))
    even = weights / weights.sum()
    shares = _EVEN_SHARE * even + (1 - _EVEN_SHARE) * ratio(spread, spread.sum(), 0)
    is_certain = np.full(len(shares), count >= len(shares))
    while not is_certain.all():
        scaled = shares * (count - is_certain.sum()) / shares[~is_certain].sum()
        if not (scaled[~is_certain] > 1).any():
            return np.where(is_certain, 1.0, scaled)
        is_certain |= scaled > 1
    return np.ones(len(shares))


def systematic_sample(chances: Floats, offset: float) -> Ints:
    """Rows with these chances, evenly spaced along their order (Madow). `offset` is random, 0 to 1.

    >>> systematic_sample(np.array([0.25, 0.25, 0.5, 1.0]), 0.6).tolist()
    [1, 3]
    """
    reached = np.floor(np.cumsum(chances) + offset)
    return np.flatnonzero(np.diff(reached, prepend=0) > 0)
