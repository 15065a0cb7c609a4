"""A slice that turns bad is found, named, explained and mended; nothing else passes for one."""

import html
import json
from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from baserate import BaserateError, Monitor
from baserate.cli import commands
from tests.support.flow import START, nightly, steady
from tests.support.pockets import POCKET, configuration, likeness, stream, tables, told, watch


@pytest.fixture(scope="module")
def rows():
    return stream(steady(18, 3_000), onset=10, end=15)


@pytest.fixture(scope="module")
def monitor(rows):
    return watch(rows, costs={"false_negative": 10})


def test_a_pocket_is_one_incident_that_names_it_within_a_day_and_ends_with_it(monitor):
    lines = told(monitor)
    first, last = lines.iloc[0], lines.iloc[-1]
    assert lines["id"].nunique() == 1
    assert (first["kind"], first["severity"]) == ("concept_shift", "page")
    assert 10 < first["day"] < 11 and "device is tv and amount is at least" in first["summary"]
    assert last["status"] == "resolved" and 15 < last["day"] < 18


def test_the_record_marks_its_page_by_the_slices_own_final_labels(monitor):
    [claim] = monitor.record("m").incidents
    assert claim.borne_out and claim.final_odds_ratio > 10


def test_its_explanation_has_the_slice_its_figures_and_its_misses(monitor, rows):
    answer = monitor.explain(told(monitor)["id"][0])
    [found] = answer["slices"]
    assert likeness(rows, found["where"]) > 0.85
    inside = duckdb.query_df(rows, "rows", f"FROM rows WHERE {found['sql']}").df()
    assert found["traffic_share"] == pytest.approx(len(inside) / len(rows), rel=0.15)
    start, end = (
        (pd.Timestamp(one) - START) / pd.Timedelta(days=1) for one in answer["period"].values()
    )
    assert (
        found["positives"]
        == inside["label"][(inside["day"] >= start) & (inside["known"] < end)].sum()
    )
    assert found["positives"] > 5 * found["expected_positives"]
    assert min(found["lost_recall_share"], found["added_cost_share"]) > 0.7
    examples = rows.set_index("id").loc[answer["examples"]]
    assert len(examples) == 20 and examples["label"].all() and examples["planted"].mean() > 0.9
    assert answer["cases"][0]["features"]["amount"] == examples["amount"].iloc[0]


def test_its_trigger_carries_a_rule_that_was_tried_on_later_decisions(monitor, rows):
    [trigger] = monitor.triggers().to_dict("records")
    stopgap = trigger["stopgap"]
    start, end = ((time - START).total_seconds() / 86_400 for time in stopgap["tried_on"])
    later = rows[rows["day"].between(start, end) & (rows["score"] < 0.3)]
    ruled = duckdb.query_df(later, "later", f"FROM later WHERE {stopgap['sql']}").df()
    assert trigger["remedy"] == "retrain" and start > 11
    assert stopgap["extra_alerts"] == pytest.approx(len(ruled), rel=0.25)
    assert stopgap["caught"] == pytest.approx(ruled["label"].sum(), rel=0.25)
    saved = 10 * stopgap["caught"] - (stopgap["extra_alerts"] - stopgap["caught"])
    assert stopgap["cost_saved"] == pytest.approx(saved, rel=0.01)


def test_the_report_draws_the_pocket_and_gives_its_rule(monitor, rows):
    [trigger] = monitor.triggers().to_dict("records")
    early = watch(rows[rows["day"] < 10.95])
    chart = early.charts(trigger["model"])[f"incident {trigger['incident']}"]
    ratios = next(one["y"] for one in chart.figure["data"] if "name" in one)
    assert "where device is tv" in chart.title
    assert ratios[10] > 5 > 2 > np.mean(ratios[:10])
    assert trigger["stopgap"]["sql"] in html.unescape(monitor.report()).partition("A stopgap.")[2]


def test_any_period_is_explained_against_the_reference_or_another(monitor, rows):
    bad, good = ({"start": f"2026-01-{day}", "end": f"2026-01-{day + 3}"} for day in (16, 20))
    assert monitor.explain(**good)["slices"] == []
    for answer in (monitor.explain(**bad), monitor.explain(**bad, baseline_start="2026-01-10")):
        assert likeness(rows, answer["slices"][0]["where"]) > 0.8
    assert (
        monitor.explain(start="2026-01-18", end="2026-01-20", baseline_start="2026-01-15")["slices"]
        == []
    )
    with pytest.raises(BaserateError, match="no sampled decisions in the period"):
        monitor.explain(start="2025-01-01", end="2025-02-01")


