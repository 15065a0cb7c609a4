import numpy as np
import pandas as pd
import pytest

from baserate.demo.simulation import ConceptShift, LabelStall, PriorShift
from tests.support.traffic import DAY, ORIGIN, traffic, verdicts


def last_week(flow, monitor, segment="all"):
    """The last seven days as estimated, and as they turn out."""
    truth = flow.truth
    if segment != "all":
        field, value = segment.split("=")
        truth = truth[truth[field] == value]
    days = truth.assign(hit=truth["label"] * truth["alerted"]).groupby(truth["ts"].dt.floor("D"))
    eventual = pd.DataFrame(
        {"positive_rate": days["label"].mean(), "recall": days["hit"].sum() / days["label"].sum()}
    )[-7:]
    table = monitor.daily()
    return table[table["segment"] == segment].set_index("start").loc[eventual.index], eventual


def in_weekly_files(labels, days):
    delivered = ORIGIN + (np.floor((labels["ts"] - ORIGIN) / DAY / 7 - 0.1) + 1.1) * 7 * DAY
    return labels.assign(ts=delivered.dt.floor("s"))[delivered < ORIGIN + days * DAY]


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("shifts", [[], [PriorShift(28)], [ConceptShift(28)]])
def test_recent_days_are_estimated_far_better_than_their_labels_show(shifts, files):
    flow = traffic(47, 5_000, 21, 10, shifts=shifts, seed=11, positive_rate=0.04)
    if files:
        flow.labels = in_weekly_files(flow.labels, 47)
    said, eventual = last_week(flow, flow.watch())
    error = (said["recall_estimate"] - eventual["recall"]).abs().mean()
    assert error < 0.04
    assert (said["recall"].fillna(1) - eventual["recall"]).abs().mean() > 4 * error
    inside = [
        eventual[name].between(said[f"{name}_low"], said[f"{name}_high"]) for name in eventual
    ]
    assert np.mean(inside) >= 0.78
    assert (said["recall_high"] - said["recall_low"]).mean() < 0.2


def test_a_mature_day_is_estimated_as_exactly_what_it_shows():
    table = traffic(10, 1_000).watch().daily()
    mature = table[table["pending"] == 0].dropna(subset="recall")
    assert len(mature) > 20
    for end in ("estimate", "low", "high"):
        assert mature[f"recall_{end}"].tolist() == pytest.approx(mature["recall"].tolist())


def test_the_delay_curve_is_not_fooled_by_labels_that_cannot_have_come_yet():
    flow = traffic(12, 10_000, horizon_days=10, positive_rate=0.05, seed=3)
    curve = (
        flow.watch()
        .figures("fraud")
        .delay_curve()
        .query("action == 'allow' and `class` == 'positive'")
    )
    endless = np.random.default_rng(0).beta(1.6, 3.2, 100_000) * 240
    expected = np.mean(endless[:, None] <= curve["age_hours"].to_numpy() - 0.5, axis=0)
    assert np.abs(curve["share"] - expected).max() < 0.04


def test_nothing_matures_and_estimates_hold_while_labels_are_stalled():
    flow = traffic(30, 8_000, shifts=[LabelStall(24)], seed=5, positive_rate=0.04)
    monitor = flow.watch()
    said, eventual = last_week(flow, monitor)
    assert verdicts(monitor) == [("label_feed_stalled", "all")]
    assert said["tn"][1:].sum() == 0
    assert (said["recall_estimate"] - eventual["recall"]).abs().mean() < 0.04


def test_without_labels_the_estimate_follows_a_prior_shift_and_says_so():
    flow = traffic(30, 8_000, shifts=[PriorShift(20, odds=3)], seed=2)
    flow.labels = flow.labels[:0]
    monitor = flow.watch()
    said, eventual = last_week(flow, monitor)
    assert set(said["estimate_basis"]) == {"label_free"}
    assert said["positive_rate_estimate"].mean() == pytest.approx(
        eventual["positive_rate"].mean(), rel=0.15
    )
    assert said["mean_score"].mean() < 0.7 * eventual["positive_rate"].mean()
    assert ("prior_shift", "all") in verdicts(monitor)
    assert monitor.daily()["tn"].sum() == 0


def blocked(flow, audited):
    """Alerts are blocked, and only this share of them is let through to get an outcome."""
    alerted = flow.decisions["action"] == "review"
    hidden = alerted & (np.random.default_rng(1).random(len(alerted)) >= audited)
    flow.labels = flow.labels[~flow.labels["id"].isin(flow.decisions["id"][hidden])]
    flow.decisions["label_propensity"] = np.where(alerted, audited or np.nan, np.nan)
    return flow


def test_an_audit_sample_is_weighted_by_its_propensity():
    flow = blocked(traffic(20, 20_000, seed=4), audited=0.2)
    said, eventual = last_week(flow, flow.watch())
    assert set(said["estimate_basis"]) == {"weighted"}
    assert said["recall_estimate"].mean() == pytest.approx(eventual["recall"].mean(), abs=0.04)
    assert eventual["recall"].between(said["recall_low"], said["recall_high"]).sum() >= 6


def test_blocked_cases_without_outcomes_give_bounds_and_no_estimate():
    flow = blocked(traffic(20, 5_000, seed=4), audited=0)
    said, eventual = last_week(flow, flow.watch())
    assert set(said["estimate_basis"]) == {"unidentified"}
    assert said["recall_estimate"].isna().all()
    assert eventual["recall"].between(said["recall_low"], said["recall_high"]).all()


def test_positives_only_under_missing_unknown_is_said_and_not_shown_as_all_positive():
    flow = traffic(20, 3_000)
    flow.labels = flow.labels[flow.labels["label"] == 1]
    monitor = flow.watch(labels={"horizon": "4d", "missing": "unknown"})
    said, eventual = last_week(flow, monitor)
    assert set(said["estimate_basis"]) == {"positives_only"}
    assert said[["positive_rate", "positive_rate_estimate", "precision"]].isna().all(axis=None)
    assert (
        eventual["positive_rate"]
        .between(said["positive_rate_low"], said["positive_rate_high"])
        .all()
    )
    assert verdicts(monitor) == [("only_positive_labels", "all")]


def test_a_small_segment_borrows_from_the_whole():
    flow = traffic(25, 5_000, horizon_days=10, seed=6)
    flow.decisions["desk"] = flow.truth["desk"] = np.where(
        np.arange(len(flow.truth)) % 100, "big", "small"
    )
    said, _ = last_week(flow, flow.watch(segments=["desk"]), "desk=small")
    assert said["tp"].sum() + said["fn"].sum() < 12
    assert said["positive_rate_estimate"].mean() == pytest.approx(0.02, abs=0.012)
    assert (said["positive_rate_high"] > said["positive_rate_low"]).all()
