"""Vintages' 95% intervals, over many books of loans, against the loans' own outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from baserate import Monitor
from baserate.shift.judge import Judge

START, HORIZON = pd.Timestamp("2026-01-01", tz="UTC"), 45
LABELS = {"horizon": f"{HORIZON}d", "missing": "negative"}


def held(seed, days, per_day=250, odds=1, ages=(1.5, 2.5), delivered_every=0):
    """The share of the forecast points that lie in their intervals."""
    random, count = np.random.default_rng(seed), days * per_day
    day, score = np.sort(random.uniform(0, days, count)), expit(random.normal(-2.6, 0.7, count))
    known = day + (HORIZON - 1 - delivered_every) * random.beta(*ages, count)
    if delivered_every:
        known = np.ceil(known / delivered_every) * delivered_every
    known[random.random(count) > expit(logit(score) + np.log(odds))] = np.inf

    def table(times, **columns):
        rows = pd.DataFrame({"id": range(count), "ts": times} | columns)[times <= day[-1]]
        return rows.assign(ts=START + pd.to_timedelta(rows["ts"], "D").dt.round("s"))

    loans = table(day, score=score, action="approve")
    with Monitor({"models": {"credit": {"labels": LABELS}}}) as monitor:
        curves = monitor.add(loans, table(known, label=1)).vintages()
    curves, month = curves[curves["bad_rate"].isna()], loans["ts"].dt.month.to_numpy()
    final = pd.Series(
        {
            point.Index: np.mean((known - day)[month == int(point.vintage[-2:])] <= point.age_days)
            for point in curves.itertuples()
        }
    )
    return final.between(curves["bad_rate_low"] - 1e-9, curves["bad_rate_high"] + 1e-9).mean()


@pytest.mark.parametrize(
    "book",
    [
        {"days": 58, "per_day": 100},
        {"days": 58, "delivered_every": 7},
        {"days": 20, "odds": 1.6},
        {"days": 20, "odds": 0.6},
        {"days": 22, "odds": 1.6, "ages": (3, 2)},
    ],
    ids=["thin", "weekly files", "young and worse", "young and better", "defaults peak late"],
)
def test_intervals_hold(book, monkeypatch):
    monkeypatch.setattr(Judge, "hours", lambda *_: ())  # It is most of the time, and only widens.
    assert np.mean([held(seed, **book) for seed in range(10)]) > 0.92
