"""No blind spot in a feature, and few incidents about those that drift."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from baserate import Monitor
from baserate.config import Config
from baserate.counts.heavy_hitters import HeavyHitters
from baserate.engine.evaluator import Evaluator
from baserate.events.parser import Parser
from baserate.join.join import Join
from tests.support.traffic import ORIGIN, incidents, verdicts


class Stream:
    """A calibrated model of the feature `x`. Labels come at once."""

    def __init__(self, days, per_day=1_000, seed=0):
        self.random = np.random.default_rng(seed)
        self.day = np.sort(self.random.uniform(0, days, days * per_day))
        self.x = self.normal()

    def normal(self):
        return self.random.normal(size=len(self.day))

    def chance(self, share):
        return self.random.random(len(self.day)) < share

    def choice(self, weights, prefix="v"):
        codes = self.random.choice(len(weights), len(self.day), p=weights / np.sum(weights))
        return np.char.add(prefix, codes.astype(str)).astype(object)

    def table(self, known=0, missed=0, **columns):
        """`known` is in the scores' log odds, and `missed` only in the outcomes'."""
        log_odds = 1.4 * self.x - 4 + known
        return pd.DataFrame(
            {
                "id": np.arange(len(self.day)),
                "ts": (ORIGIN + pd.to_timedelta(self.day, "D")).floor("s"),
                "score": expit(log_odds),
                "label": self.chance(expit(log_odds + missed)).astype(int),
                "x": self.x,
            }
            | columns
        )


def configured(table, segments=(), features=None):
    names = table.columns.drop(["id", "ts", "score", "label", *np.ravel(segments)])
    model = {
        "threshold": 0.15,
        "labels": {"horizon": "1d", "missing": "unknown"},
        "reference": {"first": "14d"},
        "false_alarm_every": "1000d",
        "segments": list(segments),
        "features": {
            name: "numeric" if table[name].dtype == float else "categorical"
            for name in (names if features is None else features)
        },
    }
    return {"models": {"m": model}}


def watch(table, segments=(), features=None):
    with Monitor(configured(table, segments, features)) as monitor:
        return monitor.add(table.drop(columns="label"), table[["id", "ts", "label"]])


def only(monitor):
    (found,) = incidents(monitor).itertuples()
    return found


def is_within(found, size):
    return found.evidence["effect_low"] < size < found.evidence["effect_high"]


@pytest.mark.parametrize("dark", [0.0, np.nan, -1.0])
def test_a_feature_that_is_dark_at_first_gets_its_scale_later(dark):
    flow = Stream(20)
    pressure = 101_300 + 70 * (flow.normal() + 1.0 * (flow.day > 18))
    monitor = watch(flow.table(pressure=np.where(flow.day < 2.5, dark, pressure)))
    found = incidents(monitor).query("opened > 14")
    assert found["features"].tolist() == [["pressure"]]
    assert found["evidence"].iloc[0]["effect"] == pytest.approx(1, abs=0.35)
    assert monitor.figures("m").distributions("24h")["pressure"].distances()["psi"] > 0.6


def test_a_feature_that_comes_to_life_after_the_reference_is_told_and_then_learned():
    flow = Stream(42, 500)
    alive = 650 + 50 * (flow.normal() + 1.5 * (flow.day > 39))
    found = incidents(watch(flow.table(credit=np.where(flow.day < 16, 0, alive))))
    assert found["features"].tolist() == [["credit"], ["credit"]]
    assert found["opened"].tolist() == pytest.approx([16.2, 39.2], abs=0.2)


@pytest.mark.parametrize(
    ("values", "value", "share"),
    [(32, "v31", 0.5), (32, "v9", 0.15), (5_000, "v4321", 0.12), (5_000, "newcomer", 0.12)],
)
def test_any_category_that_surges_is_named(values, value, share):
    flow = Stream(18, 2_000)
    shop = flow.choice(1 / np.arange(5, values + 5))
    shop[flow.chance(share) & (flow.day > 16)] = value
    monitor = watch(flow.table(shop=shop))
    found = only(monitor)
    assert f"shop is {value} is up" in found.summary or f"chiefly {value}," in found.summary
    assert found.opened < 16.5
    assert value in monitor.figures("m").distributions("24h")["shop"].bins


def test_a_minor_category_is_named_in_the_one_segment_where_it_surges():
    flow = Stream(18, 3_000)
    shop, region = flow.choice(1 / np.arange(5, 45)), flow.choice(np.ones(10), "r")
    shop[(region == "r3") & (flow.day > 16) & (flow.chance(0.3))] = "v33"
    found = only(watch(flow.table(shop=shop, region=region), ["region"]))
    assert (found.segment, "shop is v33 is up" in found.summary) == ("region=r3", True)


def test_a_minor_category_explains_the_scores_that_it_brings():
    flow = Stream(19)
    shop = np.where(flow.chance(0.5) & (flow.day > 17), "v31", flow.choice(1 / np.arange(5, 37)))
    found = only(watch(flow.table(2 * (shop == "v31"), shop=shop)))
    assert (found.features, found.severity) == (["shop"], "page")


def test_a_new_category_is_named():
    flow = Stream(17)
    device = np.where(flow.chance(0.2) & (flow.day > 16), "watch", flow.choice(np.ones(3)))
    found = only(watch(flow.table(device=device)))
    assert (found.kind, "chiefly watch" in found.summary) == ("new_category", True)


def test_a_rare_flag_that_dies_is_named():
    flow = Stream(19, 2_000)
    found = only(watch(flow.table(flag=np.where(flow.chance(0.05) & (flow.day < 16), "y", "n"))))
    assert "flag is y is down" in found.summary
    assert is_within(found, -0.05)


def test_a_rare_category_that_moves_by_a_point_is_no_incident():
    flow = Stream(17, 10_000, seed=1)
    flag = np.where(flow.chance(np.where(flow.day < 15, 0.001, 0.011)), "y", "n")
    assert verdicts(watch(flow.table(flag=flag))) == []


def test_heavy_hitters_outlast_thousands_of_other_values_in_bounded_room():
    random, summary = np.random.default_rng(0), HeavyHitters()
    index = np.where(random.random(50_000) < 0.02, 7, random.integers(20_000, size=50_000))
    for part in np.split(index, 50):
        summary.add([str(one) for one in range(20_000)], part, np.zeros(len(part), int))
    ((value, count),) = summary.between(range(1)).most_common(1)
    assert value == "7"
    assert 0 <= (index == 7).sum() - count <= len(index) / 128
    assert len(summary.days[0]) <= 128


def test_a_feature_that_is_mostly_zero_shows_what_the_rest_do():
    flow = Stream(19, 2_000)
    refund = flow.chance(0.03) * np.exp(3 + flow.normal()) * np.where(flow.day > 17, 100, 1)
    monitor = watch(flow.table(refund=refund))
    assert only(monitor).features == ["refund"]
    psi = monitor.figures("m").feature_drift("24h").set_index("feature")["psi"]
    assert psi["refund"] > 0.05 > psi["x"]


def test_a_feature_that_is_mostly_zero_is_seen_to_die():
    flow = Stream(23, 4_000)
    refund = flow.chance(0.03) * np.exp(1.5 * flow.normal()) * (flow.day < 16)
    assert "refund is down" in only(watch(flow.table(refund=refund))).summary


@pytest.mark.parametrize(
    ("segments", "features"),
    [(["channel"], ["x"]), (["channel"], []), ([["channel", "tier"]], ["x"])],
)
def test_a_change_of_mix_is_a_covariate_shift_of_that_field(segments, features):
    flow = Stream(20, 1_500)
    web = flow.chance(np.where(flow.day > 16, 0.5, 0.1))
    table = flow.table(2 * web, channel=np.where(web, "web", "app"), tier=flow.choice(np.ones(2)))
    found = only(watch(table, segments, features))
    assert (found.kind, found.features, found.severity) == ("covariate_shift", ["channel"], "page")
    assert "channel is web is up" in found.summary
    assert is_within(found, 0.4)


def test_features_are_ranked_by_what_they_do_to_scores_and_then_to_outcomes():
    flow = Stream(18, 2_000)
    late = flow.day > 16
    flow.x += 0.7 * late
    idle = {f"idle{one}": flow.normal() + 1.5 * late for one in range(12)}
    overlooked = flow.normal() + 0.9 * late
    lines = watch(flow.table(missed=0.6 * overlooked, overlooked=overlooked, **idle)).alerts()
    lines = lines[lines["kind"] == "covariate_shift"]
    assert lines["id"].nunique() == 1
    assert {features[0] for features in lines["features"]} == {"x"}
    assert lines["features"].iloc[-1][:2] == ["x", "overlooked"]
    assert lines["evidence"].iloc[-1]["effect"] == pytest.approx(0.7, abs=0.2)


def test_commas_in_segments_change_nothing():
    flow = Stream(20, 3_000)
    shop = flow.choice(np.ones(6), "Acme, shop=")
    y = flow.normal() + (shop == "Acme, shop=0") * (flow.day > 16)
    y += (shop == "Acme, shop=1") * (flow.day > 18)
    found = incidents(watch(flow.table(shop=shop, y=y), ["shop"]))
    assert found["segment"].tolist() == ["shop=Acme, shop=0", "shop=Acme, shop=1"]


def test_a_shift_in_nightly_batches_has_its_size():
    flow = Stream(19)
    flow.day = np.floor(flow.day) + flow.day % 1 / 100
    flow.x += flow.day >= 17
    found = only(watch(flow.table()))
    assert found.evidence["effect"] == pytest.approx(1, abs=0.15)


def test_harmless_drift_is_one_notice_that_hides_nothing_sudden():
    flow = Stream(100, 300)
    slopes = {"a": 20, "b": 30, "c": 45}
    columns = {
        name: flow.normal() + (flow.day - start).clip(0) / 50 for name, start in slopes.items()
    }
    columns["a"] *= np.where(flow.day > 97, 100, 1)
    monitor = watch(flow.table(**columns))
    notice, sudden = incidents(monitor).itertuples()
    assert (notice.severity, set(notice.features) >= {"b", "c"}) == ("notice", True)
    assert notice.sequence <= 2
    assert (sudden.features, sudden.opened) == (["a"], pytest.approx(97.2, abs=0.2))


def test_drift_that_changes_the_alerts_pages():
    flow = Stream(45)
    flow.x += (flow.day - 16).clip(0) / 40
    found = incidents(watch(flow.table())).query("severity == 'page'")
    assert found["features"].tolist() == [["x"]]


def test_the_notice_of_drift_ends_a_season_after_the_drift():
    flow = Stream(150, 100)
    found = only(watch(flow.table(y=flow.normal() + (1 - abs(flow.day - 35) / 20).clip(0))))
    assert 130 < found.closed < 150


def test_a_feature_that_keeps_coming_back_in_segments_is_one_incident():
    flow = Stream(50, 1_500)
    shop, y = flow.choice(np.ones(4)), flow.normal()
    for turn, start in enumerate((16, 26, 36, 46)):
        y += 1.5 * (shop == f"v{turn}") * (flow.day > start) * (flow.day < start + 1.5)
    first, *rest = incidents(watch(flow.table(shop=shop, y=y), ["shop"])).itertuples()
    assert first.segment == "shop=v0"
    assert [one.summary[:19] for one in rest] in ([], ["There is drift in y"])


def test_a_segment_that_comes_later_is_judged_with_no_reset():
    flow = Stream(44, 2_000)
    region = np.where(flow.chance(0.2) & (flow.day > 17), "new", flow.choice(np.ones(2)))
    attacked = (region == "new") & (flow.day > 40)
    table = flow.table(missed=2 * attacked, region=region)
    found = incidents(watch(table, ["region"]))
    assert found[["kind", "segment"]].to_numpy().tolist() == [
        ["covariate_shift", "all"],
        ["concept_shift", "region=new"],
    ]


def test_a_changed_configuration_opens_nothing_and_its_additions_are_learned():
    flow = Stream(44, 1_000)
    shop = flow.choice(np.ones(4))
    added = flow.normal() + 1.5 * (shop == "v2") * (flow.day > 41)
    kept = flow.normal() + (flow.day - 20).clip(0, 18) / 30
    table = flow.table(
        shop=shop, tier=flow.choice(np.ones(2)), gone=flow.normal(), added=added, kept=kept
    )
    lines, saved = [], None
    for first, end, segment, feature in ((0, 18, "tier", "gone"), (18, 44, "shop", "added")):
        config = Config.model_validate(configured(table, [segment], ["x", "kept", feature]))
        part = table[(flow.day >= first) & (flow.day < end)]
        evaluator = Evaluator(config.classifiers["m"], saved)
        with tempfile.TemporaryDirectory() as folder:
            join, parser = Join(config, Path(folder)), Parser(config)
            for _, days in part.groupby((part["ts"] - ORIGIN).dt.days // 3):
                events = {
                    "decisions": days.drop(columns="label"),
                    "labels": days[["id", "ts", "label"]],
                }
                for name, rows in events.items():
                    batch = parser.table(name, pa.Table.from_pandas(rows), name)
                    evaluator.count(join.apply(batch, 0).changes["m"])
                lines += evaluator.advance(evaluator.clock, evaluator.clock)
                evaluator = Evaluator(evaluator.classifier, evaluator.snapshot())
        saved = evaluator.snapshot()
    opened = [(one.segment, one.features) for one in lines if one.status == "firing"]
    # The others keep their reference, so that the drift in one of them is not learned as usual.
    assert opened == [("all", ["kept"]), ("shop=v2", ["added"])]
    assert len(evaluator.figures.incidents) == 2
