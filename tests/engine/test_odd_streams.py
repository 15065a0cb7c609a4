"""Valid but strange traffic must never stop the engine: a running monitor would meet it again."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.outputs.report import render_report

START = pd.Timestamp("2026-03-02", tz="UTC")


def odd_stream(random):
    """Traffic whose every column may take another form halfway through."""

    def pick(*options):
        return options[random.integers(len(options))]

    count, days = pick(1, 3, 40, 600, 4_000), pick(0.01, 2, 9, 16)
    day = np.sort(
        pick(random.uniform(0, days, count), random.choice(random.uniform(0, days, 5), count))
    )

    def column(*forms):
        return np.where(day < days * random.uniform(0.3, 1), pick(*forms), pick(*forms))

    uniform, nothing = random.random(count), np.full(count, None)
    names = random.integers(0, pick(2, 30, 500), count).astype(str).astype(object)
    decisions = pd.DataFrame(
        {
            "id": random.integers(0, 2 * count, count),
            "ts": (START + pd.to_timedelta(day, unit="D")).floor("s"),
            "score": column(uniform, uniform**9, uniform.round(), 0.0, 1.0, 0.3),
            "action": column("allow", "review", names, np.where(uniform > 0.8, "review", "allow")),
            "region": column("eu", names, nothing),
            "size": column(uniform, 0.0, np.nan, 3e38 * (uniform - 0.5), np.exp(30 * uniform)),
            "device": column("ios", names, nothing),
            "model_version": column("v1", "v1", names, nothing),
            "calibrator_version": column("c1", "c2"),
            "degraded": column(nothing, nothing, names),
            "amount": column(np.nan, 0.0, 1e9 * uniform),
            "label_propensity": column(np.nan, np.nan, 1e-4, 1.0),
        }
    )
    delay = column(0.0, 1.0, -0.5, random.exponential(1, count))
    labels = decisions[["id"]].assign(
        ts=(decisions["ts"] + pd.to_timedelta(delay, unit="D")).dt.floor("s"),
        label=column(0, 1, random.random(count) < decisions["score"]).astype(int),
    )
    model = {
        "segments": pick([], ["region"]),
        "features": pick(
            {}, {"size": "numeric", "device": "categorical"}, {"device": "categorical"}
        ),
        "labels": {"horizon": pick("1h", "2d", "90d"), "missing": pick("negative", "unknown")},
        "reference": {"first": pick("1h", "2d", "5d")},
        "review_capacity": pick(None, 5),
        "policy": pick(None, {"goal": "least_cost"}),
        "rules": pick([], [], ["recall_estimate < 0.5"]),
    }
    return model, decisions, labels[column(True, False, uniform > 0.7)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(25))
def test_strange_traffic_is_counted_and_every_figure_stays_in_range(seed):
    model, decisions, labels = odd_stream(np.random.default_rng(seed))
    with Monitor({"models": {"m": model}}) as monitor:
        rows = monitor.add(decisions, labels).daily()
        figures = monitor.figures("m")
    assert rows.query("segment == 'all'")["decisions"].sum() == decisions["id"].nunique()
    rates = rows.filter(regex="^(positive_rate|precision|recall(?!_vs)|approved|roc_auc|ece|brier)")
    assert (rates.isna() | rates.ge(-1e-9) & rates.le(1 + 1e-9)).all(axis=None)
    assert not (rows["amount_missed_low"] > rows["amount_missed_high"] + 1e-6).any()
    assert figures.vintages().filter(like="bad_rate").fillna(0).stack().between(0, 1 + 1e-9).all()
    assert not (rows["recall_low"] > rows["recall_high"] + 1e-9).any()
    said = msgspec.json.encode([(line.summary, line.evidence) for line in figures.alerts])
    assert not any(word in said for word in (b" nan", b" inf", b"null"))
    assert "<html" in render_report({"m": figures})
