"""One incident per cause, of its kind and in its segment; and none without a cause."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from baserate.demo.simulation import (
    ConceptShift,
    CovariateShift,
    LabelStall,
    Miscalibration,
    PriorShift,
)
from tests.support.traffic import DAY, ORIGIN, incidents, traffic, verdicts


def busy(**options):
    return traffic(**{"days": 34, "per_day": 8_000, "reference_days": 21} | options)


@pytest.mark.parametrize(
    ("shift", "within_days", "remedy"),
    [
        (PriorShift(26.3), 1, "recalibrate"),
        (PriorShift(26.3, segment="region=us", odds=4), 1, "recalibrate"),
        (CovariateShift(26.3), 0.2, None),
        (CovariateShift(26.3, segment="product=wallet", feature="velocity"), 0.3, None),
        (ConceptShift(26.3), 2, "retrain"),
        (Miscalibration(26.3), 2, "recalibrate"),
    ],
    ids=str,
)
def test_a_shift_is_named_placed_and_given_its_remedy(shift, within_days, remedy):
    monitor = busy(shifts=[shift], seed=21).watch()
    (found,) = incidents(monitor).itertuples()
    assert (found.kind, found.segment, found.status != "resolved") == (
        shift.kind,
        shift.segment,
        True,
    )
    assert shift.start_day < found.opened < shift.start_day + within_days
    assert abs((found.onset - ORIGIN) / DAY - shift.start_day) < within_days
    if isinstance(shift, CovariateShift):
        assert found.features == [shift.feature]
    triggers = monitor.triggers()[["remedy", "segment", "incident"]].to_numpy().tolist()
    assert triggers == ([[remedy, shift.segment, found.id]] if remedy else [])


def test_a_prior_shift_states_the_new_rate():
    flow = busy(shifts=[PriorShift(26)], seed=22)
    (found,) = incidents(flow.watch()).itertuples()
    assert found.evidence["positive_rate"] == pytest.approx(
        flow.truth["label"][flow.between(26)].mean(), rel=0.4
    )
    assert found.severity == "page"


def test_several_causes_are_told_apart_and_each_ends_with_its_cause():
    shifts = [
        CovariateShift(23, 26),
        PriorShift(25, segment="region=eu", odds=4),
        LabelStall(30, 31),
    ]
    found = incidents(busy(shifts=shifts, seed=23).watch())
    assert found[["kind", "segment"]].to_numpy().tolist() == [
        [one.kind, one.segment] for one in shifts
    ]
    assert found["closed"].tolist() == pytest.approx([27.5, np.nan, 31.1], abs=1, nan_ok=True)


def test_no_calibrator_is_fitted_on_positives_alone():
    flow = traffic(26, 3_000, shifts=[PriorShift(19, odds=4)])
    monitor = flow.watch(labels={"horizon": "4d", "missing": "unknown"})
    assert [kind for kind, _ in verdicts(monitor)] == ["only_positive_labels", "prior_shift"]
    assert monitor.triggers().empty


def test_one_bad_day_triggers_nothing():
    monitor = busy(shifts=[PriorShift(26, 27, odds=5)], seed=24).watch()
    assert verdicts(monitor) == [("prior_shift", "all")]
    assert monitor.triggers().empty


def with_many_segments(flow, count=1_000):
    weights = 1 / np.arange(10, count + 10)
    flow.decisions["shop"] = np.random.default_rng(0).choice(
        count, len(flow.decisions), p=weights / weights.sum()
    )
    flow.model["segments"] = ["shop"]


def with_daylight_saving(flow):
    flow.decisions["hour"] = flow.decisions["ts"].dt.hour + 0.0
    flow.decisions["dawn"] = np.where(flow.decisions["hour"].between(5, 6), np.nan, 1.0)
    flow.model["features"] |= {"hour": "numeric", "dawn": "numeric"}
    for table in (flow.decisions, flow.labels):
        table.loc[table["ts"] > ORIGIN + 27 * DAY, "ts"] -= pd.Timedelta(hours=1)


def with_fraud_in_bursts(flow):
    """A stolen card is used several times within hours."""
    random, stolen = np.random.default_rng(0), flow.truth["id"][flow.truth["label"] == 1]
    parts = [(flow.decisions, flow.labels)]
    for use in range(8):
        stolen = stolen.sample(frac=0.15 if use == 0 else 0.85, random_state=use)
        later = pd.Timedelta(minutes=random.uniform(5, 120))
        again = (table[table["id"].isin(stolen)] for table in (flow.decisions, flow.labels))
        parts.append(
            tuple(
                table.assign(id=table["id"] + f"-{use}", ts=table["ts"] + later) for table in again
            )
        )
    flow.decisions, flow.labels = (
        pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)
    )


def with_labels_in_weekday_files(flow):
    day = np.ceil((flow.labels["ts"] - ORIGIN) / DAY - 0.3)
    day += np.where(day % 7 >= 5, 7 - day % 7, 0)
    late = np.random.default_rng(0).uniform(0, 0.08, 60)[day.astype(int)]
    flow.labels = flow.labels.assign(ts=(ORIGIN + (day + 0.3 + late) * DAY).dt.floor("s"))[day < 34]


def with_nothing_but_identical_rows(flow):
    flow.decisions = flow.decisions.assign(
        score=0.01, action="allow", device="ios", amount=1.0, velocity=None
    )
    flow.labels = flow.decisions[["id", "ts"]].assign(label=0)


@pytest.mark.parametrize(
    "bend",
    [
        lambda flow: None,
        with_many_segments,
        with_daylight_saving,
        with_labels_in_weekday_files,
        with_nothing_but_identical_rows,
    ],
)
def test_steady_traffic_is_left_alone(bend):
    flow = busy(seed=25)
    bend(flow)
    assert verdicts(flow.watch()) == []


def test_fraud_in_bursts_stays_within_the_budget_of_one_false_alarm_a_month():
    alarms, seeds = [], range(25, 29)
    for seed in seeds:
        flow = busy(seed=seed)
        with_fraud_in_bursts(flow)
        flow.decisions = flow.decisions[flow.between(0, 34)]
        flow.labels = flow.labels[flow.labels["ts"] < ORIGIN + 34 * DAY]
        alarms += verdicts(flow.watch())
    assert len(alarms) <= len(seeds)


def test_a_shift_in_one_of_many_segments_is_placed():
    flow = busy(seed=26)
    with_many_segments(flow, 150)
    flow.decisions.loc[flow.between(26) & (flow.decisions["shop"] == 3), "distance_km"] *= 20
    assert verdicts(flow.watch()) == [("covariate_shift", "shop=3")]


def test_a_tiny_move_in_a_great_many_rows_is_no_incident():
    flow = traffic(4, 250_000, reference_days=3, horizon_days=1)
    flow.decisions.loc[flow.between(3), "distance_km"] *= np.exp(0.01 * 1.3)
    assert verdicts(flow.watch()) == []


def test_a_segment_with_eight_rows_has_insufficient_data():
    flow = traffic(20, 1_000)
    odd = flow.decisions.index[::2_500][:8]
    flow.decisions.loc[odd, ["region", "score", "velocity"]] = "antarctica", 0.99, 1e6
    monitor = flow.watch()
    assert "region=antarctica" not in monitor.figures("fraud").status.judged_segments
    assert verdicts(monitor) == []


def change(column, value, share=1.0):
    def bend(flow):
        rows = flow.between(20) & (np.random.default_rng(0).random(len(flow.decisions)) < share)
        flow.decisions[column] = flow.decisions.get(
            column, pd.Series(None, flow.decisions.index, object)
        ).mask(rows, value)

    return bend


def lower_threshold(flow):
    flow.decisions.loc[flow.between(20) & (flow.decisions["score"] > 0.02), "action"] = "review"


def stop_for_an_hour(flow):
    flow.decisions = flow.decisions[~flow.between(20.5, 20.5 + 1 / 24)]


def stop_across_the_turn_of_an_hour(flow):
    flow.decisions = flow.decisions[~flow.between(20.52, 20.52 + 1 / 24)]


def lose_a_region(flow):
    flow.decisions = flow.decisions[~(flow.between(20) & (flow.decisions["region"] == "apac"))]


def lose_most_traffic(flow):
    flow.decisions = flow.decisions[~flow.between(20) | (flow.decisions.index % 10 == 0)]


def label_half(flow):
    flow.labels = flow.labels[
        (flow.labels["ts"] < ORIGIN + 20 * DAY) | (flow.labels.index % 2 == 0)
    ]


@pytest.mark.parametrize(
    ("bend", "kind", "segment", "features"),
    [
        (change("velocity", np.nan, 0.5), "feature_missing", "all", ["velocity"]),
        (change("device", "watch", 0.2), "new_category", "all", ["device"]),
        (change("degraded", "queue full", 0.3), "degraded_decisions", "all", []),
        (change("action", "allow"), "alert_rate_changed", "all", []),
        (lower_threshold, "alert_rate_changed", "all", []),
        (stop_for_an_hour, "decisions_stopped", "all", []),
        (stop_across_the_turn_of_an_hour, "decisions_stopped", "all", []),
        (lose_a_region, "decisions_stopped", "region=apac", []),
        (lose_most_traffic, "volume_changed", "all", []),
        (label_half, "label_coverage_changed", "all", []),
    ],
)
def test_an_operational_fault_is_not_called_drift(bend, kind, segment, features):
    flow = traffic(24, 6_000, label_negatives=bend is not stop_for_an_hour, seed=27, horizon_days=2)
    bend(flow)
    found = incidents(flow.watch())
    assert found[["kind", "segment", "features"]].to_numpy().tolist() == [[kind, segment, features]]
    assert 20 < found["opened"][0] < 22.5


def test_a_rare_new_category_is_counted_and_no_incident():
    flow = traffic(24, 3_000)
    change("device", "watch", 0.005)(flow)
    monitor = flow.watch()
    device = monitor.figures("fraud").distributions("7d")["device"]
    watch = device.bins.index("watch")
    assert (device.reference[watch], device.current[watch]) == (
        0,
        (flow.decisions["device"] == "watch").sum(),
    )
    assert verdicts(monitor) == []


def test_null_features_leave_the_rest_judged():
    flow = traffic(22, 3_000, shifts=[CovariateShift(19)])
    flow.decisions["velocity"] = np.nan
    flow.decisions.loc[::3, "distance_km"] = np.nan
    monitor = flow.watch()
    assert monitor.figures("fraud").status.always_null_features == ["velocity"]
    assert incidents(monitor)["features"].tolist() == [["distance_km"]]
    assert monitor.figures("fraud").feature_drift("24h")["feature"][0] == "distance_km"


def test_a_model_whose_only_feature_is_always_null_is_still_judged():
    flow = traffic(20, 3_000, shifts=[PriorShift(17, odds=4)])
    assert verdicts(flow.watch(features={"absent": "numeric"})) == [("prior_shift", "all")]


def test_scores_that_only_rank_are_judged_and_get_no_calibration_figures():
    flow = busy(shifts=[PriorShift(26)], seed=34)
    flow.decisions["score"] = (600 + 40 * logit(flow.decisions["score"])).round().clip(0, 999)
    monitor = flow.watch(score={"kind": "ranking", "range": [0, 999]})
    assert verdicts(monitor) == [("prior_shift", "all")]
    assert monitor.daily()["ece"].isna().all()
    assert monitor.daily()["roc_auc"][:100].mean() > 0.9


def test_alerts_beyond_the_review_capacity_page():
    flow = traffic(5, 3_000)
    assert verdicts(flow.watch(review_capacity=40)) == [("review_capacity_exceeded", "all")]
    assert verdicts(flow.watch(review_capacity=400)) == []


def test_a_planned_threshold_change_is_a_notice_and_no_shift():
    flow = traffic(30, 6_000, seed=28)
    flow.decisions["policy_version"] = np.where(flow.between(20), "p2", "p1")
    flow.decisions.loc[flow.between(20) & (flow.decisions["score"] < 0.3), "action"] = "allow"
    kept = flow.decisions["id"][(flow.decisions["action"] == "review") | (flow.truth["label"] == 1)]
    flow.labels = flow.labels[flow.labels["id"].isin(kept)]
    found = incidents(flow.watch())
    assert found[["kind", "severity", "status"]].to_numpy().tolist() == [
        ["version_changed", "notice", "resolved"]
    ]


def test_a_better_calibrated_successor_is_no_concept_shift():
    flow = traffic(32, 6_000, seed=29)
    old = ~flow.between(20)
    flow.decisions.loc[old, "score"] = expit(logit(flow.decisions["score"][old]) + 1.5)
    flow.decisions.loc[~old, "model_version"] = "v2"
    assert verdicts(flow.watch()) == [("version_changed", "all")]


def test_a_model_retrained_weekly_is_still_judged():
    flow = busy(days=38, shifts=[ConceptShift(31)], seed=30)
    flow.decisions["model_version"] = (flow.decisions["ts"] - ORIGIN).dt.days // 7
    found = incidents(flow.watch()).query("kind != 'version_changed'")
    assert found["kind"].tolist() == ["concept_shift"]
    assert 31 < found["opened"].iloc[0] < 33


def test_the_reference_is_used_from_a_few_days_on_and_says_how_far_it_is():
    flow = traffic(7, 5_000, reference_days=28, shifts=[CovariateShift(5.5, deviations=1.5)])
    monitor = flow.watch()
    status = monitor.figures("fraud").status
    assert (status.reference, round(status.reference_progress, 2)) == ("learning", 0.25)
    assert verdicts(monitor) == [("covariate_shift", "all")]


@pytest.mark.parametrize("shifts", [[], [CovariateShift(0)]])
def test_a_validation_file_shows_a_shift_that_was_there_from_the_start(tmp_path, shifts):
    validation = traffic(7, 5_000, seed=31)
    scored = validation.decisions.drop(columns=["id", "ts", "model", "action"])
    scored.assign(label=validation.truth["label"]).to_parquet(tmp_path / "validation.parquet")
    monitor = traffic(12, 5_000, shifts=shifts, seed=32).watch(
        reference={"file": tmp_path / "validation.parquet"}
    )
    assert verdicts(monitor) == [(one.kind, "all") for one in shifts]


def test_decisions_before_the_reference_are_counted_and_not_judged():
    flow = traffic(24, 3_000, shifts=[CovariateShift(5, 8, deviations=3)])
    monitor = flow.watch(reference={"from": str(ORIGIN + 9 * DAY), "to": str(ORIGIN + 20 * DAY)})
    assert monitor.daily().query("segment == 'all'")["decisions"].sum() == len(flow.decisions)
    assert verdicts(monitor) == []


def test_a_missed_policy_asks_for_another_threshold():
    flow = traffic(26, 6_000, seed=33)
    flow.decisions["amount"] = 1.0
    monitor = flow.watch(
        costs={"false_positive": 1, "false_negative": 50}, policy={"goal": "least_cost"}
    )
    (trigger,) = monitor.triggers().itertuples()
    assert (trigger.remedy, trigger.threshold) == ("rethreshold", pytest.approx(1 / 51, rel=0.5))
    assert flow.watch(policy={"goal": "least_cost"}).triggers().empty
    flow.decisions["amount"] = 5.0
    scaled = {"decisions": {"fields": {"amount": "amount"}}}
    (trigger,) = flow.watch(scaled, policy={"goal": "least_cost"}).triggers().itertuples()
    assert trigger.threshold == pytest.approx(1 / 46, rel=0.5)


def test_a_slide_of_a_weak_models_only_feature_is_not_taken_for_a_flood_of_positives():
    flow, random = traffic(17, 2_500, horizon_days=1), np.random.default_rng(0)
    driver = random.normal(size=len(flow.truth)) + flow.between(16)
    score = expit(1.5 * driver - 4.2)
    flow.decisions = flow.decisions[["id", "ts"]].assign(driver=driver, score=score)
    label = (random.random(len(score)) < score) * 1
    flow.labels = flow.decisions[["id", "ts"]].assign(
        label=label, ts=lambda rows: rows["ts"] + DAY / 2
    )
    monitor = flow.watch(segments=[], features={"driver": "numeric"}, threshold=0.2)
    assert incidents(monitor)[["kind", "features"]].to_numpy().tolist() == [
        ["covariate_shift", ["driver"]]
    ]
