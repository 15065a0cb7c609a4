"""The engine gives one result, however its input is cut, ordered or interrupted."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from baserate.config import Config
from baserate.config.time import DAY, HOUR
from baserate.demo.simulation import START, ConceptShift, CovariateShift, LabelStall, simulate
from baserate.engine.evaluator import Evaluator
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.parser import Parser
from baserate.events.rows import Batch
from baserate.incidents.events import IncidentEvent
from baserate.join.join import Join
from baserate.runtime.playback import Playback

DAYS = 26
SHIFTS = [CovariateShift(15, 17), LabelStall(18, 19), ConceptShift(20)]


@pytest.fixture(scope="module")
def stream():
    return simulate(
        DAYS, 5_000, shifts=SHIFTS, horizon_days=3, reference_days=10, positive_rate=0.05
    )


def parsed(stream):
    parser = Parser(stream.config)
    return merge(
        parser.table(input, getattr(stream, input), input) for input in ("decisions", "labels")
    )


def between(batch, start, end):
    def cut(tables):
        times = tables["fraud"]["ts"].to_numpy()
        return {"fraud": tables["fraud"].filter((times >= START + start) & (times < START + end))}

    return Batch(cut(batch.decisions), cut(batch.labels))


def played(config, batch, keep_detail=False):
    with closing(Playback(config, lambda _: None, keep_detail)) as playback:
        playback.play([batch])
    return playback


@pytest.fixture(scope="module")
def whole(stream):
    playback = played(stream.config, parsed(stream))
    assert {alert.kind for alert in playback.alerts} == {shift.kind for shift in SHIFTS}
    assert playback.triggers
    return playback


def configured(stream, **changes):
    return Config.model_validate(
        {"models": {"fraud": stream.settings["models"]["fraud"] | changes}}
    )


def run(evaluator, join, batch, ends, start=0):
    """Feed the evaluator step by step, and restore it from a snapshot now and then."""
    lines = []
    for step, end in enumerate(ends):
        for changes in join.apply(between(batch, start, end), START + start).changes.values():
            evaluator.count(changes)
        lines += evaluator.advance(min(START + end, evaluator.clock), START + start)
        if step % 7 == 0:
            evaluator = Evaluator(evaluator.classifier, evaluator.snapshot())
        start = end
    return evaluator, lines


def test_small_steps_and_restarts_give_the_same_alerts_and_rows(stream, whole, tmp_path):
    ends = [
        HOUR,
        *np.sort(np.random.default_rng(0).integers(HOUR, DAYS * DAY, 45)).tolist(),
        DAYS * DAY,
    ]
    evaluator = Evaluator(stream.config.classifiers["fraud"])
    evaluator, lines = run(evaluator, Join(stream.config, tmp_path), parsed(stream), ends)
    assert [line for line in lines if isinstance(line, IncidentEvent)] == whole.alerts
    assert [line.id for line in lines if not isinstance(line, IncidentEvent)] == [
        one.id for one in whole.triggers
    ]
    pd.testing.assert_frame_equal(evaluator.figures.daily(), whole.daily())


def test_an_input_cut_short_gives_the_same_alerts_up_to_the_cut(stream, whole):
    cut = 22 * DAY + HOUR // 2
    short = played(stream.config, between(parsed(stream), 0, cut))
    assert short.alerts == [
        alert for alert in whole.alerts if alert.at.timestamp() * 1e6 <= START + cut
    ]


def test_rolling_up_and_archiving_change_no_daily_row():
    stream = simulate(70, 300, horizon_days=3)
    rolled, detailed = (played(stream.config, parsed(stream), keep) for keep in (False, True))
    assert len(rolled.figures["fraud"].every(7 * DAY)) < len(
        detailed.figures["fraud"].every(7 * DAY)
    )
    pd.testing.assert_frame_equal(rolled.daily(), detailed.daily())


def test_live_windows_move_on_through_a_silence(stream, tmp_path):
    evaluator = Evaluator(stream.config.classifiers["fraud"])
    evaluator, _ = run(evaluator, Join(stream.config, tmp_path), parsed(stream), [3 * DAY])
    evaluator.catch_up(evaluator.clock)
    evaluator.advance(START + 3 * DAY + 5 * HOUR, 0)
    assert set(evaluator.figures.windows()["window"]) == {"24h", "7d"}


def test_a_new_alert_action_is_taken_and_a_changed_one_refused(stream, tmp_path):
    evaluator = Evaluator(stream.config.classifiers["fraud"])
    evaluator, _ = run(evaluator, Join(stream.config, tmp_path), parsed(stream), [3 * DAY])

    def reopened(*actions):
        classifier = configured(stream, alert_actions=actions).classifiers["fraud"]
        return Evaluator(classifier, evaluator.snapshot())

    assert reopened("review", "block").figures.daily().equals(evaluator.figures.daily())
    with pytest.raises(BaserateError, match="alert_actions"):
        reopened("block")


def test_a_reset_accepts_the_new_normal_and_outlives_a_restart(tmp_path):
    shifts = [CovariateShift(12), CovariateShift(27, feature="velocity")]
    stream = simulate(29, 3_000, shifts=shifts, horizon_days=3, reference_days=10)
    join, batch = Join(stream.config, tmp_path), parsed(stream)
    evaluator, before = run(Evaluator(stream.config.classifiers["fraud"]), join, batch, [22 * DAY])
    evaluator.reset_reference(START + 13 * DAY, START + 22 * DAY)
    evaluator = Evaluator(evaluator.classifier, evaluator.snapshot())
    _, after = run(evaluator, join, batch, [29 * DAY], start=22 * DAY)
    said = [(line.status, line.features) for line in before + after if line.status != "updated"]
    assert said == [
        ("firing", ["distance_km"]),
        ("resolved", ["distance_km"]),
        ("firing", ["velocity"]),
    ]


def test_labels_that_come_daily_under_their_own_times_are_no_stall(tmp_path):
    stream = simulate(12, 5_000, horizon_days=2, reference_days=5)
    join, batch = Join(stream.config, tmp_path), parsed(stream)
    evaluator, lines = Evaluator(stream.config.classifiers["fraud"]), []
    for day in range(12):
        today = between(batch, day * DAY, (day + 1) * DAY)
        for part in (Batch(decisions=today.decisions), Batch(labels=today.labels)):
            evaluator.count(join.apply(part, 0).changes["fraud"])
            lines += evaluator.advance(START + (day + 1) * DAY, 0)
    assert lines == []


def test_a_reference_is_refitted_when_its_labels_come_after_it_was_judged(tmp_path):
    stream = simulate(32, 4_000, shifts=[ConceptShift(27)], horizon_days=2, reference_days=10)
    join, batch = Join(stream.config, tmp_path), parsed(stream)
    evaluator, history = Evaluator(stream.config.classifiers["fraud"]), between(batch, 0, 26 * DAY)
    for part, until in (
        (Batch(decisions=history.decisions), 26),
        (Batch(labels=history.labels), 26),
        (between(batch, 26 * DAY, 32 * DAY), 32),
    ):
        evaluator.count(join.apply(part, 0).changes["fraud"])
        evaluator.advance(START + until * DAY, 0)
    assert [incident.kind for incident in evaluator.figures.incidents] == ["concept_shift"]


def test_adding_a_segment_and_a_feature_keeps_the_history(stream, whole, tmp_path):
    fewer = configured(
        stream, segments=["region"], features={"distance_km": "numeric", "device": "categorical"}
    )
    earlier = Parser(fewer)
    batch = merge(
        earlier.table(input, getattr(stream, input), input) for input in ("decisions", "labels")
    )
    join = Join(fewer, tmp_path)
    evaluator, _ = run(Evaluator(fewer.classifiers["fraud"]), join, batch, [12 * DAY])
    evaluator = Evaluator(stream.config.classifiers["fraud"], evaluator.snapshot())
    join = Join(stream.config, tmp_path, join.checkpoint())
    evaluator, lines = run(evaluator, join, parsed(stream), [20 * DAY, DAYS * DAY], start=12 * DAY)

    rows, expected = (
        table.set_index(["segment", "start"])[["decisions", "tp", "fn"]]
        for table in (evaluator.figures.daily(), whole.daily())
    )
    for segment in ("all", "region=eu"):
        pd.testing.assert_frame_equal(rows.loc[segment], expected.loc[segment])
    pd.testing.assert_frame_equal(rows.loc["product=card"], expected.loc["product=card"][12:])
    assert not any("(missing)" in name for name in rows.index.get_level_values("segment"))
    kinds = {line.id: line.kind for line in lines if isinstance(line, IncidentEvent)}
    assert list(kinds.values()) == [shift.kind for shift in SHIFTS]


@pytest.mark.parametrize(
    "change", [{"bucket": "15m"}, {"features": {"device": "numeric"}}, {"score": {"kind": "logit"}}]
)
def test_a_change_that_would_make_old_counts_wrong_is_refused(stream, change):
    saved = Evaluator(stream.config.classifiers["fraud"]).snapshot()
    with pytest.raises(
        BaserateError, match=f"models.fraud.{next(iter(change))}.* would make those counts wrong"
    ):
        Evaluator(configured(stream, **change).classifiers["fraud"], saved)
