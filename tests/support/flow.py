"""Plain streams whose times are given in days, for tests about when events come."""

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2026-01-05", tz="UTC")


def steady(days, per_day):
    return np.sort(np.random.default_rng(0).uniform(0, days, days * per_day))


def nightly(days, size=300):
    starts = np.arange(days) + np.random.default_rng(0).uniform(2, 6, days) / 24
    return np.repeat(starts, size)


def scored(day, delay=0.1):
    random = np.random.default_rng(1)
    score = expit(random.normal(-3, 1.5, len(day)))
    rows = pd.DataFrame({"id": range(len(day)), "day": day, "score": score, "known": day + delay})
    return rows.assign(
        label=(random.random(len(day)) < score) * 1, region=random.choice(["eu", "us"], len(day))
    )


def events(rows):
    def at(days):
        return START + pd.to_timedelta((days * 86_400).round(), unit="s")

    labelled = rows.dropna(subset="known")
    decisions = rows.drop(columns=["day", "known", "label"]).assign(ts=at(rows["day"]))
    return decisions, labelled[["id", "label"]].assign(ts=at(labelled["known"]))


def settings(horizon="2d", **model):
    labels = {"horizon": horizon, "missing": "unknown"}
    return {"models": {"m": {"threshold": 0.3, "labels": labels} | model}}
