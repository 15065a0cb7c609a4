"""Outcomes from raw rows, binned here so that the remedies are tested apart from the engine."""

import numpy as np
from scipy.special import expit, logit

from baserate.config import Model
from baserate.quality.outcomes import Outcomes

EDGES = np.union1d(expit(np.arange(-14, 14, 0.025)), np.arange(10) / 10)


def outcomes_of(scores, labels, *, alerted=False, amounts=1.0, weights=1.0, days=1.0, known=1.0):
    scores, labels, alerted, amounts, weights = np.broadcast_arrays(
        np.asarray(scores, float), np.asarray(labels, float), alerted, amounts, weights
    )
    # A label of NaN never comes.
    unknown = np.isnan(labels)
    positive, negative = labels == 1, labels == 0
    occupied, bins = np.unique(np.searchsorted(EDGES, scores, "right") - 1, return_inverse=True)

    def total(each):
        return np.bincount(bins, weights * each).astype(float)

    return Outcomes(
        lower=EDGES[occupied],
        score=total(scores) / total(1),
        positives=total(positive),
        negatives=total(negative),
        alerted_positives=total(positive * alerted),
        alerted_negatives=total(negative * alerted),
        positive_amount=total(positive * amounts),
        unknown=total(unknown),
        alerted_unknown=total(unknown * alerted),
        days=days,
        known_share=known,
    )


def scored_rows(seed, count=100_000, truth=lambda log_odds: log_odds, centre=-4.5):
    """Scores, and labels whose log odds are `truth` of the scores'."""
    random = np.random.default_rng(seed)
    scores = expit(random.normal(centre, 1.8, count))
    return scores, random.random(count) < expit(truth(logit(scores)))


def model_with(**settings):
    return Model.model_validate({"labels": {"horizon": "1d", "missing": "unknown"}} | settings)
