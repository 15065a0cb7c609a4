"""The figures against scikit-learn, and the cases that monitors tend to get wrong."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, ks_2samp
from sklearn import metrics

from baserate import Monitor

START = pd.Timestamp("2026-03-02", tz="UTC")
HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


def monitor(missing="unknown", horizon="14d", **model):
    return Monitor({"models": {"m": {"labels": {"horizon": horizon, "missing": missing}} | model}})


def decisions(scores, ts=START, **columns):
    table = pd.DataFrame({"id": range(len(scores)), "ts": ts, "score": scores} | columns)
    return (
        table
        if "action" in table
        else table.assign(action=np.where(table["score"] >= 0.5, "review", "allow"))
    )


def labels(values, ts=START + HOUR, ids=None):
    return pd.DataFrame(
        {"id": range(len(values)) if ids is None else ids, "ts": ts, "label": values}
    )


def whole(table):
    return table[table["segment"] == "all"].iloc[0]


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([-5.0, -2.0, 0.0]), st.sampled_from([None, 2]))
def test_every_segment_agrees_with_scikit_learn(seed, centre, decimals):
    random = np.random.default_rng(seed)
    score = expit(random.normal(centre, 2, 6_000))
    score = score if decimals is None else score.round(decimals).clip(0.01, 0.99)
    rows = decisions(score, region=random.choice(["eu", "us"], len(score)))
    rows["label"] = (random.random(len(rows)) < score**0.8).astype(int)
    known = rows.sample(frac=0.8, random_state=seed)
    watched = monitor(segments=["region"], beta=2, fixed_fpr=0.05)
    table = watched.add(rows.drop(columns="label"), known[["id", "ts", "label"]]).daily()

    assert table["segment"].tolist() == ["all", "region=eu", "region=us"]
    for row in table.itertuples():
        own = known if row.segment == "all" else known[known["region"] == row.segment[-2:]]
        label, score, alerted = own["label"], own["score"], own["action"] == "review"
        tenth = np.searchsorted(np.arange(1, 10) / 10, score, side="right")
        assert [row.tn, row.fp, row.fn, row.tp] == metrics.confusion_matrix(
            label, alerted
        ).ravel().tolist()
        exact = {
            "precision": metrics.precision_score(label, alerted),
            "recall": metrics.recall_score(label, alerted),
            "specificity": metrics.recall_score(label, alerted, pos_label=0),
            "balanced_accuracy": metrics.balanced_accuracy_score(label, alerted),
            "f_beta": metrics.fbeta_score(label, alerted, beta=2),
            "mcc": metrics.matthews_corrcoef(label, alerted),
            "brier": metrics.brier_score_loss(label, score),
            "log_loss": metrics.log_loss(label, score),
            "ece": np.abs(np.bincount(tenth, score - label)).sum() / len(own),
            "recall_ci_low": binomtest(row.tp, row.tp + row.fn).proportion_ci(method="wilson").low,
        }
        assert {name: getattr(row, name) for name in exact} == pytest.approx(exact, abs=1e-6)
        fpr, recall, _ = metrics.roc_curve(label, score, drop_intermediate=False)
        assert row.roc_auc == pytest.approx(metrics.roc_auc_score(label, score), abs=0.002)
        assert row.average_precision == pytest.approx(
            metrics.average_precision_score(label, score), abs=0.005
        )
        assert row.ks == pytest.approx(
            ks_2samp(score[label == 1], score[label == 0]).statistic, abs=0.01
        )
        assert row.recall_at_fpr == pytest.approx(recall[fpr <= 0.05].max(), abs=0.025)


def test_precision_and_recall_at_capacity_take_the_highest_scores_of_the_day():
    row = whole(
        monitor(review_capacity=2)
        .add(decisions([0.9, 0.3, 0.2, 0.1]), labels([0, 1, 1, 1]))
        .daily()
    )
    assert (row["precision_at_capacity"], row["recall_at_capacity"]) == pytest.approx(
        (1 / 2, 1 / 3)
    )


def test_rare_event_bins_see_an_error_that_equal_width_bins_cancel_out():
    score = np.repeat([0.002, 0.05], 5_000)
    label = np.zeros(len(score), int)
    label[:250], label[-10:] = 1, 1
    watched = monitor().add(decisions(score), labels(label))
    assert (whole(watched.daily())["ece"], whole(watched.daily())["ece_rare"]) == pytest.approx(
        (0, 0.048), abs=1e-6
    )
    bins = watched.figures("m").reliability("24h")
    assert bins[["counted", "positives"]].to_numpy().tolist() == [[5_000, 250], [5_000, 10]]
    assert (bins["positive_rate_ci_low"] < bins["positive_rate"]).all()


@pytest.mark.parametrize(("values", "recall"), [([0, 0, 0], None), ([0, 0, 1], 0)])
def test_recall_is_null_without_positives_and_zero_with_a_missed_one(values, recall):
    row = whole(monitor().add(decisions([0.1] * 3), labels(values)).daily())
    assert pd.isna(row["precision"])
    assert pd.isna(row["recall"]) if recall is None else row["recall"] == recall


def test_no_hits_out_of_three_has_an_interval_inside_zero_to_one():
    row = whole(monitor().add(decisions([0.9] * 3), labels([0] * 3)).daily())
    assert (row["precision"], row["precision_ci_low"]) == (0, 0)
    assert 0.5 < row["precision_ci_high"] < 0.6


def test_a_late_label_revises_the_same_window():
    watched = monitor().add(decisions([0.1] * 10), labels([1, 0, 0]))
    assert whole(watched.daily())["label_coverage"] == pytest.approx(0.3)
    table = watched.add(labels=labels([1], START + 3 * DAY, ids=[3])).daily()
    assert len(table) == 1
    assert whole(table)[["label_coverage", "fn", "pending"]].tolist() == pytest.approx([0.4, 2, 6])


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("unknown", {"tn": 0, "fp": 0, "unknown": 3}),
        ("negative", {"tn": 2, "fp": 0, "unknown": 1}),
        ({"review": "negative"}, {"tn": 0, "fp": 1, "unknown": 2}),
    ],
)
def test_a_missing_label_means_what_is_configured_and_only_past_the_horizon(missing, expected):
    watched = monitor(missing).add(decisions([0.1, 0.1, 0.9, 0.2]), labels([1], ids=[3]))
    assert whole(watched.daily())[["pending", "tn", "fp"]].tolist() == [3, 0, 0]
    row = whole(watched.add(labels=labels([1], START + 15 * DAY, ids=[3])).daily())
    assert row[["pending", *expected]].to_dict() == {"pending": 0} | expected


def test_a_label_months_late_is_joined_under_a_long_horizon():
    rows = decisions([0.1] * 400, ts=START + np.arange(400) * DAY / 2)
    table = monitor("negative", "180d").add(rows, labels([1], START + 170 * DAY)).daily()
    assert whole(table)[["fn", "tn", "pending"]].tolist() == [1, 1, 0]
    assert whole(table)["positive_delay_p50_seconds"] == pytest.approx(170 * 86_400, rel=0.05)


@pytest.mark.parametrize("stray", ["1971-01-01", "2026-03-25", "2150-01-01"])
def test_a_lone_far_record_is_counted_and_moves_no_clock(stray):
    rows = decisions([0.1] * 500, ts=START + np.arange(500) * HOUR / 10)
    rows.loc[499, "ts"] = pd.Timestamp(stray, tz="UTC")
    watched = monitor("negative").add(rows, labels([1]))
    status, table = watched.figures("m").status, watched.daily()
    assert (status.start, status.clock) == (START, rows["ts"][498])
    assert table["decisions"].sum() == 500
    assert table[table["start"].between(START, START + 3 * DAY)]["pending"].sum() == 498


def test_operational_figures():
    rows = decisions(
        [0.9, 0.9, 0.9, 0.1],
        action=["review", "review", "block", "allow"],
        decided_by=["model", None, "velocity rule", "model"],
        degraded=[None, None, None, "feature time-out"],
        amount=[1, 1, 1, 30],
        feature_ts=START - pd.Timedelta(minutes=10),
    )
    watched = monitor(costs={"false_positive": 2, "false_negative": 10}).add(
        rows, labels([0, 1, 1], ids=[0, 2, 3])
    )
    row, figures = whole(watched.daily()), watched.figures("m")
    expected = {
        "cost": 302,
        "rule_share": 0.25,
        "degraded": 1,
        "review_backlog": 1,
        "overturned_share": 0.5,
    }
    assert row[list(expected)].to_dict() == expected
    assert row["cost_per_1000"] == pytest.approx(302_000 / 3)
    assert row["feature_age_p50_seconds"] == pytest.approx(600, rel=0.05)
    assert figures.actions("24h").set_index("action")["cost"].to_dict() == {
        "review": 2,
        "block": 0,
        "allow": 300,
    }
    assert figures.tagged("degraded", "24h")["value"].tolist() == ["feature time-out"]


def test_windows_and_tumbling_periods_go_by_decision_time_and_version():
    ts = START + np.arange(20 * 96) * HOUR / 4
    rows = decisions(
        [0.1] * len(ts), ts=ts, model_version=np.where(ts < START + 19.5 * DAY, "v1", "v2")
    )
    watched = monitor(horizon="2d", bucket="15m").add(rows, labels([1]))
    counts = watched.windows().set_index(["window", "model_version"])["decisions"]
    assert counts["1h"].to_dict() == {"all": 5, "v2": 5}
    assert counts["24h"].to_dict() == {"all": 97, "v1": 49, "v2": 48}
    assert counts["matured", "all"] == 7 * 96
    assert watched.every("6h")["decisions"].tolist() == [24] * 80


def test_more_versions_than_codes_keep_the_totals_and_the_latest_versions():
    watched = monitor()
    for day in range(70):
        rows = decisions([0.1] * 3, ts=START + day * DAY, model_version=f"v{day}")
        watched.add(rows.assign(id=rows["id"] + 3 * day))
    table = (
        watched.figures("m").between(0, (START + 70 * DAY).value // 1000).set_index("model_version")
    )
    assert table.loc[["all", "(other)", "v69"], "decisions"].tolist() == [210, 21, 3]


def test_a_hundred_thousand_segment_values_are_capped_and_the_totals_stay_right():
    count = 100_000
    rows = decisions(
        [0.1] * count,
        ts=START + np.arange(count) * HOUR / 30_000,
        user=np.arange(count),
        region=np.arange(count) % 3,
    )
    watched = monitor(segments=["user", "region"], max_segments=1_000).add(rows)
    sizes = watched.daily().set_index("segment")["decisions"]
    assert len(sizes) < 1_010
    assert (
        sizes["all"]
        == sizes.filter(like="user=").sum()
        == sizes.filter(like="region=").sum()
        == count
    )
    assert sizes["region=0"] == 33_334
    assert watched.alerts()["kind"].tolist() == ["too_many_segments"]


def test_segment_values_stay_apart_whatever_they_hold():
    rows = decisions(
        [0.1] * 3, region=["eu", "eu,product=card", None], product=["card", "x", "a,b=c"]
    )
    names = monitor(segments=["region", ["region", "product"]]).add(rows).daily()["segment"]
    assert names.is_unique
    assert len(names) == 7
    assert {"region=eu,product=card", "region=(missing),product=a,b=c"} < set(names)


@pytest.mark.parametrize(
    ("centre", "kind"), [(-60, "probability"), (10, "probability"), (-90, "logit")]
)
def test_an_overconfident_models_scores_still_rank(centre, kind):
    random = np.random.default_rng(0)
    evidence = random.normal(size=20_000)
    truth = (random.random(len(evidence)) < expit(1.5 * evidence - 3)).astype(int)
    log_odds = centre + evidence * abs(centre) / 2
    rows = decisions(log_odds if kind == "logit" else expit(log_odds), label=truth)
    found = whole(monitor(score={"kind": kind}).add(rows).daily())
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, rows["score"]), abs=0.002)
    precision = metrics.average_precision_score(truth, rows["score"])
    assert found["average_precision"] == pytest.approx(precision, abs=0.005)
