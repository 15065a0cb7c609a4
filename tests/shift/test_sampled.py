"""Shifts that only whole rows show: broken relations, and changed embeddings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from baserate import Monitor
from baserate.config.time import DAY
from baserate.engine.commands import Accept, Reset, Undo
from baserate.engine.evaluator import Evaluator
from tests.support.sampled import MODEL, Rows
from tests.support.traffic import ORIGIN, incidents


class Watched:
    """Rows that are played up to a day, so that someone can step in."""

    def __init__(self, rows, **settings):
        self.table, self.day = rows.table(), 0
        self.monitor = Monitor({"models": {"m": MODEL | {"features": rows.features} | settings}})

    def until(self, day):
        days = (self.table["ts"] - ORIGIN) / pd.Timedelta(days=1)
        self.monitor.add(self.table[days.between(self.day, day, inclusive="left")])
        self.day = day
        return [one for one in self.monitor.figures("m").incidents if one.kind == "covariate_shift"]

    @property
    def evaluator(self):
        return self.monitor._playback._evaluators._evaluators["m"]

    def tell(self, verb, id="first", **fields):
        """And restart, so that all of it must have been stored."""
        self.monitor._playback._evaluators.apply(verb(classifier="m", id=id, **fields))
        running = self.evaluator
        running._state.judge = Evaluator(running.classifier, running.snapshot())._state.judge

    def examples(self, key, since):
        """The numbers of the ten most unusual rows."""
        running, start = self.evaluator, ORIGIN.value // 1000 + since * DAY
        rows = running.figures.view.sampled_decisions(start, start + 99 * DAY)
        plain = running._state.judge.detectors.unusual(key, rows)
        return rows["id"].cast(pa.int64()).to_numpy()[np.argsort(-plain)[:10]]

    @property
    def found(self):
        return incidents(self.monitor).query("kind == 'covariate_shift'")


def test_a_wrong_join_is_named_sized_and_resolved_however_the_events_are_batched():
    rows = Rows(22, 1_000).misjoin("b", 11.3, 16)
    whole, daily = Watched(rows), Watched(rows)
    whole.until(22)
    (found,) = whole.found.itertuples()
    assert (found.kind, found.severity, found.features) == ("covariate_shift", "page", ["b"])
    assert abs((found.onset - ORIGIN) / pd.Timedelta(days=1) - 11.3) < 0.3
    assert found.evidence["effect_low"] < 1 < found.evidence["effect_high"]
    assert found.opened < 15 and 16 < found.closed < 22
    for day in (5, 11.5, 13, 17, 22):
        daily.until(day)
    assert daily.monitor.alerts().equals(whole.monitor.alerts())


def test_accepted_changes_are_learned_and_can_be_restored():
    rows = Rows(30, 400, width=48).misjoin("b", 9).new_topic(0.3, 9)
    rows.misjoin("shop", 23).new_topic(0.1, 23)
    watched = Watched(rows)
    first = watched.until(13)
    assert [one.features for one in first] == [["b"], ["text"]]
    for one in first:
        watched.tell(Accept, one.id, incident=one.id)
        watched.tell(Undo, f"undo {one.id}", undoes=one.id)
    assert {one.id for one in watched.until(16)} == {one.id for one in first}
    for one in first:
        watched.tell(Accept, f"again {one.id}", incident=one.id)
    assert watched.until(23) == []
    assert sorted(one.features[0] for one in watched.until(30)) == ["shop", "text"]


def test_a_reset_takes_the_changes_as_normal():
    watched = Watched(Rows(24, 400, width=48).misjoin("b", 9).new_topic(0.3, 9))
    assert len(watched.until(17)) == 2
    day = pd.Timedelta(days=1)
    start, end = ((ORIGIN + one * day).value // 1000 for one in (9, 17))
    watched.tell(Reset, start=start, end=end)
    assert watched.until(24) == [] and len(watched.found) == 2


def test_a_new_model_and_a_feature_that_has_moved_are_not_told_again():
    rows = Rows(16, 1_000).misjoin("price", 13)
    late, columns = rows.day > 9, rows.columns
    columns["model_version"] = np.where(late, "new", "old")
    columns["score"] = np.where(late, expit(2 * columns["a"] - 3), columns["score"])
    columns["price"] += 0.4 * late
    watched = Watched(rows)
    watched.until(16)
    assert watched.found["features"].tolist() == [["price"]]
    assert not watched.monitor.alerts()["summary"].str.contains("relation").any()


def test_a_validation_file_shows_what_has_been_wrong_from_the_first_day(tmp_path):
    Rows(3, 1_500, seed=1, width=48).table().to_parquet(tmp_path / "validation.parquet")
    rows = Rows(13, 500, width=48).misjoin("b", 0).new_topic(0.06, 0)
    watched = Watched(rows, reference={"file": tmp_path / "validation.parquet"})
    assert sorted(one.features for one in watched.until(13)) == [["b"], ["text"]]


def test_a_new_topic_comes_with_its_examples_and_ends():
    rows = Rows(25, 700, width=150).new_topic(0.03, 11, 17)
    watched = Watched(rows)
    (found,) = watched.until(17)
    assert (found.kind, found.severity, found.features) == ("covariate_shift", "notice", ["text"])
    assert found.evidence["effect_low"] < 0.03 < found.evidence["effect_high"]
    assert watched.until(25) == [] and len(watched.found) == 1
    assert rows.is_new[watched.examples("embedding:text", 9)].all()


def test_each_change_of_encoder_is_told_apart():
    rows = Rows(13, 300, width=48)
    rotation = np.linalg.qr(rows.random.normal(size=(48, 48)))[0]
    changes = {
        "lies far": lambda one: one @ rotation,
        "has a length other than 48": lambda one: one[:32],
        "has a norm outside": lambda one: 1.2 * one,
        "is missing": lambda one: None,
    }
    for words, change in changes.items():
        name = words.split()[-1]
        vectors = zip(rows.columns["text"], rows.day, strict=True)
        rows.columns[name] = [change(one) if day > 9 else one for one, day in vectors]
        rows.features[name] = "embedding"
    watched = Watched(rows)
    found = {one.features[0]: one for one in watched.until(13)}
    assert len(found) == len(changes)
    for words in changes:
        own = found[name := words.split()[-1]]
        assert words in own.summary and own.severity == "page"
        assert (rows.day[watched.examples(f"embedding:{name}", 7)] > 9).all()


def test_an_embedding_that_the_reference_lacks_learns_on_days_of_its_own():
    rows = Rows(26, 300, width=48).new_topic(0.3, 21)
    vectors = zip(rows.columns["text"], rows.day, strict=True)
    rows.columns["text"] = [one if day > 8 else None for one, day in vectors]
    watched = Watched(rows)
    watched.until(26)
    (found,) = watched.found.itertuples()
    assert found.features == ["text"] and found.opened > 21


@pytest.mark.parametrize("is_holiday", [False, True])
def test_holidays_are_not_judged(is_holiday):
    dates = [str((ORIGIN + pd.Timedelta(days=one)).date()) for one in (9, 10)] * is_holiday
    watched = Watched(Rows(13, 500).misjoin("b", 9, 11), calendar={"dates": dates})
    watched.until(13)
    assert watched.found.empty == is_holiday
