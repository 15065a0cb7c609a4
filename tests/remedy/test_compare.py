import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from baserate.remedy.compare import GATE, Side, judge, unpaired_estimates
from benchmarks.remedies import by_scikit_learn, coverage, paired, two_models
from tests.support.outcomes import model_with, outcomes_of, scored_rows

MODEL = model_with(costs={"false_negative": 9})


def outcomes(seed, count=20_000, noise=0.0, **options):
    scores, labels = scored_rows(seed, count)
    scores = expit(logit(scores) + np.random.default_rng((seed, 1)).normal(0, noise, count))
    return outcomes_of(scores, labels, alerted=scores >= 0.1, **options)


def side(model=MODEL, **segments):
    return Side(model, segments)


def compare(baseline, candidate, gate=GATE, margin=0.0):
    return judge(unpaired_estimates(baseline, candidate), gate, margin)


def worse(*sides, **options):
    return [one for one in compare(*sides, **options) if one.gates and one.verdict == "worse"]


def test_figures_agree_with_scikit_learn():
    scores, labels = scored_rows(0, 20_000)
    result = compare(side(all=outcomes(0)), side(all=outcomes(0)))
    alerted = scores >= 0.1
    assert {one.metric: one.candidate.value for one in result} == pytest.approx(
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
    assert {one.segment for one in worse(old, new)} == {"us"}
    assert not worse(new, old)
    assert not worse(old, new, margin=1)
    assert [one.metric for one in worse(old, new, gate=["roc_auc"])] == ["roc_auc"]


def test_equals_pass_however_many_segments_there_are():
    old, new = (
        Side(MODEL, {str(name): outcomes(first + name, 1_500) for name in range(60)})
        for first in (0, 100)
    )
    result = compare(old, new)
    assert len(result) == 60 * 6
    assert not [one for one in result if one.gates and one.verdict == "worse"]


def test_a_small_baseline_that_happens_to_look_good_fails_no_equal():
    candidate = side(all=outcomes(1_000, 30_000))
    failed = [bool(worse(side(all=outcomes(seed, 450)), candidate)) for seed in range(60)]
    assert sum(failed) <= 2


def test_intervals_match_the_spread_between_samples():
    aucs = [roc_auc_score(*scored_rows(seed, 5_000)[::-1]) for seed in range(100)]
    figure = compare(side(all=outcomes(0, 5_000)), side(all=outcomes(1)))[0].baseline
    assert (figure.high - figure.low) / 2 == pytest.approx(1.96 * np.std(aucs), rel=0.25)


def test_a_period_with_more_positives_is_not_held_against_a_version():
    scores, labels = scored_rows(1)
    busier = outcomes_of(scores, labels, alerted=scores >= 0.1, weights=np.where(labels, 1, 0.3))
    assert not worse(side(all=outcomes(0, 100_000)), side(all=busier))


def test_segments_with_too_few_labels_get_no_verdict():
    old = side(all=outcomes(0), tiny=outcomes(1, 8), early=outcomes(2), gone=outcomes(3))
    new = side(all=outcomes(4), tiny=outcomes(5, 8), early=outcomes(6, noise=3, known=0.005))
    result = compare(old, new)
    assert {one.segment for one in result} == {"all"}


def test_paired_figures_are_scikit_learns_with_tied_scores_too():
    labels, scores = two_models(np.random.default_rng(0), 5_000)
    scores[1] = scores[1].round(2).clip(0.001)
    estimates = paired(labels, scores)
    for side, own in zip(("baseline", "candidate"), scores, strict=True):
        figures = {one.metric: getattr(one, side).value for one in estimates}
        assert figures == pytest.approx(by_scikit_learn(labels, own))


@pytest.mark.parametrize("quiet_share", [1.0, 0.1])
def test_paired_intervals_hold_the_true_change_as_often_as_they_say(quiet_share):
    held = coverage(10_000, 150, quiet_share, population=500_000)
    assert held.min() >= 0.9
    assert held.mean() <= 0.98


def test_a_shadow_with_a_ninth_less_average_precision_is_worse_and_never_passes():
    verdicts, losses = [], []
    for seed in range(10):
        labels, scores = two_models(np.random.default_rng(seed), 40_000, noises=(0, 0.5))
        [one] = [
            one
            for one in judge(paired(labels, scores), GATE, 0.05)
            if one.metric == "average_precision"
        ]
        assert not one.within_margin
        verdicts.append(one.verdict)
        losses.append(-one.change.value / one.baseline.value)
    assert np.mean(losses) == pytest.approx(0.11, abs=0.03)
    assert verdicts.count("worse") >= 6


def test_agreeing_on_a_few_positives_does_not_show_that_recall_is_no_worse():
    labels = np.arange(1_000) < 12
    old = np.where(np.arange(1_000) < 40, 0.5, 0.01)
    new = np.where(np.arange(1_000) < 20, 0.5, 0.01)

    def passes(candidate):
        differences = judge(paired(labels, [old, candidate]), ["recall"], 0.05)
        return next(one.within_margin for one in differences if one.gates)

    assert passes(old)
    assert not passes(new)