def test_replay_the_command_and_python_give_the_same(monitor, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = configuration(costs={"false_negative": 10})
    (tmp_path / "baserate.yaml").write_text(yaml.safe_dump(settings))
    for name, table in zip("dl", tables(rows), strict=True):
        table.to_parquet(f"{name}.parquet")

    def run(*words):
        result = CliRunner().invoke(commands, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    id = told(monitor)["id"][0]
    files = "--config=baserate.yaml", "--decisions=d.parquet", "--labels=l.parquet"
    run("replay", *files, "--out=out", "--state=state")
    written = json.loads((tmp_path / "out/explanations.jsonl").read_text())
    assert json.loads(run("explain", id, "--state=state", "--json")) == written
    expected = monitor.explain(id)
    # In a state that goes on, ids expire with the labels.
    assert written | {"cases": [], "examples": []} == expected | {"cases": [], "examples": []}
    assert set(written["examples"]).isdisjoint(rows["id"][rows["day"] < 15])
    shown = run("explain", id, *files)
    assert expected["slices"][0]["text"] in shown and expected["examples"][0] in shown


def test_verdicts_do_not_depend_on_how_far_the_input_has_run_ahead(monitor, rows):
    decisions, labels = tables(rows)
    with Monitor(configuration(costs={"false_negative": 10})) as stepwise:
        cuts = START + np.array([0, 9.5, 10.3, 10.6, 13, 19]) * np.timedelta64(86_400, "s")
        for start, end in pairwise(cuts):
            stepwise.add(
                *(one[one["ts"].between(start, end, "left")] for one in (decisions, labels))
            )
    assert told(stepwise)["summary"].tolist() == told(monitor)["summary"].tolist()


@pytest.mark.parametrize(
    ("day", "onset", "delay", "settings", "within"),
    [
        (steady(70, 100), 40, 1, {"horizon": "3d", "reference": "28d"}, 25),
        (nightly(14, 3_000), 10, 0.5, {"horizon": "2d"}, 3),
        (steady(150, 300), 70, 35, {"horizon": "90d", "reference": "28d"}, 50),
    ],
    ids=["a trickle", "a nightly batch", "slow labels"],
)
def test_a_pocket_is_named_in_streams_of_other_shapes(day, onset, delay, settings, within):
    rows = stream(day, onset, delay=delay)
    monitor = watch(rows, **settings)
    lines = told(monitor).query("kind == 'concept_shift'")
    assert lines["id"].nunique() == 1 and lines["escalations"].max() == 0
    assert 0 < lines["day"][lines["summary"].str.contains("device is tv")].min() - onset < within
    assert likeness(rows, monitor.explain(lines["id"].iloc[0])["slices"][0]["where"]) > 0.7


def test_a_slice_that_was_always_bad_is_no_news_and_hides_no_new_one():
    day, other = steady(12, 3_000), "device == 'web' and age >= 76"
    rows, later = stream(day, onset=0), stream(day, onset=10, pocket=other)
    lines = told(watch(rows.assign(label=rows["label"] | later["label"])))
    assert lines["id"].nunique() == 1 and lines["day"][0] > 10
    assert {"device", "age"} <= set(lines["features"][0]) and "is web" in lines["summary"][0]


def test_a_later_concept_shift_elsewhere_is_an_incident_of_its_own():
    day, small = steady(20, 3_000), "device == 'tv' and amount >= 140"
    rows, later = stream(day, 8, pocket=small), stream(day, 17, pocket="age >= 50", chance=0.06)
    lines = told(watch(rows.assign(label=rows["label"] | later["label"])))
    first, second = (own for _, own in lines.groupby("id", sort=False))
    assert first["summary"].str.contains("device is tv").all() and second["day"].min() > 17


def test_a_calendars_day_is_not_searched():
    rows, calendar = stream(steady(11, 3_000), onset=9, end=10), {"dates": ["2026-01-14"]}
    assert told(watch(rows, calendar=calendar)).empty


def test_one_burst_is_no_pocket():
    rows = stream(steady(11, 3_000))
    burst = rows.eval(POCKET) & rows["day"].between(9, 9.25)
    rows.loc[burst, ["day", "known", "label"]] = 9.3, 9.4, 1
    assert burst.sum() > 10 and not told(watch(rows))["summary"].str.startswith("Where").any()


def test_customers_who_repeat_with_one_outcome_make_no_pocket():
    rows = stream(steady(40, 400))
    rows = rows.loc[rows.index.repeat(np.random.default_rng(0).geometric(1 / 10, len(rows)))]
    rows = rows.assign(id=range(len(rows))).reset_index(drop=True)
    assert not told(watch(rows, reference="14d"))["summary"].str.startswith("Where").any()


def test_bursts_whose_scores_differ_make_no_pocket():
    rows, random = stream(steady(30, 1_500)), np.random.default_rng(0)
    stolen = rows[rows["label"] == 1].sample(frac=0.2, random_state=0)
    again = stolen.loc[stolen.index.repeat(6)]
    later, nudge = random.uniform(0, 0.1, len(again)), random.normal(1, 0.02, len(again))
    again = again.assign(day=again["day"] + later, known=again["known"] + later)
    rows = pd.concat(
        [
            rows,
            again.assign(
                score=again["score"] * nudge.clip(None, 1), amount=again["amount"] * nudge
            ),
        ]
    )
    monitor = watch(rows.assign(id=range(len(rows))), reference="14d")
    assert not told(monitor)["summary"].str.startswith("Where").any()


def test_where_the_reference_had_episodes_a_few_bad_days_are_no_pocket():
    day = steady(22, 2_000)
    rows = stream(day, onset=17, end=20)
    for first, device in enumerate(["web", "phone", "tv"] * 2):
        storm = stream(day, 2 * first, 2 * first + 1, f"device == '{device}'", chance=0.12)
        rows["label"] |= storm["label"]
    assert not told(watch(rows, reference="14d"))["summary"].str.startswith("Where").any()


def test_a_feature_that_moves_is_explained_by_the_values_that_have_grown():
    rows = stream(steady(11, 1_500))
    rows.loc[(rows["day"] >= 9) & (rows["age"] > 70), "device"] = "watch"
    monitor = watch(rows)
    answer = monitor.explain(told(monitor).query("kind == 'new_category'")["id"].iloc[0])
    assert answer["slices"][0]["where"] == [{"field": "device", "in": ["watch"]}]
    assert answer["slices"][0]["baseline_traffic_share"] == 0
    assert set(rows.set_index("id")["device"][answer["examples"]]) == {"watch"}
