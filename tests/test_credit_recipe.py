"""docs/recipes/credit.md, run as it is written, and held against the loans' own outcomes."""

import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from typer.testing import CliRunner

from baserate.cli import commands
from tests.outputs.test_report import words

RECIPE = (Path(__file__).parents[1] / "docs/recipes/credit.md").read_text()
START, DAYS, WORSE_FROM = pd.Timestamp("2026-01-01", tz="UTC"), 90, 60


def loans(count=24_000, seed=0):
    """From `WORSE_FROM` the odds of default double, and one group is always scored as riskier."""
    random = np.random.default_rng(seed)
    day, gender = np.sort(random.uniform(0, DAYS, count)), random.choice(["f", "m"], count)
    score = expit(random.normal(-2.6, 0.9, count) + 0.5 * (gender == "m"))
    table = pd.DataFrame({"id": range(count), "score": score, "gender": gender})
    return table.assign(
        ts=START + pd.to_timedelta(day, "D").round("s"),
        action=np.where(score > 0.2, "decline", "approve"),
        amount=random.lognormal(8, 0.5, count).round(),
        bad=random.random(count) < expit(logit(score) + np.log(2) * (day >= WORSE_FROM)),
        age=pd.to_timedelta(44 * random.beta(1.5, 2.5, count), "D").round("s"),
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("credit"), loans()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", RECIPE, re.DOTALL))
    approved = table[table["action"] == "approve"]
    defaults = approved.assign(ts=approved["ts"] + approved["age"], label=1)[approved["bad"]]
    defaults = defaults[defaults["ts"] < table["ts"].max()]
    with contextlib.chdir(folder):
        Path("baserate.yaml").write_text(blocks["yaml"])
        table.drop(columns=["bad", "age"]).to_csv("applications.csv", index=False)
        defaults[["id", "ts", "label"]].to_csv("defaults.csv", index=False)
        done = CliRunner().invoke(commands, shlex.split(blocks["sh"])[1:])
        assert done.exit_code == 0, done.output
        exec(blocks["python"], made := {})
    return folder / "out", approved, made


def test_the_bad_rate_is_set_against_the_scores(run):
    out, approved, made = run
    windows = made["windows"].query("segment == model_version == 'all'").set_index("window")
    matured, recent = windows.loc["matured"], windows.loc["28d"]
    old, new = (approved[approved["ts"].between(one.start, one.end)] for one in (matured, recent))
    assert matured["approved_bad_rate"] == pytest.approx(old["bad"].mean())
    assert matured["actual_to_expected"] == pytest.approx(old["bad"].sum() / old["score"].sum())
    assert recent["approved_mean_score"] == pytest.approx(new["score"].mean())
    assert recent["approved_bad_rate_low"] < new["bad"].mean() < recent["approved_bad_rate_high"]
    assert (recent["precision_low"], recent["precision_high"]) == (0, 1)
    assert "Among the approved" in words((out / "report.html").read_text())


def test_vintages_are_exact_so_far_and_forecast_beyond(run):
    out, approved, _ = run
    curves = pd.read_parquet(out / "vintages.parquet")
    months = dict(iter(approved.groupby(approved["ts"].dt.strftime("%Y-%m"))))
    final = pd.Series(
        (months[month]["bad"] & (months[month]["age"] <= pd.Timedelta(days=age))).mean()
        for month, age in zip(curves["vintage"], curves["age_days"], strict=True)
    )
    known = curves["bad_rate"].notna()
    assert set(curves["vintage"]) == set(months) and 0.5 < known.mean() < 0.9
    assert curves["bad_rate"][known].to_numpy() == pytest.approx(final[known])
    assert curves["bad_rate_estimate"][known].to_numpy() == pytest.approx(final[known])
    held = final.between(curves["bad_rate_low"] - 1e-9, curves["bad_rate_high"] + 1e-9)
    assert held[~known].mean() > 0.8


def test_the_rules_fire_on_what_was_planted(run):
    lines = pd.read_json(run[0] / "alerts.jsonl", lines=True)
    fired = lines.query("kind == 'rule' and status == 'firing'")
    assert set(fired["segment"]) == {"all", "gender=m"}
    days = (pd.to_datetime(fired.query("segment == 'all'")["at"]) - START).dt.days
    assert WORSE_FROM < days.min() < DAYS
