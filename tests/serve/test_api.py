import json
import shutil
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config import Config
from baserate.errors import BaserateError
from tests.serve.driving import PLAIN, Driver, decision
from tests.support.serve import serving


def run(api, *arguments):
    return CliRunner().invoke(commands, [*arguments, f"--url={api.url}"], catch_exceptions=False)


@pytest.fixture(scope="module")
def api(past, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    with Driver(past.settings, folder) as driver:
        for post in past.posts:
            driver.post(*post)
        driver.wait()
        driver.wait()
    with serving(past.settings, folder) as api:
        yield api


def test_daily_rows_can_be_narrowed(api):
    rows = api.read("daily", segment="region=eu", start="2026-01-06", end="2026-01-08")
    assert [(row["segment"], row["start"]) for row in rows] == [
        ("region=eu", "2026-01-06T00:00:00Z"),
        ("region=eu", "2026-01-07T00:00:00Z"),
    ]


def test_windows_come_by_version_and_segment(api):
    rows = api.read("windows", window="7d", segment="all")
    assert {row["model_version"] for row in rows} == {"all", "v1"}


def test_open_incidents_are_listed(api, past):
    assert {line["id"] for line in api.read("incidents")} == past.still_open
    assert [line["id"] for line in api.read("triggers")] == [line["id"] for line in past.triggers]


def test_outcomes_add_up_to_the_periods_counts(api):
    period = {"segment": "region=eu", "start": "2026-01-06", "end": "2026-01-10"}
    outcomes, rows = api.read("outcomes", model="fraud", **period), api.read("daily", **period)
    assert sum(outcomes["positives"]) == pytest.approx(sum(row["tp"] + row["fn"] for row in rows))
    assert outcomes["days"] == 4


@pytest.mark.parametrize(
    ("path", "status", "hint"),
    [
        ("/v1/daily?model=nope", 404, "fraud"),
        ("/v1/daily?segmnt=all", 400, "segment"),
        ("/v1/daily?start=soon", 400, "ISO 8601"),
        ("/v1/outcomes?end=9999-01-01", 400, "2199"),
        ("/v1/outcomes?window=3y", 400, "7d"),
        ("/v1/decisions", 405, "Not Allowed"),
    ],
)
def test_a_wrong_request_is_told_what_is_wrong(api, path, status, hint):
    answer = api.get(path)
    assert answer.status_code == status and hint in answer.json()["error"]


def test_the_page_and_the_metrics_show_the_model_and_the_process(api):
    assert "fraud" in api.get("/").raise_for_status().text
    metrics = api.get("/metrics").text
    for name in ("decisions_total", "watermark_timestamp_seconds", "state_bytes", "commits_total"):
        assert f"\nbaserate_{name}" in metrics


def test_status_tells_people_and_programs_what_is_open(api, past):
    shown = run(api, "status")
    assert shown.exit_code == 0 and f"{len(past.stream.decisions):,} decisions" in shown.output
    assert all(line["summary"] in shown.output for line in api.read("incidents"))
    assert json.loads(run(api, "status", "--json").output)["models"][0]["model"] == "fraud"


def test_a_monitor_without_events_answers_everything_and_a_stopped_one_is_named(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        assert api.read("daily") == api.read("windows") == api.read("incidents") == []
        assert api.get("/").is_success and api.get("/metrics").is_success
        assert api.read("outcomes")["score"] == []
        assert "insufficient data" in run(api, "status").output
        with pytest.raises(BaserateError, match="no decisions yet"):
            run(api, "reference", "reset")
    with pytest.raises(BaserateError, match="no monitor answers"):
        run(api, "status")


def test_a_reset_reference_survives_a_crash_right_after_it(past, tmp_path):
    with serving(past.settings, tmp_path / "data") as api:
        for post in past.posts:
            api.ingest(*post)
        with pytest.raises(BaserateError, match="at least a day"):
            run(api, "reference", "reset", "--from=2026-01-22", "--to=2026-01-22T05:00")
        assert "2026-01-29" in run(api, "reference", "reset", "--from=2026-01-22").output
        with api.monitor.lock:
            image = shutil.copytree(tmp_path / "data", tmp_path / "image")
    with Driver(past.settings, image) as driver:
        assert f"{driver.figures().status.reference_start:%F}" == "2026-01-22"


def test_any_process_answers_for_the_models_that_another_evaluates(tmp_path, monkeypatch):
    monkeypatch.setenv("BASERATE_TOKEN", "shared")
    model = PLAIN["models"]["fraud"]
    both = Config.model_validate({"models": {"a": model, "b": model}})
    with ExitStack() as running:
        first, second = (
            running.enter_context(serving({"models": {name: model}}, tmp_path / name))
            for name in "ab"
        )
        for api in (first, second):
            api.headers["Authorization"] = "Bearer shared"
            api.ingest("decisions", [decision(1)])
        first.monitor.config = both
        assert first.get("/v1/daily").status_code == 503
        first.monitor.elsewhere = lambda: {"b": second.url}
        first.monitor.peers = lambda: [second.url]
        assert [row["model"] for row in first.read("daily")] == ["a", "b"]
        assert first.read("outcomes", model="b") == second.read("outcomes")
        assert 'data-model="b"' in first.get("/?model=b").raise_for_status().text
        assert first.post("/v1/reference").status_code == 400
        assert first.post("/v1/reference?model=b").json()[0]["model"] == "b"
