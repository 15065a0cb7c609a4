"""Rows leave a running monitor for those who may act, and an audit finds its way back."""

import json

import httpx
import pandas as pd
import pytest
from typer.testing import CliRunner

from baserate.cli import commands
from tests.backends.running import DAY, events

LABELS = {"horizon": "1d", "keep": "9d", "missing": "negative"}
START = 1_767_225_600


def test_export_audit_and_compare_on_a_sample(monitor, tmp_path, monkeypatch):
    def run(arguments, code=0):
        arguments = [*arguments.split(), f"--url={monitor.url}"]
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output[:2_000]
        return result.stdout

    live = {"labels": LABELS, "features": {"x": "numeric"}, "sample": {"per_day": 200}}
    shadow = {"labels": LABELS | {"from": "live"}, "sample": {"per_day": 100}}
    monitor.start({"models": {"live": live, "shadow": shadow}})
    decisions, truth = map(pd.DataFrame, events("live", START, 6))
    alerts = decisions["score"] >= 0.2
    decisions.loc[alerts, "action"] = "review"
    both = pd.concat([decisions, decisions.assign(model="shadow")]).sort_values("ts")
    monitor.send("decisions", both.to_dict("records"))
    monitor.send("labels", truth[alerts].to_dict("records"))
    for name in ("live", "shadow"):
        monitor.await_totals(name, decisions=3_000, joined_labels=alerts.sum())
    monkeypatch.chdir(tmp_path)
    days = decisions["ts"] < START + 4 * DAY

    assert "sample_weight" in run("export --model live --to 2026-01-05")
    rows = pd.read_parquet("export.parquet").merge(decisions, on="id")
    assert rows["x_x"].to_numpy() == pytest.approx(rows["x_y"].to_numpy(), rel=1e-6)
    assert rows["label"].sum() == truth.loc[alerts & days, "label"].sum()
    assert rows["sample_weight"].sum() == pytest.approx(days.sum(), rel=0.1)

    result = json.loads(run("compare live shadow --json"))
    assert result["changed_sides"][0]["decisions"] == pytest.approx(3_000, rel=0.1)
    assert all(one["paired"] for one in result["differences"])

    run("audit 300 --model live")
    audit = pd.read_csv("audit.csv")
    audit["audit_label"] = truth.set_index("id").loc[audit["id"], "label"].to_numpy()
    monitor.send("labels", audit.to_dict("records"))
    monitor.await_totals("live", joined_labels=alerts.sum() + 300)
    result = json.loads(run("audit --result --model live --json"))
    recall = alerts[days & (truth["label"] == 1)].mean()
    assert result["recall_low"] < recall < result["recall_high"] < 0.6
    assert httpx.get(f"{monitor.url}/v1/rows").json()["error"].startswith("give `model`")
