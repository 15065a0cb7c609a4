"""A running monitor gives the answers that its events give as files."""

import json
import threading
import time

import httpx
import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config import Config
from baserate.demo.simulation import PriorShift, simulate
from baserate.runtime.embedded.serve import started
from tests.serve.driving import PLAIN
from tests.support.serve import serving

POSTS = {"classes": ["fine", "spam"], "labels": {"horizon": "1d", "missing": "unknown"}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    stream = simulate(6, 3_000, shifts=[PriorShift(0)], horizon_days=1, start=1_735_689_600_000_000)
    versions = pd.Series(["v1", "v2"]).take([row % 2 for row in range(len(stream.decisions))])
    decisions = stream.decisions.drop_columns("model_version").append_column(
        "model_version", [versions.tolist()]
    )
    stream.write(folder)
    pq.write_table(decisions, folder / "decisions.parquet")
    config = Config.model_validate({"models": stream.settings["models"] | {"posts": POSTS}})
    with started(config, folder / "data") as (monitor, url):
        thread = threading.Thread(target=monitor.run)
        thread.start()
        try:
            for input in ("decisions", "labels"):
                body = (folder / f"{input}.parquet").read_bytes()
                headers = {"content-type": "application/vnd.apache.parquet"}
                httpx.post(f"{url}/v1/{input}", content=body, headers=headers).raise_for_status()
            for actual, spam in (("spam", 0.9), ("spam", 0.2), ("fine", 0.1)):
                event = {"id": f"post-{spam}", "ts": "2025-01-06T12:00:00Z", "model": "posts"}
                scores = {"scores": {"fine": 1 - spam, "spam": spam}}
                httpx.post(f"{url}/v1/decisions", json=event | scores).raise_for_status()
                httpx.post(f"{url}/v1/labels", json=event | {"label": actual}).raise_for_status()
            while len(httpx.get(f"{url}/v1/confusion?window=kept").json()) < 3:
                time.sleep(0.05)
            yield url, folder
        finally:
            monitor.stop()
            thread.join()


@pytest.mark.parametrize(
    ("command", "figure"),
    [
        ("calibrate --model fraud --version v1", lambda result: result["calibrator"]["y"]),
        (
            "threshold --model fraud --version all --segment region=eu",
            lambda result: result["chosen"],
        ),
        (
            "compare fraud@v1 fraud@v2",
            lambda result: [one["change"]["low"] for one in result["differences"]],
        ),
    ],
)
def test_a_monitor_answers_as_its_files_do(served, monkeypatch, command, figure):
    url, folder = served
    monkeypatch.chdir(folder)
    live, files = (
        CliRunner().invoke(
            commands, f"{command} --to 2025-01-05 --json {source}", catch_exceptions=False
        )
        for source in (f"--url {url}", "--decisions decisions.parquet --labels labels.parquet")
    )
    assert figure(json.loads(live.stdout)) == pytest.approx(figure(json.loads(files.stdout)))


def test_rows_are_not_for_the_token_that_prometheus_holds(tmp_path, monkeypatch):
    for right in ("read", "send", "act"):
        monkeypatch.setenv(f"BASERATE_{right.upper()}_TOKEN", right)
    with serving(PLAIN, tmp_path) as api:
        answers = [
            api.get("/v1/rows", headers={"Authorization": f"Bearer {token}"}).status_code
            for token in ("read", "send", "act")
        ]
    assert answers == [403, 403, 200]


def test_a_monitor_serves_the_confusion_matrix_and_the_averages(served):
    url, _ = served
    cells = httpx.get(f"{url}/v1/confusion?window=kept").json()
    assert {(one["actual"], one["predicted"]): one["decisions"] for one in cells} == {
        ("spam", "spam"): 1,
        ("spam", "fine"): 1,
        ("fine", "fine"): 1,
    }
    rows = httpx.get(f"{url}/v1/averages?window=7d&version=all").json()
    recalls = {row["average"]: row["recall"] for row in rows}
    assert recalls == pytest.approx({"macro": 3 / 4, "weighted": 2 / 3, "micro": 2 / 3})
