from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.metrics import precision_recall_curve, roc_curve

from baserate.config.policy import Policy
from baserate.remedy.curve import curve_rows
from baserate.remedy.thresholds import choose_threshold, current_figures, policy_gap
from tests.support.outcomes import model_with, outcomes_of, scored_rows

COSTS = {"false_positive": 1, "false_negative": 9}
MATRIX = {"allow": {"positive": 20}, "review": {"fee": 1}, "block": {"negative": 4}}
THREE_ROWS = outcomes_of([0.9, 0.8, 0.7], [1, 0, 1])
SCORES, LABELS = scored_rows(0)


def choose(outcomes, settings=None, **policy):
    return choose_threshold(outcomes, model_with(**settings or {}), Policy(**policy))


def calibrated(**options):
    """Each score with exactly its share of positives."""
    scores = np.arange(0.005, 1, 0.01).repeat(2)
    labels = np.tile([1, 0], 100)
    return outcomes_of(scores, labels, weights=np.where(labels, scores, 1 - scores), **options)


def test_a_good_detector_of_one_in_a_thousand_has_a_precision_of_eight_percent():
    weights = [900, 100, 9_990, 989_010]
    outcomes = outcomes_of([0.9, 0.1, 0.9, 0.1], [1, 1, 0, 0], weights=weights)
    figures = choose(outcomes, goal="best_recall", max_fpr=0.01).figures
    assert (figures["recall"], figures["fpr"]) == (0.9, 0.01)
    assert figures["precision"] == pytest.approx(0.083, abs=5e-4)


def test_a_miss_that_costs_nine_false_alerts_puts_the_threshold_at_a_tenth():
    assert choose(calibrated(), {"costs": COSTS}).threshold == pytest.approx(0.1, abs=0.005)


def test_precision_need_not_rise_with_the_threshold():
    rows = curve_rows(THREE_ROWS, model_with())
    assert [(row["threshold"], row["precision"]) for row in rows] == [
        (0.7, 2 / 3),
        (0.8, 1 / 2),
        (0.9, 1),
        (None, None),
    ]
    assert choose(THREE_ROWS, goal="best_recall", min_precision=0.6).threshold == 0.7
    assert choose(THREE_ROWS, goal="best_precision", min_recall=0.5).threshold == 0.9


def test_alerting_on_nothing_is_always_a_candidate():
    choice = choose(outcomes_of([0.2, 0.9], [1, 0]), {"costs": {"false_positive": 5}})
    assert choice.threshold is None
    assert choice.figures["alerts_per_day"] == 0


@pytest.mark.parametrize(
    "policy",
    [
        {"goal": "best_precision", "min_recall": 1, "capacity": 2},
        {"goal": "least_cost", "min_recall": 1, "min_precision": 0.7},
        {"goal": "cost_matrix", "actions": {"allow": {"capacity": 1}, "block": {"capacity": 1}}},
    ],
)
def test_an_impossible_constraint_has_no_feasible_threshold(policy):
    assert choose(THREE_ROWS, **policy) is None


def test_amounts_scale_the_cost_of_a_miss():
    scores, labels = [0.1, 0.5, 0.5, 0.9], [1, 0, 0, 1]
    assert choose(outcomes_of(scores, labels)).threshold == 0.9
    assert choose(outcomes_of(scores, labels, amounts=[3, 1, 1, 1])).threshold == 0.1


def test_blocked_decisions_without_labels_keep_their_volume_and_their_worth():
    blocked = SCORES >= 0.08
    outcomes = outcomes_of(SCORES, np.where(blocked, np.nan, LABELS), alerted=blocked)
    assert choose(outcomes, {"costs": COSTS}).threshold == pytest.approx(0.1, rel=0.15)
    top = choose(outcomes, goal="top_k", capacity=3_000).threshold
    assert 0.96 * 3_000 <= np.count_nonzero(top <= SCORES) <= 3_000


def test_thresholds_are_given_on_the_logged_scale():
    settings = {"score": {"kind": "ranking", "range": [0, 1000]}}
    assert choose(THREE_ROWS, settings, goal="top_k", capacity=2).threshold == 800


def test_chosen_thresholds_do_within_a_percent_of_scikit_learn_on_the_raw_rows():
    outcomes = outcomes_of(SCORES, LABELS, days=10)
    precision, recall, cuts = precision_recall_curve(LABELS, SCORES)
    fpr, tpr, _ = roc_curve(LABELS, SCORES)
    cost = fpr * (~LABELS).sum() + 9 * (1 - tpr) * LABELS.sum()
    f_two = np.nan_to_num(5 * precision * recall / np.maximum(4 * precision + recall, 1e-9))

    def raw(settings=None, **policy):
        """Precision, recall and false positive rate of the raw rows at the chosen threshold."""
        threshold = choose(outcomes, settings, **policy).threshold
        at = np.searchsorted(cuts, threshold)
        return precision[at], recall[at], (SCORES[~LABELS] >= threshold).mean()

    _, found, false = raw({"costs": COSTS})
    spent = false * (~LABELS).sum() + 9 * (1 - found) * LABELS.sum()
    assert spent == pytest.approx(cost.min(), rel=0.01)
    precise, found, _ = raw({"beta": 2}, goal="best_f_beta")
    assert 5 * precise * found / (4 * precise + found) == pytest.approx(f_two.max(), rel=0.01)
    precise, found, _ = raw(goal="best_precision", min_recall=0.7)
    assert found >= 0.7
    assert precise == pytest.approx(precision[recall >= 0.7].max(), abs=0.01)
    _, found, false = raw(goal="best_recall", max_fpr=0.05)
    assert false <= 0.05
    assert found == pytest.approx(tpr[fpr <= 0.05].max(), abs=0.01)
    top = choose(outcomes, {"review_capacity": 300}, goal="top_k").threshold
    assert 0.96 * 3_000 <= np.count_nonzero(top <= SCORES) <= 3_000


