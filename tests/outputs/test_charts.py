"""What the charts over time draw, read from their Plotly JSON."""

import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.config.time import DAY, HOUR, WEEK
from baserate.engine.trends import Grid
from baserate.errors import BaserateError
from baserate.outputs.report.bands import normal_band

MODEL = {
    "labels": {"horizon": "1h", "missing": "negative"},
    "threshold": 0.5,
    "features": {"x": "numeric", "device": "categorical"},
    "reference": {"first": "4d"},
}
FAULT = pd.Timestamp("2026-03-11")


def traffic(start="2026-03-05", end="2026-03-12"):
    """Forty decisions an hour."""
    ts = pd.date_range(start, end, freq="90s", inclusive="left")
    random = np.random.default_rng(0)
    drawn = {
        "score": random.beta(1, 9, len(ts)),
        "x": random.normal(100, 10, len(ts)),
        "device": random.choice(["ios", "web"], len(ts)),
    }
    return pd.DataFrame({"id": range(len(ts)), "ts": ts} | drawn)


def line(plot):
    """Its values by the start of their period."""
    trace = next(one for one in plot.figure["data"] if "name" in one)
    step = pd.Timedelta(milliseconds=trace["dx"])
    return pd.Series(trace["y"], pd.date_range(trace["x0"], periods=len(trace["y"]), freq=step))


def test_a_part_of_a_period_is_not_drawn_as_a_collapse():
    with Monitor({"models": {"m": MODEL}}) as monitor:
        monitor.add(traffic("2026-03-02T18:00", "2026-03-06T02:20"))
        by_day, by_hour = (monitor.charts("m", period=one) for one in ("day", "hour"))
        with pytest.raises(BaserateError, match="one of day, hour"):
            monitor.charts("m", period="month")
        with pytest.raises(BaserateError, match="no segment 'x=1'"):
            monitor.charts("m", "x=1")
    assert line(by_day["Decisions a day"]).dropna().tolist() == [960] * 3
    assert line(by_day["Alert rate"]).count() == 3
    assert set(line(by_hour["Decisions"]).dropna()) == {40}


@pytest.fixture(scope="module")
def faults():
    """A model for each fault."""
    rows = traffic()
    after = rows["ts"] >= FAULT
    streams = {
        "stopped": rows[~after],
        "spread": rows.assign(x=rows["x"].mask(after, 100 + 4 * (rows["x"] - 100))),
        "missing": rows.assign(x=rows["x"].mask(after)),
        "new": rows.assign(device=rows["device"].mask(after & (rows["x"] > 100), "tv")),
        "ruled": rows.assign(score=rows["score"].mask(after, 0.9)),
    }
    rule = {"rules": [{"when": "alert_rate > 20%", "window": "1h"}]}
    models = dict.fromkeys(streams, MODEL) | {"ruled": MODEL | rule}
    with Monitor({"models": models}) as monitor:
        yield monitor.add(pd.concat(one.assign(model=name) for name, one in streams.items()))


def test_when_decisions_stop_the_charts_go_on(faults):
    volume = line(faults.charts("stopped")["Decisions a day"])
    assert volume.tolist() == [960] * 6 + [0]


@pytest.mark.parametrize(
    ("model", "kind", "title", "before", "after"),
    [
        ("stopped", "decisions_stopped", "Decisions", 40, 0),
        ("spread", "covariate_shift", "The spread of x", 10, 40),
        ("missing", "feature_missing", "Share without x", 0, 1),
        ("new", "new_category", "Share whose device is a rarer or new value", 0, 0.5),
        ("ruled", "rule", "Alert rate", 0, 1),
    ],
)
def test_an_incident_has_its_own_signal_against_its_band(faults, model, kind, title, before, after):
    [incident] = [one for one in faults.figures(model).incidents if one.kind == kind]
    plot = faults.charts(model)[f"incident {incident.id}"]
    values, (low, high) = (
        line(plot),
        (np.nanmean(np.array(one["y"], float)) for one in plot.figure["data"][:2]),
    )
    assert plot.title == title
    assert values[values.index < FAULT].mean() == pytest.approx(before, rel=0.15, abs=0.02)
    assert values[FAULT:].mean() == pytest.approx(after, rel=0.25, abs=0.02)
    assert low <= before <= high and not low <= after <= high
    [began] = plot.figure["layout"]["annotations"]
    assert began["x"] == f"{incident.onset:%F %H:%M}"


def test_a_broken_relation_is_drawn_though_each_feature_looks_as_it_did():
    rows = traffic(end="2026-03-18")
    joined = rows["x"] + np.random.default_rng(1).normal(0, 2, len(rows))
    rows["y"] = joined.mask(rows["ts"] >= "2026-03-14", joined.to_numpy()[::-1])
    model = MODEL | {"features": dict.fromkeys("xy", "numeric"), "reference": {"first": "7d"}}
    with Monitor({"models": {"m": model}}) as monitor:
        [incident] = [one for one in monitor.add(rows).figures("m").incidents if one.features]
        shares = line(monitor.charts("m")[f"incident {incident.id}"])
    assert shares[-4:].min() > 2 * shares[:-4].max()


@pytest.mark.parametrize(("step", "count"), [(DAY, 6), (DAY, 21), (HOUR, 72), (HOUR, 336)])
def test_a_normal_band_holds_95_percent_of_further_periods(step, count):
    random, grid, held = np.random.default_rng(0), Grid(0, step, 2 * count), []
    cycle = 10 * np.sin(2 * np.pi * grid.starts / DAY)
    for _ in range(3_000 // count):
        values = pd.Series(cycle + random.normal(size=grid.count), grid.index)
        low, high = normal_band(values[:count], grid, WEEK)
        held.append(values.between(low, high)[count:].mean())
    assert np.mean(held) == pytest.approx(0.95, abs=0.015) and (high - low).max() < 12


def test_where_alerts_get_no_outcome_the_approved_speak_and_a_week_has_only_bounds():
    """A nightly batch of a hundred, of which some nights have no alert."""
    random, day = np.random.default_rng(0), np.arange(13_000) // 100
    ts, score = (
        pd.Timestamp("2026-01-05T02:00") + pd.to_timedelta(day, "D"),
        random.beta(1, 12, len(day)),
    )
    decisions = pd.DataFrame({"id": range(len(day)), "ts": ts, "score": score})
    bad = random.random(len(day)) < score * np.where(day >= 115, 3, 1)
    labels = decisions.assign(ts=ts + pd.Timedelta(hours=5), label=bad)[score < 0.25]
    model = {"labels": {"horizon": "1d", "missing": "unknown"}, "threshold": 0.25}
    with Monitor({"models": {"m": model}}) as monitor:
        charts = monitor.add(decisions, labels).charts("m", period="week")
        [incident] = monitor.figures("m").incidents
    assert line(charts["Positive rate"]).count() == 0
    signal = line(charts[f"incident {incident.id}"])
    assert signal[-14:].mean() == pytest.approx(3 * signal[:20].mean(), rel=0.2)
