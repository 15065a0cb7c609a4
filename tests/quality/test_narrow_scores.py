"""A weak or heavily regularised model puts most of its scores in a few bins."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from baserate import Monitor
from baserate.counts.bins import position_sums, rank_bin
from baserate.quality.ranking import by_falling_score, ranking_metrics

DAYS, PER_DAY = 6, 3_000
SETTINGS = {"models": {"weak": {"labels": {"horizon": "1h", "missing": "negative"}}}}


@pytest.mark.parametrize(
    ("centre", "spread", "signal", "digits", "auc_error", "precision_error"),
    [
        (-4, 0.1, 0.3, 17, 0.001, 0.001),
        (-4, 0.03, 0.3, 17, 0.002, 0.005),
        (-20, 0.2, 1, 17, 0.002, 0.01),  # In the tails, where bins are wider.
        (0.01, 0.001, 1.5, 17, 0.005, 0.05),  # All in one bin, where ties would give 0.5.
        (-1, 0.3, 0.5, 1, 1e-9, 1e-9),  # Scores that do tie.
    ],
)
def test_each_day_ranks_as_in_scikit_learn(
    centre, spread, signal, digits, auc_error, precision_error
):
    random, day = np.random.default_rng(0), np.arange(DAYS * PER_DAY) // PER_DAY
    evidence = random.normal(size=len(day))
    truth = random.random(len(day)) < expit(signal * evidence - 3.5)
    scores = expit(centre + spread * evidence).round(digits)
    rows = pd.DataFrame({"ts": 1_767_225_600 + day * 86_400, "score": scores, "action": "allow"})
    rows = rows.rename_axis("id").reset_index()
    labels = rows.loc[truth, ["id", "ts"]].assign(label=1)
    with Monitor(SETTINGS) as monitor:
        matured = monitor.add(rows, labels).daily()[:-1]
    for name, oracle, allowed in (
        ("roc_auc", roc_auc_score, auc_error),
        ("average_precision", average_precision_score, precision_error),
    ):
        exact = [oracle(truth[day == one], scores[day == one]) for one in range(DAYS - 1)]
        assert np.abs(matured[name].to_numpy() - exact).mean() < allowed


@pytest.mark.parametrize(("stored_without", "roc_auc"), [(0, 1), (1, 0.5)])
def test_a_bin_with_decisions_from_before_positions_were_stored_is_tied(stored_without, roc_auc):
    scores, only = np.array([0.501, 0.502]), np.zeros(1, np.int64)
    sums = position_sums(scores, rank_bin(scores)).reshape(1, -1)
    counts = np.array([[2.0 + stored_without, 1 + stored_without, 1]])
    curves, positions = (by_falling_score(only, only, one, 1) for one in (counts, sums))
    assert ranking_metrics(curves, 0.01, positions)["roc_auc"] == pytest.approx([roc_auc])
