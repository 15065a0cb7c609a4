import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from baserate import Monitor
from baserate.config.time import DAY, parse_instant
from baserate.demo.simulation import simulate
from baserate.engine.trends import Grid
from baserate.outputs.report import render_report
from baserate.outputs.report.address import Address
from baserate.outputs.report.history import weekly
from baserate.outputs.report.segment_table import segment_table
from baserate.outputs.report.words import number
from baserate.quality.measure import AMONG_SEGMENTS
from baserate.runtime.replay import replay

LABELS = {"horizon": "1d", "missing": "unknown"}


def words(page):
    body = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def embedded(page, name):
    """The JSON of each `data-` attribute of that name."""
    return [json.loads(one) for one in re.findall(f"data-{name}='(.*?)'", page)]


def report(model, decisions=None, labels=None):
    with Monitor({"models": {"m": {"labels": LABELS} | model}}) as monitor:
        monitor.add(decisions, labels)
        names = [f"m/{one}" for one in model.get("classes", [])] or ["m"]
        return render_report({name: monitor.figures(name) for name in names})


def few(actions="review allow allow allow", **columns):
    known = {"id": range(4), "ts": "2026-03-02", "score": [0.9, 0.4, 0.2, 0.1]}
    return pd.DataFrame(known | {"action": actions.split()} | columns)


def labelled(*labels):
    return pd.DataFrame({"id": range(len(labels)), "ts": "2026-03-02T05:00", "label": labels})


def test_replay_writes_the_report_with_its_rejects(tmp_path):
    stream = simulate(days=2, per_day=200)
    stream.write(tmp_path)
    (tmp_path / "more.jsonl").write_text("not JSON\n")
    inputs = [str(tmp_path / name) for name in ("decisions.parquet", "more.jsonl")]
    replay(stream.config, inputs, [str(tmp_path / "labels.parquet")], tmp_path)
    text = words((tmp_path / "report.html").read_text())
    assert f"{len(stream.decisions)} decisions" in text
    assert "Refused: 1 decision" in text


def test_the_verdict_comes_first_and_faults_in_the_data_are_named(page, awkward):
    text = words(page)
    told = ["Needs attention", f"Rule in region={awkward}", "Always null", "Recall"]
    assert sorted(told, key=text.index) == told
    assert "not watched: never_sent." in text
    assert "1 orphan label never" in text


def test_a_segment_that_is_not_judged_has_insufficient_data(page):
    [segments] = embedded(page, "segments")
    verdicts = dict(zip(segments["name"], segments["verdict"], strict=True))
    assert len(verdicts) > 290
    assert verdicts["shop=250"] == "insufficient data"
    assert verdicts["product=card"] != "insufficient data"


def test_without_a_reference_there_is_no_all_clear():
    text = words(report({}, few(), labelled(1, 1, 0, 0)))
    assert "Insufficient data for a verdict" in text
    assert "Recall 50%" in text
    assert "as observed" in text


def test_an_interval_says_what_it_is_about():
    # Wilson's interval for one of two.
    assert "Recall 50% Model 9.45% to 90.5%" in words(report({}, few(), labelled(1, 1, 0, 0)))
    assert re.search(r"Recall \S+ Final count \S+ to", words(report({}, few(), labelled(1))))


def test_a_monitor_without_decisions_has_a_page():
    assert "No decisions yet" in words(report({}))


def test_an_undefined_figure_is_not_shown_as_zero():
    assert "Precision undefined" in words(report({}, few("allow " * 4), labelled(1, 0, 0, 0)))


def test_a_model_that_monitors_a_share_says_so():
    assert "Only 50% of the ids" in words(report({"monitored_share": 0.5}, few()))


def test_estimates_without_labels_say_so():
    assert "rest on the scores alone" in words(report({}, few()))


