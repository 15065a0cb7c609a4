"""With `raw_score`, a calibrator replaces the one that is serving."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from baserate.calibrator import Calibrator
from baserate.cli import commands
from baserate.demo.simulation import PriorShift
from tests.support.outcomes import scored_rows
from tests.support.serve import serving
from tests.support.traffic import traffic

MODEL = {"labels": {"horizon": "1d", "missing": "negative"}, "raw_score": {"kind": "logit"}}
SETTINGS = {"models": {"m": MODEL | {"threshold": 0.2}}}


@pytest.fixture
def events():
    """The serving calibrator has a flat step, which nothing stacked on it could undo."""
    raw, labels = scored_rows(0, 40_000, lambda log_odds: 0.7 * log_odds + 0.5, centre=-3.5)
    served = np.where(raw < 0.1, 0.02, raw)
    ts = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.linspace(0, 8, len(raw)), "D")
    rows = pd.DataFrame({"id": range(len(raw)), "ts": ts})
    return rows.assign(score=served, raw_score=logit(raw)), rows.assign(label=labels)


def calibrate(folder, decisions, labels):
    (folder / "config").write_text(yaml.safe_dump(SETTINGS))
    decisions.to_parquet(folder / "decisions")
    labels.to_parquet(folder / "labels")
    options = [f"--{name}={folder / name}" for name in ("config", "decisions", "labels")]
    return CliRunner().invoke(commands, ["calibrate", "--json", *options])


def test_calibrate_fits_the_raw_scores_as_scikit_learn_does(tmp_path, events):
    decisions, labels = events
    result = json.loads(calibrate(tmp_path, *events).stdout)
    fix, earlier = Calibrator.from_trigger(result), labels["ts"] < result["fitted_on"][1][:-1]
    raw = decisions[["raw_score"]].to_numpy()
    oracle = LogisticRegression(C=1e6).fit(raw[earlier], labels["label"][earlier])
    assert (fix.input, result["calibrator"]["method"]) == ("raw_score", "platt")
    assert fix(raw[:, 0]) == pytest.approx(oracle.predict_proba(raw)[:, 1], rel=0.02)
    alerts = (fix(raw[:, 0]) >= result["threshold"]).sum()
    assert alerts == pytest.approx((decisions["score"] >= 0.2).sum(), rel=0.01)

    with serving(SETTINGS, tmp_path / "data") as api:
        for input in ("decisions", "labels"):
            api.post(f"/v1/{input}", content=(tmp_path / input).read_bytes()).raise_for_status()
        live = CliRunner().invoke(commands, ["calibrate", "--json", f"--url={api.url}"])
    assert Calibrator.from_trigger(live.stdout)(raw[:, 0]) == pytest.approx(fix(raw[:, 0]), 0.05)


def test_without_the_raw_scores_no_calibrator_stands_in(tmp_path, events):
    decisions, labels = events
    done = calibrate(tmp_path, decisions[:4_000].drop(columns="raw_score"), labels[:4_000])
    assert done.exit_code and "have no `raw_score`" in done.output + str(done.exception)


def test_a_trigger_replaces_the_serving_calibrator():
    shifts = [PriorShift(12, odds=4)]
    stream = traffic(20, 2_000, 10, 2, shifts=shifts, positive_rate=0.04)
    raw = expit(2 * logit(stream.decisions["score"]) + 3)
    stream.decisions["raw_score"] = raw
    trigger = stream.watch(raw_score={}).triggers().iloc[0]
    fix, later = Calibrator.from_trigger(trigger.to_dict()), stream.between(12)
    assert fix.input == "raw_score" and "replaces" in trigger["summary"]
    assert fix(raw[later]).mean() == pytest.approx(stream.truth["label"][later].mean(), rel=0.1)
