import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from baserate.calibrator import Calibrator
from baserate.config.score import Score
from baserate.remedy.calibration import choose_calibrator, fit_candidates, judge
from tests.support.outcomes import outcomes_of, scored_rows

TRUTHS = {
    "prior": lambda odds: odds + 1,
    "temperature": lambda odds: odds / 1.5,
    "platt": lambda odds: 0.5 * odds - 2,
    "isotonic": lambda odds: np.where(odds < -3, -5, 0),
}


def windows(truth, count=100_000, seed=0, **options):
    return [outcomes_of(*scored_rows((seed, half), count, truth), **options) for half in (0, 1)]


def fitted(method, scores, labels):
    return next(one for one in fit_candidates(outcomes_of(scores, labels)) if one.method == method)


def serving(recalibration):
    return Calibrator.from_trigger(json.dumps(vars(recalibration), allow_nan=False))


def test_a_model_trained_at_half_positives_is_corrected_to_a_prior_of_one_percent():
    assert Score(training_prior=0.5, true_prior=0.01).to_unit(0.8) == pytest.approx(
        0.0388, abs=5e-5
    )
    # Scores of 0.8 and 0.2, as balanced training gives them, met with 99 negatives per positive.
    outcomes = outcomes_of([0.8, 0.8, 0.2, 0.2], [1, 0, 1, 0], weights=[800, 19_800, 200, 79_200])
    chosen = choose_calibrator(outcomes, outcomes, Score())
    assert chosen.method == "prior"
    assert serving(chosen)(0.8) == pytest.approx(0.0388, abs=1e-4)


@pytest.mark.parametrize("method", TRUTHS)
def test_the_simplest_calibrator_that_mends_the_fault_is_chosen(method):
    chosen = choose_calibrator(*windows(TRUTHS[method]), Score())
    assert chosen.method == method
    assert chosen.calibration_error_after < chosen.calibration_error_before / 3
    scores, labels = scored_rows((0, 1), truth=TRUTHS[method])
    assert chosen.log_loss_before == pytest.approx(log_loss(labels, scores), rel=1e-3)
    assert chosen.log_loss_after == pytest.approx(
        log_loss(labels, serving(chosen)(scores)), rel=3e-3
    )


@pytest.mark.parametrize("count", [100, 2_000])
def test_calibrated_scores_are_left_alone(count):
    chosen = [choose_calibrator(*windows(lambda x: x, count, seed), Score()) for seed in range(60)]
    assert sum(one is not None for one in chosen) <= 1


def test_a_change_that_has_passed_gets_no_calibrator():
    earlier, _ = windows(TRUTHS["prior"])
    _, later = windows(lambda odds: odds)
    assert choose_calibrator(earlier, later, Score()) is None


def test_labels_that_are_only_expected_are_no_evidence():
    assert choose_calibrator(*windows(TRUTHS["prior"], 5_000), Score())
    assert not choose_calibrator(*windows(TRUTHS["prior"], 5_000, known=0.02), Score())


def test_a_small_window_without_positives_is_not_decisive():
    earlier, _ = windows(lambda odds: odds - 1.5)
    assert choose_calibrator(earlier, outcomes_of([0.01] * 200, 0), Score()) is None


@pytest.mark.parametrize("rows", [([], []), ([0.2, 0.9], [0, 0]), ([0.2, 0.9], [1, 1])])
def test_one_class_or_none_fits_nothing(rows):
    assert choose_calibrator(outcomes_of(*rows), outcomes_of(*rows), Score()) is None


def test_scores_that_separate_the_classes_give_a_finite_calibrator():
    outcomes = outcomes_of([0, 0.4, 0.6, 1], [0, 0, 1, 1], weights=500)
    calibrated = serving(choose_calibrator(outcomes, outcomes, Score()))([0.4, 0.6])
    assert calibrated == pytest.approx([0, 1], abs=0.01)


def test_no_candidate_reverses_the_ranking():
    for candidate in fit_candidates(windows(lambda odds: -odds - 9)[0]):
        assert np.all(np.diff(candidate.probabilities) >= 0)


def test_platt_is_within_a_percent_of_scikit_learn_on_the_raw_rows():
    scores, labels = scored_rows(0, truth=TRUTHS["platt"])
    oracle = LogisticRegression(C=np.inf, tol=1e-9).fit(logit(scores)[:, None], labels)
    expected = oracle.predict_proba(logit(scores)[:, None])[:, 1]
    assert fitted("platt", scores, labels).predict(scores) == pytest.approx(expected, rel=0.01)


def test_isotonic_is_within_two_thousandths_of_scikit_learn_on_average():
    scores, labels = scored_rows(0, truth=TRUTHS["prior"])
    expected = IsotonicRegression().fit_transform(scores, labels)
    assert np.abs(fitted("isotonic", scores, labels).predict(scores) - expected).mean() < 0.002


def test_interpolation_stays_accurate_for_one_in_a_million():
    chosen = choose_calibrator(*windows(TRUTHS["platt"]), Score())
    scores = np.geomspace(1e-6, 0.999, 1_000)
    exact = expit(chosen.calibrator["slope"] * logit(scores) + chosen.calibrator["intercept"])
    assert serving(chosen)(scores) == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize("method", TRUTHS)
def test_a_carried_threshold_alerts_on_the_same_decisions(method):
    chosen = choose_calibrator(*windows(TRUTHS[method]), Score())
    scores, _ = scored_rows(5)
    alerts = serving(chosen)(scores) >= chosen.carry_threshold(0.2)
    assert np.array_equal(alerts, scores >= 0.2)


@pytest.mark.parametrize(
    ("score", "to_logged"),
    [
        (Score(kind="logit"), lambda chance: 2 * logit(chance) + 5),
        (Score(kind="ranking", range=(0, 999)), lambda chance: np.round(999 * chance**0.3)),
        (Score(training_prior=0.5, true_prior=0.01), lambda chance: expit(logit(chance) + 3)),
    ],
)
def test_the_calibrator_maps_the_score_as_it_is_logged(score, to_logged):
    rows = [scored_rows(seed) for seed in range(3)]
    earlier, later = (outcomes_of(score.to_unit(to_logged(p)), labels) for p, labels in rows[:2])
    chosen = choose_calibrator(earlier, later, score)
    chances, labels = rows[2]
    assert (chosen.log_loss_before is not None) == score.is_probability
    assert log_loss(labels, serving(chosen)(to_logged(chances))) < 1.01 * log_loss(labels, chances)


def test_calibration_error_sees_errors_that_cancel_below_a_tenth():
    outcomes = outcomes_of([0.01, 0.01, 0.03, 0.03], [1, 0, 1, 0], weights=[20, 980, 20, 980])
    assert judge(outcomes, outcomes.score).calibration_error == pytest.approx(0.01)
