"""The sample of rows: fair, bounded, the same in any order, and forgetful."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from baserate.config import Config
from baserate.config.time import DAY, HOUR
from baserate.counts.sample import UNLABELLED, per_day
from baserate.engine.evaluator import Evaluator
from baserate.events.batches import split
from baserate.events.parser import Parser
from baserate.join.join import Join

START = 20_500 * DAY
EVER = 2**60


def configured(**settings):
    model = {"threshold": 0.5, "labels": {"horizon": "2d", "missing": "unknown"}}
    model |= {"features": {"size": "numeric"}, "sample": {"per_day": 200}}
    return Config.model_validate({"models": {"fraud": model | settings}})


def rows(days=3, count=30_000, seed=0):
    rng = np.random.default_rng(seed)
    score, ts = rng.random(count) ** 8, START + rng.integers(0, days * DAY, count)
    return pd.DataFrame(
        {
            "id": [f"d{number}" for number in range(count)],
            "ts": ts,
            "score": score,
            "size": rng.random(count).astype("float32"),
            "label": (rng.random(count) < score).astype(int),
            "known": ts + rng.integers(0, DAY, count),
        }
    )


class Counted:
    def __init__(self, folder, config, shards=1):
        self.parser, self.evaluator = Parser(config), Evaluator(config.classifiers["fraud"])
        self.joins = [Join(config, folder / str(shard), is_finite=True) for shard in range(shards)]

    def add(self, input, part):
        columns = ["id", "ts", "score", "size"] if input == "decisions" else ["id", "ts", "label"]
        part = part if input == "decisions" else part.assign(ts=part["known"])
        part = part[columns].assign(ts=pd.to_datetime(part["ts"], unit="us", utc=True))
        batch = self.parser.table(input, pa.Table.from_pandas(part), "test")
        for join, share in zip(self.joins, split(batch, len(self.joins)), strict=True):
            for changes in join.apply(share, 0).changes.values():
                self.evaluator.count(changes)
        return self

    def outcomes(self, known_by=EVER):
        sample, model = self.evaluator.counts.sample, self.evaluator.classifier.model
        table = sample.outcomes(model, 0, EVER, known_by)
        return table.to_pandas().astype({"action": str}).sort_values("key", ignore_index=True)


def whole(folder, events, **settings):
    return Counted(folder, configured(**settings)).add("decisions", events).add("labels", events)


def test_rows_are_the_decisions_own_and_weights_give_the_totals(tmp_path):
    events = rows()
    sample = whole(tmp_path, events).outcomes()
    own = events.set_index("id").loc[sample["id"]]
    assert (own["size"].to_numpy() == sample["feature:size"]).all()
    assert (own["label"].to_numpy() == sample["label"]).all()
    assert sample.groupby([sample["ts"] // DAY, "alert", "label"]).size().max() == 200
    for label in (0, 1):
        estimate = sample["weight"][sample["label"] == label].sum()
        assert estimate == pytest.approx((events["label"] == label).sum(), rel=0.1)


def test_order_batching_and_shards_change_nothing(tmp_path):
    events, rng = rows(), np.random.default_rng(1)
    pieces = [
        (input, events.iloc[part])
        for input in ("decisions", "labels")
        for part in np.array_split(rng.permutation(len(events)), 12)
    ]
    shuffled = Counted(tmp_path / "shuffled", configured(), shards=3)
    for index in rng.permutation(len(pieces)):
        shuffled.add(*pieces[index])
    expected = whole(tmp_path, events).outcomes()
    pd.testing.assert_frame_equal(shuffled.outcomes(), expected, check_like=True)


def test_what_came_later_does_not_show_in_an_earlier_hour(tmp_path):
    events, then = rows(), START + 37 * HOUR - 1
    early = Counted(tmp_path / "early", configured()).add("decisions", events[events["ts"] <= then])
    early.add("labels", events[events["known"] <= then])
    assert (early.outcomes()["label"] == UNLABELLED).any()
    pd.testing.assert_frame_equal(whole(tmp_path, events).outcomes(then), early.outcomes())


def test_a_revised_label_and_a_replaced_decision_stand_once(tmp_path):
    events = rows(count=50).assign(label=1)
    counted = whole(tmp_path, events).add("labels", events.assign(label=0, known=START + 4 * DAY))
    sample = counted.add("decisions", events.assign(ts=events["ts"] - 1, size=7.0)).outcomes()
    assert sorted(sample["id"]) == sorted(events["id"])
    assert set(sample["feature:size"]) == {7}
    assert set(sample["label"][sample["ts"] >= START + DAY]) == {0}


@pytest.mark.parametrize(("a_day", "kept_from"), [(600, 46 - 16), (100, 46 - 37)])
def test_ids_expire_with_the_labels_and_rows_later_but_for_the_references(
    tmp_path, a_day, kept_from
):
    counted = whole(tmp_path, rows(days=46, count=46 * a_day), reference={"first": "7d"})
    counted.evaluator.advance(START + 46 * DAY, START + 46 * DAY)
    sample = counted.outcomes()
    day = (sample["ts"] - START) // DAY
    assert set(day) == {*range(7), *range(kept_from, 46)}
    assert set(day[sample["id"].notna()]) == {*range(46 - 4, 46)}


def test_a_sample_that_is_switched_off_is_dropped(tmp_path):
    counted = whole(tmp_path, rows(count=50))
    off = configured(sample=False).classifiers["fraud"]
    counted.evaluator = Evaluator(off, counted.evaluator.snapshot())
    assert counted.add("labels", rows(count=50).assign(label=1)).outcomes().empty


def test_a_sample_that_is_switched_on_begins_with_a_whole_day(tmp_path):
    events = rows(count=300)
    before = events["ts"] < START + 36 * HOUR
    counted = Counted(tmp_path, configured(sample=False)).add("decisions", events[before])
    counted.parser = Parser(configured())
    counted.evaluator = Evaluator(configured().classifiers["fraud"], counted.evaluator.snapshot())
    sample = counted.add("decisions", events[~before]).add("labels", events).outcomes()
    assert set(sample["id"]) == set(events["id"][events["ts"] >= START + 2 * DAY])


@pytest.mark.parametrize(
    ("features", "horizon", "expected"), [(10, "7d", 2_000), (100, "90d", 240), (500, "90d", 100)]
)
def test_wide_models_with_slow_labels_keep_fewer_rows_a_day(features, horizon, expected):
    config = configured(
        features=dict.fromkeys(map(str, range(features)), "numeric"),
        labels={"horizon": horizon, "missing": "unknown"},
        sample={},
    )
    assert per_day(config.models["fraud"]) == expected