def test_a_cost_matrix_cuts_where_expected_costs_cross():
    choice = choose(calibrated(), goal="cost_matrix", actions=MATRIX)
    _, review, block = choice.actions
    assert choice.threshold == review.threshold == pytest.approx(1 / 20, abs=0.006)
    assert block.threshold == pytest.approx(3 / 4, abs=0.006)


@given(
    labels=st.lists(st.booleans(), min_size=1, max_size=9),
    costs=st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=3, max_size=3),
    capacity=st.integers(1, 4),
)
def test_a_cost_matrix_finds_the_cheapest_plan_within_capacity(labels, costs, capacity):
    actions = {
        name: dict(zip(("negative", "positive", "fee"), row, strict=True))
        for name, row in zip(MATRIX, costs, strict=True)
    }
    actions["review"]["capacity"] = capacity
    cheapest = min(
        sum(
            costs[action][label] + costs[action][2]
            for action, label in zip(plan, labels, strict=True)
        )
        for plan in combinations_with_replacement(range(3), len(labels))
        if plan.count(1) <= capacity
    )
    outcomes = outcomes_of(np.arange(len(labels)) / 10, labels)
    choice = choose(outcomes, goal="cost_matrix", actions=actions)
    assert choice.figures["cost_per_day"] == cheapest
    assert choice.actions[1].decisions_per_day <= capacity


def gap_at(threshold, policy, count=None, known=1.0):
    scores, labels = SCORES[:count], LABELS[:count]
    outcomes = outcomes_of(scores, labels, alerted=scores >= threshold, days=10, known=known)
    return policy_gap(outcomes, model_with(costs=COSTS, policy=policy))


POLICIES = [
    {"goal": "least_cost"},
    {"goal": "best_f_beta"},
    {"goal": "best_precision", "min_recall": 0.7},
    {"goal": "best_recall", "max_fpr": 0.05},
    {"goal": "top_k", "capacity": 300},
    {"goal": "cost_matrix", "actions": MATRIX},
]


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy["goal"])
@pytest.mark.parametrize("threshold", [0.005, 0.7])
def test_a_poor_threshold_is_a_gap_that_the_advice_closes(policy, threshold):
    gap = gap_at(threshold, policy)
    assert f"{gap.threshold:.4g}" in gap.summary
    assert gap.evidence[f"{gap.figure}_after"] != gap.current
    assert gap_at(gap.threshold, policy) is None


def test_a_broken_limit_is_named_with_its_figure():
    gap = gap_at(0.3, {"goal": "best_precision", "min_recall": 0.7})
    assert (gap.figure, gap.limit) == ("recall", 0.7)
    assert gap.current == pytest.approx((SCORES[LABELS] >= 0.3).mean())
    assert gap.achievable >= 0.7


def test_a_gap_can_have_no_feasible_threshold():
    gap = gap_at(0.3, {"min_recall": 0.9, "capacity": 300})
    assert gap.choice is None
    assert "no feasible threshold" in gap.summary


def test_no_policy_little_data_and_unseen_labels_are_no_gap():
    assert gap_at(0.7, None) is None
    assert gap_at(0.7, {"goal": "least_cost"}, count=200) is None
    assert gap_at(0.7, {"goal": "least_cost"}, known=0.002) is None


def test_excess_volume_needs_no_labels():
    assert gap_at(0.05, {"goal": "top_k", "capacity": 300}, known=0).figure == "alerts_per_day"


@pytest.mark.parametrize("count", [300, 5_000])
def test_the_best_threshold_is_not_faulted_for_noise(count):
    model = model_with(costs=COSTS, policy={"goal": "least_cost"})
    for seed in range(100):
        scores, labels = scored_rows(seed, count)
        assert policy_gap(outcomes_of(scores, labels, alerted=scores >= 0.1), model) is None


def test_current_figures_are_those_of_the_alerts_raised():
    outcomes = outcomes_of([0.9, 0.8, 0.7], [1, 0, 1], alerted=[False, True, True], amounts=2)
    figures = current_figures(outcomes, model_with(costs=COSTS))
    assert (figures["precision"], figures["recall"], figures["cost_per_day"]) == (0.5, 0.5, 19)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"goal": "best_precision"}, "min_recall"),
        ({"goal": "best_recall"}, "max_fpr"),
        ({"goal": "top_k"}, "review_capacity"),
        ({"actions": MATRIX}, "goal: cost_matrix"),
        ({"goal": "cost_matrix", "actions": {"block": {}, "allow": {}}}, "lowest scores"),
    ],
)
def test_an_incomplete_policy_is_refused(policy, complaint):
    with pytest.raises(ValidationError, match=complaint):
        model_with(policy=policy)
