import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from baserate.remedy.compare import Side, compare
from tests.support.outcomes import model_with, outcomes_of, scored_rows

MODEL = model_with(costs={"false_negative": 9})


def outcomes(seed, count=20_000, noise=0.0, **options):
    scores, labels = scored_rows(seed, count)
    scores = expit(logit(scores) + np.random.default_rng((seed, 1)).normal(0, noise, count))
    return outcomes_of(scores, labels, alerted=scores >= 0.1, **options)


def side(model=MODEL, **segments):
    return Side(model, segments)


def test_figures_agree_with_scikit_learn():
    scores, labels = scored_rows(0, 20_000)
    result = compare(side(all=outcomes(0)), side(all=outcomes(0)))
    alerted = scores >= 0.1
    assert {one.metric: one.candidate.value for one in result.differences} == pytest.approx(
        {
            "roc_auc": roc_auc_score(labels, scores),
            "average_precision": average_precision_score(labels, scores),
            "recall": alerted[labels].mean(),
            "precision": labels[alerted].mean(),
            "cost_per_1000": 1000 * np.mean(9 * (labels & ~alerted) + (alerted & ~labels)),
            "log_loss": log_loss(labels, scores),
        },
        rel=0.005,
    )


def test_only_the_segment_that_got_worse_fails_the_gate():
    old, new = side(eu=outcomes(0), us=outcomes(1)), side(eu=outcomes(2), us=outcomes(3, noise=2))
    assert {one.segment for one in compare(old, new).worse} == {"us"}
    assert not compare(new, old).worse
    assert not compare(old, new, tolerance=1).worse
    assert [one.metric for one in compare(old, new, gate=["roc_auc"]).worse] == ["roc_auc"]


def test_equals_pass_however_many_segments_there_are():
    old, new = (
        Side(MODEL, {str(name): outcomes(first + name, 1_500) for name in range(60)})
        for first in (0, 100)
    )
    result = compare(old, new)
    assert len(result.differences) == 60 * 6
    assert not result.worse


def test_a_small_baseline_that_happens_to_look_good_fails_no_equal():
    candidate = side(all=outcomes(1_000, 30_000))
    failed = [bool(compare(side(all=outcomes(seed, 450)), candidate).worse) for seed in range(60)]
    assert sum(failed) <= 2


def test_intervals_match_the_spread_between_samples():
    aucs = [roc_auc_score(*scored_rows(seed, 5_000)[::-1]) for seed in range(100)]
    figure = compare(side(all=outcomes(0, 5_000)), side(all=outcomes(1))).differences[0].baseline
    assert (figure.high - figure.low) / 2 == pytest.approx(1.96 * np.std(aucs), rel=0.25)


def test_a_period_with_more_positives_is_not_held_against_a_version():
    scores, labels = scored_rows(1)
    busier = outcomes_of(scores, labels, alerted=scores >= 0.1, weights=np.where(labels, 1, 0.3))
    assert not compare(side(all=outcomes(0, 100_000)), side(all=busier)).worse


def test_segments_with_too_few_labels_get_no_verdict():
    old = side(all=outcomes(0), tiny=outcomes(1, 8), early=outcomes(2), gone=outcomes(3))
    new = side(all=outcomes(4), tiny=outcomes(5, 8), early=outcomes(6, noise=3, known=0.005))
    result = compare(old, new)
    assert result.insufficient_data == ["tiny", "early", "gone"]
    assert {one.segment for one in result.differences} == {"all"}


def test_log_loss_is_withheld_for_scores_that_are_not_probabilities():
    ranking = side(model_with(score={"kind": "logit"}), all=outcomes(1))
    metrics = {one.metric for one in compare(side(all=outcomes(0)), ranking).differences}
    assert "roc_auc" in metrics
    assert "log_loss" not in metrics
