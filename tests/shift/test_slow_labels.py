"""Labels of any age are judged, and what is said of them proves true."""

import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.demo.simulation import ConceptShift, Miscalibration, PriorShift
from baserate.shift.detectors.features import FeatureDetector
from tests.support.traffic import DAY, ORIGIN, incidents, traffic, verdicts


def plain(days, per_day, **options):
    """With no segments, and positives common enough for a short stream to tell."""
    flow = traffic(days, per_day, **{"positive_rate": 0.08, "reference_days": 21} | options)
    flow.model["segments"] = []
    return flow


def delay(flow, positive, negative, horizon, monthly=False):
    """Each class's delay in days: a number, or one for each decision."""
    truth, end = flow.truth, flow.decisions["ts"].max()
    known = truth["ts"] + np.where(truth["label"], positive, negative) * DAY
    if monthly:
        known = known.dt.floor("D") + pd.offsets.MonthBegin() + DAY / 4
    flow.labels = truth[["id", "label"]].assign(ts=known.dt.floor("s"))[known < end]
    flow.model["labels"] = {"horizon": f"{horizon}d", "missing": "unknown"}
    return flow


def spread(flow, days):
    return days * np.random.default_rng(0).beta(1.6, 3.2, len(flow.truth))


def daily_since(monitor, start):
    rows = monitor.daily().query("segment == 'all'")
    return rows[rows["start"] >= start]


@pytest.mark.parametrize(
    ("per_day", "late", "onset", "found_by"),
    [
        (600, lambda flow: delay(flow, 30, 30, 31), 55, 88),
        (100, lambda flow: delay(flow, 90, 90, 91), 115, 219),
        (300, lambda flow: delay(flow, 20, 40, 72, monthly=True), 96, 148),
        (600, lambda flow: delay(flow, spread(flow, 30), 30, 31), 55, 69),
    ],
    ids=["30 days", "90 days and 100 a day", "monthly files", "positives first"],
)
def test_lost_ranking_is_paged_however_late_its_labels(per_day, late, onset, found_by):
    shift = ConceptShift(onset, disguise=1.3)
    monitor = late(plain(found_by + 8, per_day, shifts=[shift], seed=40)).watch()
    (found,) = incidents(monitor).itertuples()
    assert (found.kind, found.severity, found.closed > 0) == ("concept_shift", "page", False)
    assert onset < found.opened < found_by
    assert set(found.features) <= set(shift.features)
    assert monitor.triggers()["remedy"].tolist() == ["retrain"]


def test_late_labels_give_a_size_that_holds_a_calibrator_and_a_mark():
    flow = delay(plain(100, 800, shifts=[Miscalibration(45, odds=3)], seed=41), 20, 20, 21)
    monitor = flow.watch()
    assert verdicts(monitor) == [("concept_shift", "all")]
    for evidence in monitor.alerts()["evidence"]:
        assert evidence["odds_ratio_low"] < 3 < evidence["odds_ratio_high"]
    (trigger,) = monitor.triggers().itertuples()
    assert trigger.calibrator["odds_factor"] == pytest.approx(3, rel=0.3)
    record = monitor.figures("fraud").record
    (marked,) = record.incidents
    assert (marked.borne_out, marked.final_odds_ratio) == (True, pytest.approx(3, rel=0.15))
    # The weeks that ended before the first label could tell were missed, and are marked so.
    blind = [one for one in record.intervals if 52 <= (one.end - ORIGIN) / DAY <= 65]
    assert [one.held for one in blind if one.figure == "positive_rate"] == [False, False]
    for one in record.intervals:
        week = flow.truth[flow.truth["ts"].between(one.start, one.end, inclusive="left")]
        if one.figure == "precision":
            assert one.final == pytest.approx(week["label"][week["alerted"]].mean())


def test_a_short_episode_that_is_learned_of_late_is_not_stated_for_the_weeks_since():
    flow = delay(plain(72, 1_500, shifts=[Miscalibration(45, 46, odds=5)], seed=42), 20, 20, 21)
    lines = flow.watch().alerts()
    assert lines["status"].iloc[[0, -1]].tolist() == ["firing", "resolved"]
    assert set(lines["severity"]) == {"notice"}


def sooner_from_day_45(flow):
    return delay(flow, spread(flow, 14) * np.where(flow.between(45), 0.85, 1), 14, 15)


def sooner_in_one_region(flow):
    flow.model["segments"] = ["region"]
    sooner = np.where(flow.truth["region"] == "apac", 0.3, 1)
    return delay(flow, spread(flow, 14) * sooner, 14, 15)


def scored_by_rules(flow):
    score = flow.decisions["score"]
    flow.decisions["score"] = np.select([score > 0.5, score > 0.1, score > 0.01], [1, 0.5, 0.1], 0)
    return flow


def scored_alike(flow):
    flow.decisions = flow.decisions.assign(score=0.3, action="allow")
    return delay(flow, 1, 1, 2)


def with_customers_who_repeat(flow):
    visits = np.random.default_rng(0).geometric(1 / 4, len(flow.truth)) * (
        flow.truth.index % 4 == 0
    )
    rows = flow.truth.index.repeat(visits)
    wait = spread(flow, 14)[rows]
    flow.decisions, flow.truth = (
        one.loc[rows].reset_index(drop=True).assign(id=np.arange(len(rows)))
        for one in (flow.decisions, flow.truth)
    )
    return delay(flow, wait, 14, 15)


