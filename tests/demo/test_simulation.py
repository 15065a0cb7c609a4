import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from baserate.config import load_config
from baserate.demo.simulation import (
    ConceptShift,
    CovariateShift,
    LabelStall,
    Miscalibration,
    PriorShift,
    simulate,
)


def halves(*shifts):
    """The truth before and after day 10 of 20."""
    stream = simulate(20, 10_000, shifts=shifts)
    truth = stream.truth.to_pandas()
    truth["velocity"] = stream.decisions.flatten()["features.velocity"].to_numpy()
    late = truth["ts"] >= pd.Timestamp(stream.time_of(10), unit="us", tz="UTC")
    return truth[~late], truth[late]


def observed_over_expected(truth):
    return truth["label"].sum() / truth["score"].sum()


def auc(truth):
    return roc_auc_score(truth["label"], truth["score"])


def test_a_seed_gives_one_stream():
    assert simulate(3, 200).decisions == simulate(3, 200).decisions
    assert simulate(3, 200).decisions != simulate(3, 200, seed=1).decisions


def test_the_model_is_calibrated_until_a_shift_is_planted():
    truth = pd.concat(halves())
    for _, band in truth.groupby(pd.cut(truth["score"], [0, 0.03, 0.3, 1])):
        assert observed_over_expected(band) == pytest.approx(1, abs=0.1)


def test_a_prior_shift_changes_the_rate_in_its_segment_and_keeps_the_ranking():
    before, after = halves(PriorShift(10, segment="region=eu", odds=3))
    ratio = after.groupby("region")["label"].mean() / before.groupby("region")["label"].mean()
    assert ratio["eu"] == pytest.approx(2.9, rel=0.15)
    assert ratio["us"] == pytest.approx(1, rel=0.15)
    assert auc(after.query("region == 'eu'")) == pytest.approx(auc(before), abs=0.015)


def test_a_covariate_shift_moves_its_feature_and_keeps_the_calibration():
    before, after = halves(CovariateShift(10, feature="velocity"))
    assert after["velocity"].median() > 1.5 * before["velocity"].median()
    assert observed_over_expected(after) == pytest.approx(1, abs=0.06)


def test_a_concept_shift_degrades_the_ranking():
    before, after = halves(ConceptShift(10))
    assert auc(after) < auc(before) - 0.15


def test_miscalibration_changes_outcomes_and_not_scores():
    before, after = halves(Miscalibration(10))
    assert after["score"].mean() == pytest.approx(before["score"].mean(), rel=0.08)
    assert observed_over_expected(after) > 1.7


def test_a_stall_holds_labels_back_and_loses_none():
    stalled = simulate(10, 2_000, shifts=[LabelStall(4, 6)])
    times = stalled.labels["ts"].cast("int64").to_numpy()
    assert not np.any((times >= stalled.time_of(4)) & (times < stalled.time_of(6)))
    assert len(stalled.labels) == len(simulate(10, 2_000).labels)


def test_labels_follow_their_decisions_within_the_horizon():
    stream = simulate(10, 2_000, horizon_days=3)
    joined = stream.labels.to_pandas().merge(stream.truth.to_pandas(), on="id")
    assert len(joined) == len(stream.labels) > 0
    assert (joined["ts_x"] - joined["ts_y"]).between(pd.Timedelta(0), pd.Timedelta("3D")).all()
    assert (joined["label_x"] == joined["label_y"]).all()


def test_the_written_configuration_loads(tmp_path):
    stream = simulate(2, 100)
    stream.write(tmp_path)
    assert load_config(tmp_path / "baserate.yaml") == stream.config
