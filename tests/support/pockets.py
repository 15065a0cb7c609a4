"""A calibrated model's stream, in which a slice may turn bad while its scores stay low."""

import numpy as np
import pandas as pd
from scipy.special import expit

from baserate import Monitor
from tests.support.flow import START, events, settings

POCKET = "device == 'tv' and amount >= 60"
FEATURES = {"device": "categorical", "amount": "numeric", "risk": "numeric", "age": "numeric"}


def stream(day, onset=np.inf, end=np.inf, pocket=POCKET, chance=0.4, delay=0.2, seed=0):
    """`delay` is the labels' median, in days. `planted` marks the decisions that it touches."""
    random, count = np.random.default_rng(seed), len(day)
    rows = pd.DataFrame(
        {
            "id": [f"d{number}" for number in range(count)],
            "day": day,
            "region": random.choice(["eu", "us"], count),
            "device": random.choice(["phone", "web", "tv"], count, p=[0.6, 0.32, 0.08]),
            "amount": np.exp(random.normal(3.5, 0.9, count)).round(2),
            "risk": random.normal(size=count).round(3),
            "age": random.integers(18, 80, count),
            "known": day + delay * random.lognormal(0, 0.4, count).clip(max=2.5),
        }
    )
    rows["score"] = expit(1.6 * rows["risk"] - 4.5)
    rows["planted"] = rows.eval(pocket) & (day >= onset) & (day < end)
    truth = np.where(rows["planted"], np.maximum(rows["score"], chance), rows["score"])
    return rows.assign(label=(random.random(count) < truth) * 1)


def configuration(horizon="1d", reference="7d", **model):
    own = {"features": FEATURES, "segments": ["region"], "reference": {"first": reference}}
    return settings(horizon, **own | model)


def tables(rows):
    """Only the labels that have come by the last decision."""
    return events(rows.assign(known=rows["known"].where(rows["known"] <= rows["day"].max())))


def watch(rows, **model):
    with Monitor(configuration(**model)) as monitor:
        return monitor.add(*tables(rows))


def told(monitor):
    """The incidents' lines, each with its `day`."""
    lines = monitor.alerts()
    return lines.assign(day=(pd.to_datetime(lines["at"], utc=True) - START) / pd.Timedelta(days=1))


def likeness(rows, where, query=POCKET):
    """Of the slice and the planted one: the intersection over the union."""
    named = pd.Series(True, rows.index)
    for one in where:
        values = rows[one["field"]]
        ends = one.get("from", -np.inf), one.get("to", np.inf)
        named &= values.isin(one["in"]) if "in" in one else values.between(*ends)
    return (named & rows.eval(query)).sum() / (named | rows.eval(query)).sum()
