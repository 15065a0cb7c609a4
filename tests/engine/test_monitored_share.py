"""A model that keeps a share of the ids, against one that keeps them all."""

import numpy as np
import pandas as pd
import pytest

from baserate import BaserateError, Monitor
from baserate.config import Config
from baserate.engine.evaluator import Evaluator
from baserate.events.batches import split
from baserate.remedy.curve import threshold_curve
from baserate.runtime.replay import replay
from tests.support import flow, parsing

SHARE, DAYS, PER_DAY = 0.2, 8, 10_000
SHARES = {"whole": 1, "part": SHARE}
CAPACITY = 300  # About half of a day's alerts.


@pytest.fixture(scope="module")
def rows():
    random, rows = np.random.default_rng(2), flow.scored(flow.steady(DAYS, PER_DAY))
    return rows.assign(
        amount=random.lognormal(3, 1, len(rows)), shop=random.integers(25, size=len(rows))
    )


@pytest.fixture(scope="module")
def monitor(rows):
    decisions, labels = flow.events(rows)
    model = flow.settings(
        "1d",
        segments=["shop"],
        costs={"false_positive": 20, "false_negative": 1},
        review_capacity=CAPACITY,
        rules=[f"decisions > {PER_DAY * 0.8}"],
    )["models"]["m"]
    models = {name: model | {"monitored_share": share} for name, share in SHARES.items()}
    with Monitor({"models": models}) as monitor:
        return monitor.add(pd.concat(decisions.assign(model=name) for name in SHARES), labels)


def both(table, *keys):
    return (table[table["model"] == name].set_index(list(keys)) for name in SHARES)


def test_each_kept_decision_has_its_label_and_the_rest_are_noted(monitor, rows):
    status = monitor.figures("part").status
    kept = status.totals["decisions"]
    assert kept == pytest.approx(SHARE * len(rows), rel=0.03)
    assert status.totals["labels"] == status.totals["joined_labels"] == kept
    for input in ("decisions", "labels"):
        assert status.totals[f"unmonitored_{input}"] == len(rows) - kept


def test_totals_are_scaled_back_and_rates_are_not(monitor):
    whole, part = (
        one.loc["7d", "all", "all"]
        for one in both(monitor.windows(), "window", "segment", "model_version")
    )
    names = ["decisions", "alerts", "tp", "tn", "cost", "cost_estimate", "amount_missed_estimate"]
    names += ["recall", "cost_per_1000", "precision_at_capacity", "recall_at_capacity"]
    assert part[names].to_dict() == pytest.approx(whole[names].to_dict(), rel=0.15)
    whole, part = (monitor.figures(name).actions("7d").set_index("action") for name in SHARES)
    for name in ("decisions", "cost"):
        assert part[name].to_dict() == pytest.approx(whole[name].to_dict(), rel=0.15)
    whole, part = (one.iloc[-1] for one in both(monitor.vintages(), "vintage"))
    assert part["bads"] == pytest.approx(whole["bads"], rel=0.15)
    assert part["bad_rate_low"] < whole["bad_rate_estimate"] < part["bad_rate_high"]


def test_a_threshold_is_given_the_alerts_of_all_traffic(monitor, rows):
    outcomes = monitor.figures("part").outcomes("7d")
    curve = threshold_curve(outcomes, monitor.figures("part").classifier.model)
    assert curve.alerts_per_day.max() == pytest.approx(PER_DAY, rel=0.05)


def test_confidence_is_that_of_the_rows_counted(monitor):
    whole, part = (
        (one["recall_ci_high"] - one["recall_ci_low"])["all"].mean()
        for one in both(monitor.daily(), "segment")
    )
    assert part / whole == pytest.approx(SHARE**-0.5, rel=0.1)


@pytest.mark.parametrize("name", ["positive_rate", "recall", "cost", "amount_missed"])
def test_intervals_hold_the_figure_of_all_traffic(monitor, name):
    whole, part = both(monitor.daily().query("pending == 0"), "segment", "start")
    part = part.dropna(subset=f"{name}_estimate")
    held = whole[name].reindex(part.index).between(part[f"{name}_low"], part[f"{name}_high"])
    assert 0.9 < held.mean() < 0.995


def test_capacity_and_rules_are_of_all_traffic(monitor):
    whole, part = both(monitor.alerts().query("status == 'firing'"), "kind")
    assert set(part.index) == set(whole.index) == {"review_capacity_exceeded", "rule"}


def test_chance_in_the_share_does_not_pass_for_too_many_alerts(rows):
    alerts = (rows["score"] >= 0.3).sum() // DAYS
    settings = flow.settings("1d", review_capacity=int(alerts), monitored_share=0.02)
    with Monitor(settings) as monitor:
        assert "review_capacity_exceeded" not in set(monitor.add(*flow.events(rows)).alerts().kind)


def test_the_kept_ids_fill_every_shard_and_the_whole_range_of_keys():
    records = [parsing.decision(id=str(number)) for number in range(8_000)]
    batch = parsing.parse(records, using=parsing.parser(monitored_share=0.25))
    sizes = [len(part.decisions["fraud"]) for part in split(batch, 4)]
    assert sizes == pytest.approx([500] * 4, rel=0.2)
    assert np.mean(parsing.column(batch, "key")) == pytest.approx(2**63, rel=0.05)
    assert len(batch.accepted("decisions")) == len(records)


@pytest.mark.parametrize("kept", [False, True])
def test_refusals_are_weighed_against_all_records(rows, tmp_path, kept):
    decisions, _ = flow.events(rows[:1_000])
    config = Config.model_validate(flow.settings(monitored_share=0.05))

    def play(bad):
        scores = decisions["score"].mask(decisions.index < bad, 7)
        decisions.assign(score=scores).to_csv(tmp_path / "log.csv", index=False)
        state = tmp_path / f"state-{bad}" if kept else None
        return replay(config, [str(tmp_path / "log.csv")], [], tmp_path / "out", state=state)

    assert play(200).refusals.counts.total() == 200
    with pytest.raises(BaserateError, match="600 of 1,000 decisions were refused"):
        play(600)


@pytest.mark.parametrize("is_of_format_1", [False, True])
def test_it_cannot_change_under_a_history(is_of_format_1):
    def classifier(**model):
        return Config.model_validate(flow.settings(**model)).classifiers["m"]

    evaluator = Evaluator(classifier())
    if is_of_format_1:
        del evaluator.figures.state.counted_under["monitored_share"]
    with pytest.raises(BaserateError, match=r"monitored_share was 1\.0 .* is 0\.5 now"):
        Evaluator(classifier(monitored_share=0.5), evaluator.snapshot())
