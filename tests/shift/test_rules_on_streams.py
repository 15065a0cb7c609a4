"""Rules from events to incidents."""

import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.shift.rules.user_rules import MOST_OPEN_GROUPS

START = pd.Timestamp("2026-01-05", tz="UTC")


def stream(days, per_day, delay_days):
    day = np.arange(days * per_day) / per_day
    bad = np.arange(len(day)) % 5 == 0
    return pd.DataFrame({"id": range(len(day)), "day": day, "bad": bad}).assign(
        score=np.where(bad, 0.8, 0.1), action=np.where(bad, "review", "allow"), delay=delay_days
    )


def incidents(rows, horizon, cuts=(), **model):
    """The lines of rules and detectors, with events added in parts that end on these days."""
    known = rows["day"] + rows["delay"]
    decisions = rows.assign(ts=START + pd.to_timedelta(rows["day"], "D"))
    labels = rows[["id"]].assign(ts=START + pd.to_timedelta(known, "D"), label=rows["bad"])
    model |= {"labels": {"horizon": horizon, "missing": "unknown"}}
    with Monitor({"models": {"m": model}}) as monitor:
        for first, end in zip((0, *cuts), (*cuts, rows["day"].max() + 1e-9), strict=True):
            parts = (one.between(first, end, inclusive="left") for one in (rows["day"], known))
            monitor.add(decisions[next(parts)], labels[next(parts)])
    lines = monitor.alerts().query("kind in ('rule', 'detector')").reset_index(drop=True)
    return lines.assign(day=(pd.to_datetime(lines["at"], utc=True) - START) / pd.Timedelta(days=1))


def test_labels_that_take_30_days_are_watched_in_the_matured_week():
    rows = stream(62, 100, 30)
    rows.loc[rows["day"] >= 20, "action"] = "allow"
    hinkley = {"river": "PageHinkley", "parameters": {"min_instances": 5, "threshold": 1}}
    lines = incidents(
        rows,
        "31d",
        rules=["recall < 0.6", {"when": "recall < 0.6", "window": "matured"}],
        detectors=[hinkley | {"series": "recall", "window": "matured"}],
    )
    rule, detector = (lines[lines["kind"] == kind] for kind in ("rule", "detector"))
    # Three days of misses bring a week's recall to 4/7, and they mature 31 days after their end.
    assert rule["day"].tolist() == [pytest.approx(23 + 31, abs=0.05)]
    assert "recall over the matured week is 0.5714" in rule["summary"].iloc[0]
    # Fed once a day, it needs several days' values; fed hourly, it would fire on the first.
    assert 23 + 31 <= detector["day"].iloc[0] <= 27 + 31


def test_a_wildcard_opens_and_ends_an_incident_for_each_group():
    rows = stream(6, 300, 0.1)
    rows = rows.assign(gender=np.resize(["f", "m", "x"], len(rows)), region="eu")
    rows.loc[rows["day"].between(2, 3) & (rows["gender"] == "x"), "action"] = "review"
    rows = rows[(rows["gender"] != "f") | (rows["day"] < 4)]
    rules = [
        {"when": "alert_rate_vs_rest_ci_low > 1.5", "segment": "gender=*"},
        {"when": "decisions < 1", "segment": "region=eu,gender=*"},
    ]
    lines = incidents(rows, "1d", segments=["gender", ["region", "gender"]], rules=rules)
    assert lines[["segment", "status"]].to_numpy().tolist() == [
        ["gender=x", "firing"],
        ["gender=x", "resolved"],
        ["region=eu,gender=f", "firing"],
    ]
    assert lines["day"].astype(int).tolist() == [2, 3, 5]


def test_a_wildcard_opens_only_so_many_incidents():
    rows = stream(1, 2_400, 0.1)
    rules = [{"when": "decisions > 0", "segment": "shop=*"}]
    lines = incidents(rows.assign(shop=rows["id"] % 50), "1d", segments=["shop"], rules=rules)
    assert lines["status"].tolist() == ["firing"] * MOST_OPEN_GROUPS
    assert "it holds in 50 groups" in lines["summary"].iloc[0]


def test_rules_on_operations_fire_in_their_hour_however_far_the_input_has_run():
    rows = stream(7, 240, 0.02)
    later = rows["day"] >= 3
    rows = rows.assign(
        delay=rows["delay"].mask(later, 2),
        degraded=np.where(later, "timeout", None),
        decided_by=np.where(later, "blocklist", "model"),
        feature_ts=START + pd.to_timedelta(rows["day"] - later * 0.1, "D"),
    )
    due = {
        "feature_age_p90_seconds > 1h": 3.1,
        "degraded_share > 25%": 3.25,
        "rule_share > 0.5": 3.5,
        "review_age_max_seconds > 1d": 4,
        "positive_delay_p50_seconds > 36h": 5,
    }
    whole, in_parts = (incidents(rows, "3d", cuts, rules=list(due)) for cuts in ((), (2, 3.3, 4.5)))
    assert whole["summary"].str.extract('"(.*?)"')[0].tolist() == list(due)
    assert whole["day"].tolist() == pytest.approx([day + 0.05 for day in due.values()], abs=0.06)
    pd.testing.assert_frame_equal(whole, in_parts)
