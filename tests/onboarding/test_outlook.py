import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from baserate import Monitor
from tests.support.flow import START, events, nightly, scored, settings, steady

MODEL = {"horizon": "3d", "features": {"size": "numeric"}, "reference": {"first": "21d"}}


@pytest.fixture
def check(run):
    def on(rows):
        Path("baserate.yaml").write_text(yaml.safe_dump(settings(**MODEL)))
        for name, table in zip("dl", events(rows), strict=True):
            table.to_parquet(f"{name}.parquet")
        return run("check", "--decisions", "d.parquet", "--labels", "l.parquet").output

    return on


def in_office_hours(day):
    return day[(day % 7 < 5) & (day % 1 >= 9 / 24) & (day % 1 < 17 / 24)]


@pytest.mark.parametrize(
    ("day", "words"),
    [
        (steady(14, 100), "around the clock, every day"),
        (np.append(steady(14, 100), [-9_000, 9_000]), "around the clock, every day"),
        (in_office_hours(steady(14, 2_000)), "in 8 of the 24 hours, on weekdays"),
        (nightly(14), "in a batch about every 24 hours, which may be"),
        (nightly(14)[nightly(14) % 7 < 5], "in a batch about every 24 hours on weekdays"),
        (
            np.repeat(np.arange(4) * 7.0, 200),
            "in a batch about every 7 days",
        ),
        (np.repeat([0, 31.0], 200), "in batches, too few to show their rhythm"),
        (np.repeat(steady(40, 1), 50), "in batches at no set times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rhythm_of_each_input_is_named(check, day, words):
    said = check(scored(day, delay=7))
    assert f"decisions come {words}" in said and f"labels come {words}" in said


def test_a_short_sample_promises_nothing(check):
    said = check(scored(steady(1, 500)))
    assert "two days or more" in said and "shows in" not in said


def test_too_few_positives_are_said_to_show_nothing(check):
    assert "their odds is too small to show" in check(scored(steady(20, 10)))


def test_the_times_that_are_promised_are_those_of_a_replay(check):
    random, onset = np.random.default_rng(3), 26
    rows = scored(steady(32, 600), delay=2)
    shifted = rows["day"] >= onset
    rows["size"] = random.normal(size=len(rows)) + 0.5 * shifted
    doubled = random.random(len(rows)) < 2 * rows["score"] / (1 + rows["score"])
    rows.loc[shifted, "label"] = doubled[shifted] * 1
    promised = re.findall(r"shows in about ([\d.]+ \w+)", check(rows[rows["day"] < 20]))
    with Monitor(settings(**MODEL)) as monitor:
        opened = monitor.add(*events(rows)).alerts().groupby("kind")["at"].first()
    took = opened[["covariate_shift", "concept_shift"]] - START - pd.Timedelta(days=onset)
    assert (took / pd.to_timedelta(promised)).between(0.5, 2).all(), (took, promised)
