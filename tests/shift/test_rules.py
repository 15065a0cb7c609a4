import subprocess
import sys

import msgspec
import numpy as np
import pytest
from pydantic import ValidationError
from river import drift

from baserate import Monitor
from baserate.config.rules import SERIES
from baserate.config.time import DAY, HOUR
from baserate.demo.simulation import simulate
from baserate.shift.rules import river as detectors
from baserate.shift.rules.user_rules import UserRules
from tests.support.outcomes import model_with

RULE = "recall_estimate < 0.6 for 2h"
NOISE = np.random.default_rng(0).normal(0, 0.05, 400)
STEP = (np.repeat([0.2, 0.8], 200) + NOISE).tolist()
DETECTORS = [
    {"river": "ADWIN", "parameters": {"clock": 1}},
    {"river": "PageHinkley", "parameters": {"threshold": 2}},
    {"river": "KSWIN", "parameters": {"alpha": 0.0001, "window_size": 60, "stat_size": 15}},
    {"river": "DDM", "above": 0.5},
]


def model(**settings):
    return model_with(segments=["region"], features={"amount": "numeric"}, **settings)


def findings(watched, series, restart_every=None):
    watches, found = UserRules(), []
    for hour, value in enumerate(series):
        found += watches.check(watched, hour * HOUR, lambda *_, value=value: value)
        if restart_every and hour % restart_every == 0:
            watches = msgspec.json.decode(msgspec.json.encode(watches), type=UserRules)
    return found


def holding(found):
    return [hour for hour, finding in enumerate(found) if finding.holding]


@pytest.mark.parametrize(
    ("rule", "series", "hours"),
    [
        (RULE, [0.7, 0.5, 0.5, 0.5, 0.5, 0.7], [3, 4]),
        (RULE, [0.5, 0.5, 0.6, 0.5, 0.5], []),
        (RULE, [0.5, None, None, None], []),
        (RULE, [0.5, 0.5, 0.5, float("nan"), 0.5], [2, 3, 4]),
        ("alert_rate>=5%", [0.04, 0.05], [1]),
        ("feature:amount > 1e3", [1_001, *[None] * 30], list(range(25))),
    ],
)
def test_a_rule_holds_once_it_has_been_met_for_its_duration(rule, series, hours):
    assert holding(findings(model(rules=[rule]), series)) == hours


def test_a_rule_reads_its_own_segment_and_window_and_says_since_when():
    rule = {"when": "feature:amount > 9", "segment": "region=eu", "window": "7d"}
    watched, watches = model(rules=[rule | {"severity": "notice"}]), UserRules()
    values = {("feature:amount", "region=eu", 7 * DAY): 12.5}
    for hour in (5, 6):
        (finding,) = watches.check(watched, hour * HOUR, lambda *key: values[key])
    assert (finding.since, finding.severity, finding.features) == (5 * HOUR, "notice", ["amount"])
    assert "the typical amount over 7d in region=eu is 12.5" in finding.summary


def test_an_edited_rule_starts_afresh_and_the_others_carry_on():
    watches = UserRules()
    watches.check(model(rules=["alerts > 1 for 1h", "alerts > 2 for 1h"]), 0, lambda *_: 9)
    edited = model(rules=["alerts > 3 for 1h", "alerts > 1 for 1h"])
    assert holding(watches.check(edited, HOUR, lambda *_: 9)) == [1]
    assert len(watches.rules) == 2


@pytest.mark.parametrize("settings", DETECTORS, ids=lambda settings: settings["river"])
def test_a_detector_opens_after_a_step_and_ends_after_its_hold(settings):
    found = findings(model(detectors=[settings | {"series": "alert_rate"}]), STEP)
    hours = holding(found)
    assert 200 <= hours[0] < 230
    assert hours == list(range(hours[0], hours[0] + 24))
    assert found[hours[-1]].since == hours[0] * HOUR


def test_a_detector_fires_when_river_does():
    oracle = drift.PageHinkley(threshold=2)
    fired = next(
        hour for hour, one in enumerate(STEP) if oracle.update(one) or oracle.drift_detected
    )
    watched = model(detectors=[DETECTORS[1] | {"series": "recall"}])
    assert holding(findings(watched, STEP))[0] == fired


@pytest.mark.parametrize("settings", DETECTORS, ids=lambda settings: settings["river"])
def test_a_restored_snapshot_carries_on_exactly(settings, monkeypatch):
    monkeypatch.setattr(detectors, "MAX_VALUES", 128)
    watched = model(rules=[RULE], detectors=[settings | {"series": "alert_rate"}])
    found = findings(watched, STEP)
    assert any(one.holding for one in found if one.kind == "detector")
    assert findings(watched, STEP, restart_every=41) == found


def test_a_quiet_detector_keeps_a_bounded_state():
    watched, watches = model(detectors=[{"river": "ADWIN", "series": "alerts"}]), UserRules()
    for hour in range(2 * detectors.MAX_VALUES):
        watches.check(watched, hour * HOUR, lambda *_: 1)
    (state,) = watches.detectors.values()
    assert len(state.values) <= detectors.MAX_VALUES


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"rules": ["recall is low"]}, "is not a rule"),
        ({"rules": ["recall < 0.6 for ever"]}, "not a duration"),
        ({"rules": ["recal < 0.6"]}, "try recall"),
        ({"rules": ["feature:size < 1"]}, "feature:amount"),
        ({"rules": [{"when": RULE, "segment": "country=de"}]}, "region=VALUE"),
        ({"rules": [{"when": RULE, "window": "90m"}]}, "multiple of"),
        ({"rules": ["recall < 2h"]}, "series of seconds"),
        ({"rules": [{"when": RULE, "window": "matured"}], "detail": "2d"}, "at least 8d"),
        ({"detectors": [{"river": "ADWIN", "series": "fp", "segment": "region=*"}]}, "only a rule"),
        ({"detectors": [{"river": "Adwin", "series": "recall"}]}, "ADWIN"),
        ({"detectors": [{"river": "DDM", "series": "recall"}]}, "`above` or `below`"),
        ({"detectors": [{"river": "ADWIN", "series": "recall", "parameters": {"d": 1}}]}, "delta"),
        (
            {"detectors": [{"river": "KSWIN", "series": "recall", "parameters": {"alpha": 7}}]},
            "refuses",
        ),
        (
            {
                "detectors": [
                    {"river": "PageHinkley", "series": "recall", "parameters": {"delta": "x"}}
                ]
            },
            "cannot be",
        ),
    ],
)
def test_a_mistake_is_refused_with_the_fix(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        model(**settings)


def test_river_is_imported_only_for_a_detector():
    code = "import sys, baserate.shift.rules.user_rules; sys.exit('river' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_series_can_be_watched_on_a_stream():
    stream = simulate(3, 1_500, horizon_days=1)
    rules = [f"{series} > -1" for series in (*SERIES, "feature:amount")]
    watched = [{"when": rule, "segment": "region=eu"} for rule in rules]
    stream.settings["inputs"] = {"decisions": {"fields": {"amount": "amount"}}}
    decisions = stream.decisions.append_column("feature_ts", stream.decisions["ts"])
    stream.settings["models"]["fraud"] |= {"rules": watched, "review_capacity": 50}
    with Monitor(stream.settings) as monitor:
        alerts = monitor.add(decisions, stream.labels).alerts()
    fired = alerts.query("kind == 'rule'")["summary"].str.extract('"(.*?)"')[0]
    assert set(fired) == set(rules)