@pytest.mark.parametrize(
    "bend",
    [
        sooner_from_day_45,
        sooner_in_one_region,
        scored_by_rules,
        scored_alike,
        with_customers_who_repeat,
    ],
)
def test_a_stream_with_no_shift_opens_nothing_and_is_estimated_well(bend):
    flow = bend(plain(60, 2_000, seed=43))
    monitor = flow.watch()
    assert verdicts(monitor) == []
    estimated = daily_since(monitor, ORIGIN + 53 * DAY)["positive_rate_estimate"].mean()
    assert estimated == pytest.approx(flow.truth["label"][flow.between(53)].mean(), rel=0.2)


def test_a_model_that_is_retrained_daily_is_judged_across_its_versions():
    shifts = [PriorShift(24, 27, odds=4), ConceptShift(33, disguise=1.3)]
    flow = plain(40, 1_500, shifts=shifts, seed=44, horizon_days=2)
    flow.decisions["model_version"] = (flow.decisions["ts"] - ORIGIN).dt.days
    monitor = flow.watch()
    assert [kind for kind, _ in verdicts(monitor)] == [
        "version_changed",
        "prior_shift",
        "concept_shift",
    ]
    assert monitor.triggers()["remedy"].tolist()[-1] == "retrain"


def test_a_version_that_served_for_a_day_is_judged_when_its_labels_come():
    flow = plain(64, 1_500, shifts=[ConceptShift(40, 41, disguise=2)], seed=45)
    flow.decisions["model_version"] = np.where(flow.between(40, 41), "v2", "v1")
    found = incidents(delay(flow, 15, 15, 16).watch()).query("kind == 'concept_shift'")
    assert found["severity"].tolist() == ["page"]
    assert (found["onset"].iloc[0] - ORIGIN) / DAY == pytest.approx(40, abs=1)


def test_an_incident_agrees_with_the_daily_rows_and_pages_again_when_much_worse():
    shifts = [Miscalibration(24, 32, odds=2), Miscalibration(32, odds=15)]
    flow = plain(36, 3_000, shifts=shifts, seed=46, horizon_days=1)
    settings = {
        "models": {"fraud": flow.model},
        "inputs": {"decisions": {"fields": {"amount": "amount"}}},
    }
    with Monitor(settings) as monitor:
        lines = monitor.add(flow.decisions, flow.labels).alerts()
    assert lines["id"].nunique() == 1
    worse = lines[lines["escalations"] == 1].iloc[0]
    assert (worse["severity"], worse["summary"][:22]) == ("page", "It has got much worse.")
    assert 32 < (worse["at"] - ORIGIN) / DAY < 33

    def cost(rows):
        return 1000 * rows["cost_estimate"].sum() / rows["decisions"].sum()

    daily, said = monitor.daily(), lines.iloc[-1]["evidence"]
    assert said["reference_cost_per_1000"] == pytest.approx(cost(daily[:21]), rel=0.02)
    assert said["cost_per_1000"] == pytest.approx(cost(daily[32:]), rel=0.5)
    assert said["cost_per_1000"] > 3 * said["reference_cost_per_1000"]


def test_scores_that_have_become_too_bold_are_recalibrated_and_not_retrained():
    flow = plain(34, 3_000, seed=47, horizon_days=1)
    odds = flow.decisions["score"] / (1 - flow.decisions["score"])
    flow.decisions.loc[flow.between(24), "score"] = odds**1.6 / (1 + odds**1.6)
    flow.decisions["model_version"] = np.where(flow.between(24), "v2", "v1")
    monitor = flow.watch(features={})
    assert "follow the scores less" in incidents(monitor)["summary"].iloc[-1]
    assert monitor.triggers()["remedy"].tolist() == ["recalibrate"]


def test_a_few_trial_records_do_not_become_the_reference():
    flow = plain(50, 300, seed=48, reference_days=14)
    flow.decisions = flow.decisions[flow.between(30) | (flow.decisions.index < 5)]
    status = flow.watch().figures("fraud").status
    assert (status.reference_start - ORIGIN) / DAY >= 28
    assert status.reference in ("maturing", "ready")


def test_a_fault_in_one_detector_stops_neither_the_others_nor_the_counting(monkeypatch, caplog):
    update = FeatureDetector.update

    def failing(self, step, explained):
        if 15 <= (step.now - ORIGIN.timestamp() // 3600) // 24 < 18:
            raise IndexError
        return update(self, step, explained)

    monkeypatch.setattr(FeatureDetector, "update", failing)
    flow = plain(21, 1_000, shifts=[PriorShift(16, odds=4)], reference_days=14)
    monitor = flow.watch()
    found = incidents(monitor)
    assert found["kind"].tolist() == ["monitor_error", "prior_shift"]
    assert (found["opened"][1] < 18, found["closed"][0]) == (True, pytest.approx(19, abs=0.1))
    assert monitor.daily()["decisions"].sum() == len(flow.decisions)
    assert caplog.text.count("Traceback") == 1
    caplog.clear()
