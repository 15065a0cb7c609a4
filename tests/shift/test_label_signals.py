"""The label statistics against a likelihood that is written out by hand."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from baserate.quality.likelihood import residual_and_information
from baserate.quality.ranking import area_under_roc, roc_auc_error


@pytest.mark.parametrize(("negative_in", "positive_in"), [(0, 0.3), (0.2, 0.7), (0.5, 0.5)])
def test_the_residual_is_the_slope_of_the_censored_likelihood(negative_in, positive_in):
    def outcomes(log_odds):
        chance = expit(log_odds)
        labelled = np.array([(1 - chance) * negative_in, chance * positive_in])
        return np.append(labelled, 1 - labelled.sum())

    slopes = (np.log(outcomes(-2 + 1e-6) + 1e-300) - np.log(outcomes(-2) + 1e-300)) / 1e-6
    seen = np.array([200 * bool(negative_in), 50, 750])
    counts = np.array([[seen.sum(), *seen[:2]]])
    residual, information = residual_and_information(
        expit([-2.0]), negative_in, positive_in, counts
    )
    assert residual[0] == pytest.approx(seen @ slopes, rel=0.01)
    assert information[0] == pytest.approx(seen.sum() * outcomes(-2) @ slopes**2, rel=0.01)


def test_the_area_and_its_error_agree_with_scikit_learn_over_repeats():
    random, areas = np.random.default_rng(0), []
    label = np.repeat([1, 0], [60, 1_000])
    for _ in range(200):
        cell = np.rint(2 * (random.normal(size=len(label)) + label) + 10).astype(int).clip(0, 23)
        counts = [np.bincount(cell[label == side], minlength=24) for side in (1, 0)]
        areas.append(float(area_under_roc(*counts)))
    assert areas[-1] == pytest.approx(roc_auc_score(label, cell))
    # Its formula assumes exponential scores, and errs on the wide side for others.
    assert 1 < roc_auc_error(np.mean(areas), 60, 1_000) / np.std(areas) < 1.4
