"""A job that runs night by night, against one replay of all its files."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import yaml
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from baserate import Monitor
from baserate.cli import commands
from baserate.config import Config
from baserate.config.time import DAY
from baserate.demo.simulation import CovariateShift, simulate
from baserate.errors import BaserateError
from baserate.outputs.webhooks import notifier
from baserate.runtime.replay import play_files, replay
from tests.serve.driving import Driver, observed, outline
from tests.support.serve import BASERATE, read_lines

RECIPE = (Path(__file__).parents[2] / "docs/recipes/nightly.md").read_text()
DAYS, NIGHTS = 16, 19
STREAM = simulate(
    DAYS, 1_500, shifts=[CovariateShift(13, deviations=2)], horizon_days=2, reference_days=9
)
INPUTS = ("decisions", "labels")
KILLED_BEFORE_THE_COMMIT = """
import os
from baserate.cli import app
from baserate.runtime.embedded.journal import Journal
Journal.cut = lambda *_: os.kill(os.getpid(), 9)
app()
"""


def during(input, first, end):
    table = getattr(STREAM, input)
    day = pc.divide(pc.subtract(table["ts"].cast(pa.int64()), STREAM.start), DAY)
    return table.filter(pc.and_(pc.greater_equal(day, first), pc.less(day, end)))


def export(folder, first, end):
    paths = [folder / "exports" / input / f"{first}.parquet" for input in INPUTS]
    for input, path in zip(INPUTS, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(during(input, first, end), path)
    return [[str(path)] for path in paths]


def add(folder, first, end, config=STREAM.config, **options):
    return play_files(config, *export(folder, first, end), state=folder / "state", **options)


def assert_same_results(out, whole):
    for name in ("metrics.parquet", "windows.parquet"):
        assert_frame_equal(pd.read_parquet(out / name), pd.read_parquet(whole / name))
    for name in ("alerts.jsonl", "triggers.jsonl"):
        assert outline(read_lines(out / name)) == outline(read_lines(whole / name))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert replay(STREAM.config, *export(folder, 0, NIGHTS), folder).open_incidents({"page"})
    return folder


@pytest.fixture(scope="module")
def twelve_days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("begun")
    add(folder, 0, 12)
    return folder


@pytest.fixture
def folder(twelve_days, tmp_path):
    shutil.copytree(twelve_days / "state", tmp_path / "state")
    return tmp_path


def test_night_by_night_with_days_sent_twice_is_one_replay(whole, tmp_path):
    for night in range(NIGHTS):
        add(tmp_path, night, night + 1)
        if night % 6 == 2:
            add(tmp_path, night, night + 1)
    add(tmp_path, 1, 2)  # Long forgotten.
    folders = ([str(tmp_path / "exports" / input)] for input in INPUTS)
    again = replay(STREAM.config, *folders, tmp_path / "out", state=tmp_path / "state")
    assert_same_results(tmp_path / "out", whole)
    assert not again.refusals.counts, "files that were added before were read again"
    assert {one["reason"] for one in read_lines(tmp_path / "out/rejected.jsonl")} == {"too_late"}


def test_the_recipe_outlives_a_kill_pages_once_and_fails_the_job(whole, folder, receiver):
    hooks = {"webhooks": {"hook": {"url": receiver.url, "severities": "page"}}}
    (folder / "baserate.yaml").write_text(yaml.safe_dump(STREAM.settings | hooks))
    command, program = (
        re.search(f"```{one}\n(.*?)```", RECIPE, re.S)[1] for one in ("sh", "python")
    )
    arguments = command.replace("\\\n", "").split()[1:]

    def run(*start):
        return subprocess.run([*start, *arguments], cwd=folder, capture_output=True).returncode

    export(folder, 12, NIGHTS)
    assert run(sys.executable, "-c", KILLED_BEFORE_THE_COMMIT) == -signal.SIGKILL
    assert not receiver.attempts
    assert run(*BASERATE) == 3
    assert_same_results(folder / "out", whole)
    pages = {one["id"] for one in read_lines(whole / "alerts.jsonl") if one["severity"] == "page"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(program, scope := {})
        Monitor("baserate.yaml", state="state", notify=True)
    assert [one.json["data"]["id"] for one in receiver.delivered] == sorted(pages)
    assert_frame_equal(scope["monitor"].daily(), pd.read_parquet(whole / "metrics.parquet"))


def test_a_receiver_that_was_down_hears_the_next_night(folder, receiver, monkeypatch):
    monkeypatch.setattr(notifier, "JOB_PATIENCE_SECONDS", 0.2)
    config = Config.model_validate(STREAM.settings | {"webhooks": {"hook": {"url": receiver.url}}})
    receiver.status = 503
    owed = add(folder, 12, 15, config, notify=True).playback.undelivered["hook"]
    monkeypatch.undo()
    receiver.status = 200
    assert not add(folder, 12, 15, config, notify=True).playback.undelivered
    assert len(receiver.delivered) == owed


def test_commands_act_on_the_folder_and_the_next_night_goes_by_them(folder, receiver, monkeypatch):
    monkeypatch.setenv("HOOK", receiver.url)
    hooks = {"webhooks": {"hook": {"url": {"env": "HOOK"}, "severities": "page"}}}
    config = Config.model_validate(STREAM.settings | hooks)
    (page,) = add(folder, 12, 15, config, notify=True).open_incidents({"page"})

    def run(*words):
        done = CliRunner().invoke(commands, [*words, f"--state={folder / 'state'}"])
        assert done.exit_code == 0, done.exception
        return done.output

    run("incident", "acknowledge", page.id, "--by=on-call")
    assert receiver.delivered[-1].json["data"]["acknowledged_by"] == "on-call"
    monkeypatch.delenv("HOOK")
    assert page.id in run("incident", "list")
    reset = re.search(r"baserate undo (\w+)", run("reference", "reset"))[1]
    assert page.id not in run("incident", "list")
    run("undo", reset)
    run("incident", "accept", page.id)
    monkeypatch.setenv("HOOK", receiver.url)
    assert not add(folder, 15, 16, config, notify=True).open_incidents({"page"})
    assert receiver.delivered[-1].json["data"]["closed_as"] == "accepted"
    verbs = [entry["verb"] for entry in json.loads(run("log", "--json"))]
    assert verbs == ["acknowledge", "reset", "undo", "accept"]


def test_a_broken_export_adds_nothing(whole, folder):
    decisions, labels = export(folder, 12, NIGHTS)
    table = pq.read_table(decisions[0])
    broken = table.set_column(table.column_names.index("score"), "score", [[7.0] * len(table)])
    pq.write_table(broken, decisions[0])
    with pytest.raises(BaserateError, match="nothing was added"):
        play_files(STREAM.config, decisions, labels, state=folder / "state")
    replay(STREAM.config, *export(folder, 12, NIGHTS), folder / "out", state=folder / "state")
    assert_same_results(folder / "out", whole)
    with pytest.raises(BaserateError, match="folder of its own"):
        replay(STREAM.config, decisions, labels, folder / "state")


def test_a_thin_night_or_an_empty_one_does_not_fail_the_job(tmp_path):
    decisions, _ = export(tmp_path, 0, 1)
    for name, text in {
        "bad.csv": "id,ts,label\nearlier,2026-01-05,1\nb,never,1\nc,never,1\n",
        "header.csv": "id,ts,label\n",
        "empty.jsonl": "",
    }.items():
        (tmp_path / name).write_text(text)
        labels = [str(tmp_path / name)]
        done = replay(STREAM.config, decisions, labels, tmp_path / "out", state=tmp_path / "state")
        decisions = [str(tmp_path / "none.jsonl")]
        Path(decisions[0]).touch()
    assert done.playback.figures["fraud"].status.totals["decisions"] == len(
        during("decisions", 0, 1)
    )
    assert len(read_lines(tmp_path / "out/rejected.jsonl")) == 2


def test_labels_that_run_ahead_do_not_have_their_hours_judged_for_good(whole, folder):
    monitor = Monitor(STREAM.config, state=folder / "state")
    monitor.add(labels=during("labels", 12, NIGHTS)).add(during("decisions", 12, NIGHTS))
    lines = read_lines(whole / "alerts.jsonl")
    assert monitor.alerts()["id"].tolist() == [line["id"] for line in lines]
    assert_frame_equal(monitor.daily(), pd.read_parquet(whole / "metrics.parquet"))


def test_serve_goes_on_from_a_job_and_a_job_from_a_killed_serve(whole, folder):
    with Driver(STREAM.settings, folder / "state") as driver:
        driver.wait()
        assert not driver.lines("alerts")
        # The first days are forgotten, and must not count again.
        driver.play([("decisions", during("decisions", 0, 1))])
        driver.play((input, during(input, day, day + 1)) for day in (12, 13) for input in INPUTS)
        driver.wait()
        assert "covariate_shift" in {line["kind"] for line in driver.lines("alerts")}
        for input in INPUTS:
            driver.post(input, during(input, 14, 15))
        driver.crash_image(folder / "killed/state")
    done = add(folder / "killed", 15, NIGHTS).playback
    expected = pd.read_parquet(whole / "metrics.parquet")
    assert_frame_equal(observed(done.daily()), observed(expected))
    assert [one.id for one in done.alerts] == [
        one["id"] for one in read_lines(whole / "alerts.jsonl")
    ]


@pytest.mark.parametrize(("days", "status"), [(3, 0), (NIGHTS, 3)])
def test_fail_on_needs_no_state(tmp_path, days, status):
    (tmp_path / "baserate.yaml").write_text(yaml.safe_dump(STREAM.settings))
    files = (
        f"--{one}={path}" for one, [path] in zip(INPUTS, export(tmp_path, 0, days), strict=True)
    )
    command = [*BASERATE, "replay", "--config=baserate.yaml", *files, "--fail-on=page"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status
