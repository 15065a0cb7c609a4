"""Which relations are learned, and who is blamed for a loss."""

import numpy as np
import pytest
from scipy.special import expit

from baserate.shift.signals.lessons import Lessons
from baserate.shift.signals.losses import Losses
from baserate.shift.signals.relations import Relations
from baserate.shift.stats.daily import Blocks
from tests.support.sampled import Rows

LEARNED, DAYS = 14, 18


def learn(rows):
    columns = [f"feature:{name}" for name in rows.features]
    return Relations.learn(columns, Lessons.of(rows.sampled(0, LEARNED)))


def blamed(rows, drifting=()):
    """The guilty field and its loss, if there is an alarm."""
    relations, blocks = learn(rows), Blocks()
    blocks.add(0, relations.pairs.sums(rows.sampled(LEARNED, DAYS)))
    names = [one.name for one in relations.pairs.fields]
    losses = Losses(
        relations, blocks.windows(24 * (DAYS - LEARNED)), 1e-3, np.isin(names, drifting)
    )
    test = losses.test(none := np.zeros(len(names), bool))
    guilty = losses.blame(none).argmax()
    guilty, *_ = losses.cut_off(guilty, 0, none) or [guilty]
    return (names[guilty], test.effect[0, guilty]) if test.alarms.any() else None


def paired(relations):
    return {relations.pairs.fields[one].name for one in relations.pairs.ends.ravel()}


def add(rows, **columns):
    rows.columns |= columns
    rows.features |= dict.fromkeys(columns, "numeric")
    return rows


@pytest.mark.parametrize("share", [0.25, 1])
@pytest.mark.parametrize("name", ["a", "shop", "town", "price"])
def test_the_loss_is_the_share_of_rows_that_are_wrong(name, share):
    rows = Rows(DAYS, 2_000).misjoin(name, LEARNED, share=share)
    assert blamed(rows) == (name, pytest.approx(share, abs=0.07))


def test_a_relation_need_not_be_monotone():
    rows = Rows(DAYS, 500)
    add(rows, square=rows.columns["d"] ** 2 + rows.columns["a"]).misjoin("d", LEARNED)
    assert blamed(rows)[0] == "d"


def test_a_feature_that_goes_only_with_the_score_is_watched():
    rows = Rows(DAYS, 500)
    rows.columns["score"] = expit(rows.columns["d"] + rows.columns["a"] - 3)
    assert blamed(rows.misjoin("d", LEARNED))[0] == "d"


def test_a_feature_that_the_model_is_served_wrongly_is_named_and_not_its_partners():
    rows = Rows(DAYS, 1_000).misjoin("a", LEARNED)
    rows.columns["score"] = expit(rows.columns["a"] - 3)
    assert blamed(rows)[0] == "a"


def test_a_whole_table_on_the_wrong_key_shows_though_its_columns_stay_together():
    rows = Rows(DAYS, 1_000)
    own = rows.columns["a"] + 2 * rows.random.normal(size=len(rows.day))
    twins = {name: own + 0.1 * rows.random.normal(size=len(own)) for name in "wxyz"}
    assert blamed(add(rows, **twins).misjoin(list(twins), LEARNED))[0] in twins


def test_a_change_of_prior_is_no_loss():
    rows = Rows(DAYS, 2_000)
    positive = rows.random.random(len(rows.day)) < np.where(rows.day < LEARNED, 0.15, 0.05)
    signs = {name: 1.8 * positive + rows.random.normal(size=len(positive)) for name in "abc"}
    add(rows, **signs).columns["score"] = expit(1.8 * sum(signs.values()) - 6.6)
    assert blamed(rows) is None


def test_a_feature_that_has_moved_far_is_left_to_its_own_detector():
    rows = Rows(DAYS, 500)
    rows.columns["a"][rows.day >= LEARNED] = 0
    assert blamed(rows) is None


def test_a_small_loss_does_not_count_and_in_drift_a_larger_one_does_not():
    assert blamed(Rows(DAYS, 8_000).misjoin("a", LEARNED, share=0.11)) is None
    assert blamed(Rows(DAYS, 2_000).misjoin("a", LEARNED, share=0.35), drifting=["b"]) is None


def test_days_that_differ_are_allowed_for():
    def with_swings(deviation):
        rows = Rows(DAYS, 3_000)
        shares = [*rows.random.normal(0.25, deviation, LEARNED), *[0.45] * (DAYS - LEARNED)]
        for day, share in enumerate(shares):
            rows.misjoin("a", day, day + 1, share)
        return rows

    assert blamed(with_swings(0))[0] == "a" and blamed(with_swings(0.12)) is None


def test_repeat_customers_and_the_weather_make_no_relations():
    rows = Rows(LEARNED, 150)
    weather = rows.random.normal(size=LEARNED)[rows.day.astype(int)]
    add(rows, warmth=weather, damp=-weather).repeated(5)
    assert paired(learn(rows)) == {"a", "b", "c", "shop", "town", "price", "the score"}
