"""Money, gaps and the review queue, against raw rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import relative_risk
from sklearn.metrics import precision_score, recall_score

from baserate import Monitor
from baserate.quality.gaps import rate_ratio

START, DAYS = pd.Timestamp("2026-01-05", tz="UTC"), 16
END = START + pd.Timedelta(days=DAYS)
MODEL = {"labels": {"horizon": "6d", "missing": "negative"}, "segments": ["group"]}


def payments(count=60_000, seed=0):
    """Fraud is three times as dear as its score shows, and group `c` alerts at a lower score."""
    random = np.random.default_rng(seed)
    score, group = random.beta(0.4, 9, count), random.choice(list("abc"), count)
    fraud, alerted = random.random(count) < score, score > np.where(group == "c", 0.1, 0.2)
    ts = START + pd.to_timedelta(np.sort(random.uniform(0, DAYS, count)), "D")
    delay = np.where(alerted, random.uniform(0, 2, count), random.uniform(1, 5.9, count))
    return pd.DataFrame({"id": range(count), "ts": ts, "score": score, "group": group}).assign(
        amount=(random.lognormal(3.5, 0.8, count) * np.where(fraud, 3, 1)).round(2),
        action=np.where(alerted, "review", "allow"),
        alerted=alerted,
        fraud=fraud,
        known=ts + pd.to_timedelta(delay, "D"),
    )


def watch(rows):
    labelled = rows[(rows["fraud"] | rows["alerted"]) & (rows["known"] < END)]
    labels = labelled[["id"]].assign(ts=labelled["known"], label=labelled["fraud"])
    with Monitor({"models": {"m": MODEL}}) as monitor:
        return monitor.add(rows, labels)


@pytest.fixture(scope="module")
def rows():
    return payments()


@pytest.fixture(scope="module")
def windows(rows):
    return watch(rows).windows().query("model_version == 'all'").set_index(["window", "segment"])


def within(rows, window):
    return rows[rows["ts"].between(window["start"], window["end"])]


def money(rows):
    weighted = {"y_true": rows["fraud"], "y_pred": rows["alerted"], "sample_weight": rows["amount"]}
    return {
        "amount_caught": rows.query("fraud and alerted")["amount"].sum(),
        "amount_missed": rows.query("fraud and not alerted")["amount"].sum(),
        "recall_by_amount": recall_score(**weighted),
        "precision_by_amount": precision_score(**weighted),
    }


def test_money_is_exact_once_the_labels_are_in(rows, windows):
    matured = windows.loc["matured", "group=a"]
    for name, value in money(within(rows, matured).query("group == 'a'")).items():
        parts = [name + end for end in ("", "_estimate", "_low", "_high")]
        assert matured[parts].tolist() == pytest.approx([value] * 4)


def test_money_to_come_is_estimated_though_fraud_is_dearer_than_its_score_shows(rows, windows):
    for window in ("24h", "7d"):
        row = windows.loc[window, "all"]
        final = money(within(rows, row))
        assert row["amount_missed"] < 0.6 * final["amount_missed"]
        for name, value in final.items():
            assert row[f"{name}_low"] < value < row[f"{name}_high"]
            assert row[f"{name}_high"] < 2 * row[f"{name}_low"]
    false_alerts = row["alerts"] * (1 - row["precision_estimate"])
    assert row["cost_estimate"] == pytest.approx(row["amount_missed_estimate"] + false_alerts, 1e-3)


def test_without_amounts_there_is_no_money(rows):
    daily = watch(rows[:2_000].drop(columns="amount")).daily()
    assert daily.filter(like="amount").isna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "among"), [("alert_rate", "id >= 0"), ("recall", "fraud"), ("fpr", "not fraud")]
)
def test_a_gap_is_the_groups_rate_over_everyone_elses(rows, windows, name, among):
    row = windows.loc["matured", "group=c"]
    cases = within(rows, row).query(among)
    own, rest = (cases["alerted"][(cases["group"] == "c") == is_own] for is_own in (True, False))
    expected = relative_risk(own.sum(), len(own), rest.sum(), len(rest))
    assert row[f"{name}_vs_rest"] == pytest.approx(expected.relative_risk)
    interval = row[[f"{name}_vs_rest_ci_low", f"{name}_vs_rest_ci_high"]].tolist()
    assert interval == pytest.approx(list(expected.confidence_interval()), rel=0.005)
    assert np.isnan(windows.loc[("matured", "all"), f"{name}_vs_rest"])


def test_a_gaps_interval_holds_for_small_groups_too():
    random, trials = np.random.default_rng(0), np.full(5_000, 40.0)
    hits, others = random.binomial(40, 0.04, 5_000), random.binomial(400, 0.08, 5_000)
    _, low, high = rate_ratio(hits * 1.0, trials, others * 1.0, 10 * trials)
    assert 0.93 < np.mean((low <= 0.5) & (high >= 0.5)) < 0.99


def test_the_review_queue_is_whole_in_the_shortest_window(rows, windows):
    waiting = rows.query("alerted and known >= @END and group == 'b'")
    ages, row = (END - waiting["ts"]).dt.total_seconds(), windows.loc["1h", "group=b"]
    assert row["review_queue"] == len(waiting) > row["review_backlog"]
    found = row[[f"review_age_{name}_seconds" for name in ("p50", "p90", "max")]].tolist()
    assert found == pytest.approx(ages.quantile([0.5, 0.9, 1]).tolist(), rel=0.08)