def test_classes_are_shown_together():
    scores = [{"ham": 0.9, "spam": 0.1}] * 3 + [{"ham": 0.2, "spam": 0.8}]
    decisions = few(scores=scores).drop(columns=["score", "action"])
    model = {"classes": ["ham", "spam"], "threshold": 0.5}
    text = words(report(model, decisions, labelled("ham", "ham", "spam", "spam")))
    assert "macro average 83.3% 75%" in text
    assert "ham spam ham 2 0 spam 1 1" in text


def test_each_headline_figure_stands_beside_the_references(monitor, page):
    days = monitor.daily().query("segment == 'all'")[:7]
    tp, fp, fn = days[["tp", "fp", "fn"]].sum()
    text = words(page)
    for title, figure in {"Recall": tp / (tp + fn), "Precision": tp / (tp + fp)}.items():
        shown = re.search(rf"{title} \S+ reference (\S+)%", text)[1]
        assert float(shown) == pytest.approx(100 * figure, abs=0.1)
    assert re.search(r"The matured week, \d+ Jan 2026 to \d+ Jan 2026,", text)
    assert "so far" not in text[: text.index("Over time")]


def test_the_thresholds_give_what_the_decisions_would():
    random = np.random.default_rng(0)
    score = random.beta(1, 6, 5_000)
    label = random.random(5_000) < score
    rows = pd.DataFrame({"id": range(5_000), "ts": "2026-03-02", "score": score, "label": label})
    [table] = embedded(report({"threshold": 0.5}, rows), "thresholds")
    for threshold, recall in zip(table["threshold"], table["recall"], strict=True):
        assert recall == pytest.approx((score[label] >= threshold).mean(), abs=0.002)
    assert len(table["threshold"]) > 50
    for name, at in table["named"][1:]:
        assert table["recall"][at] >= int(name[-3:-1]) / 100 > table["recall"][at + 1]


@pytest.mark.parametrize(
    ("address", "names"),
    [
        (Address(sort="name", filter="SHOP=1", rows="3"), ["shop=1", "shop=10", "shop=11"]),
        (Address(sort="-decisions", filter="shop", rows="1"), ["shop=0"]),
        (Address(filter="["), []),
    ],
)
def test_a_monitor_sends_only_the_segments_on_show(figures, address, names):
    assert segment_table(figures["fraud"], address)["name"] == names


def test_a_few_segments_days_equal_their_rows_among_all(monitor):
    figures = monitor.figures("fraud")
    fresh = type(figures)(figures.classifier, figures._state)
    daily = figures.daily().set_index("start")
    grid = Grid(parse_instant(daily.index[0]), DAY, 14)
    numbers = [
        name
        for name in daily.select_dtypes("number")
        if not any(part in name for part in AMONG_SEGMENTS)
    ]
    for segment in ("all", "region=eu", "shop=250"):
        expected = daily[daily["segment"] == segment].reindex(grid.index)
        pd.testing.assert_frame_equal(fresh.course(segment, grid)[numbers], expected[numbers])


def test_a_week_shows_what_its_pooled_counts_show(monitor):
    daily = monitor.daily().query("segment == 'all'")
    tp, fp, fn, tn = daily[:7][["tp", "fp", "fn", "tn"]].sum()
    week = weekly(daily.set_index("start")).iloc[0]
    assert week.name == pd.Timestamp("2026-01-05", tz="UTC")
    pooled = binomtest(tp, tp + fn).proportion_ci(method="wilson")
    assert (week["recall_ci_low"], week["recall_ci_high"]) == pytest.approx(pooled)
    for part in ("", "_estimate", "_low"):
        assert week["recall" + part] == pytest.approx(tp / (tp + fn))
        assert week["precision" + part] == pytest.approx(tp / (tp + fp))
        assert week["positive_rate" + part] == pytest.approx((tp + fn) / (tp + fp + fn + tn))


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (1234567.8, "1,234,568"), (12.345, "12.3"), (-0.00012345, "-0.000123")],
)
def test_numbers_have_no_exponent(value, text):
    assert number(value) == text
