"""docs/tutorial.md, run as it is written, on the flights that the example builds."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config import load_config
from tests.support.serve import read_lines

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


def run(line):
    """Returns what baserate printed."""
    line, _, target = line.partition(" > ")
    program, *words = shlex.split(line)
    if program == "python":
        command = [sys.executable, ROOT / words[0], *words[1:]]
        subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    elif program == "cd":
        os.chdir(*words)
    elif program == "baserate":
        done = CliRunner().invoke(commands, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        if target:
            Path(target).write_text(done.stdout)
        return done.output
    return ""


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    printed, made = "", {}
    with contextlib.chdir(tmp_path_factory.mktemp("tutorial")):
        for language, block in BLOCKS:
            if language == "sh":
                for line in block.replace("\\\n", "").splitlines():
                    listed = re.findall(r"^([0-9a-f]{16})  page", printed, re.MULTILINE)
                    printed += run(line.replace("$INCIDENT", "".join(listed)))
            elif language == "yaml":
                Path("baserate.yaml").write_text(block)
            elif language == "python":
                exec(block, made)
        return SimpleNamespace(folder=Path.cwd(), printed=printed, **made)


def test_the_model_ranks_and_no_label_comes_before_its_decision(followed):
    known = pd.read_parquet(followed.folder / "labels.parquet")
    flights = followed.flights.merge(known[["id", "ts"]], on="id", suffixes=("", "_known"))
    assert (flights["ts_known"] > flights["ts"]).all()
    assert roc_auc_score(flights["label"], flights["score"]) > 0.65
    ours, years = (
        load_config(folder / "baserate.yaml").models["flights"]
        for folder in (followed.folder, ROOT / "examples/flights")
    )
    assert (ours.features, ours.costs) == (years.features, years.costs)


def test_one_carrier_pages_and_the_explanation_finds_chicago(followed):
    lines = read_lines(followed.folder / "out/alerts.jsonl")
    assert {(one["kind"], one["segment"], one["severity"]) for one in lines} == {
        ("prior_shift", "carrier=AA", "page")
    }
    low, high = map(int, re.search(r"distance is from (\d+) to (\d+)", followed.printed).groups())
    places = followed.flights[followed.flights["distance"].between(low, high)]["dest"]
    assert places.mode().tolist() == ["ORD"] == followed.places.index[:1].tolist()


def test_the_calibrator_catches_more_for_less_on_days_that_it_never_saw(followed):
    assert followed.after["caught"] > 1.5 * followed.before["caught"]
    assert followed.after["cost"] < followed.before["cost"]
