"""Incidents about the flow of decisions and labels, through the whole engine."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from baserate import Monitor
from baserate.config import Config
from baserate.config.time import DAY
from baserate.engine.evaluator import Evaluator
from baserate.events.parser import Parser
from baserate.join.join import Join
from tests.support.flow import START, events, nightly, scored, settings, steady

FLOW_KINDS = [
    "decisions_stopped",
    "volume_changed",
    "label_feed_stalled",
    "review_capacity_exceeded",
]


def told(rows, kinds=FLOW_KINDS, **model):
    """Each line's kind, status and day."""
    with Monitor(settings(**model)) as monitor:
        lines = monitor.add(*events(rows)).alerts()
    assert "monitor_error" not in set(lines["kind"])
    lines = lines[lines["kind"].isin(kinds)]
    days = (pd.to_datetime(lines["at"], utc=True) - START).dt.days
    return list(zip(lines["kind"], lines["status"], days, strict=True))


def without(rows, first, end):
    return rows[~rows["day"].between(first, end)]


def test_a_missed_batch_pages_once_and_its_missing_labels_do_not():
    assert told(without(scored(nightly(19)), 15, 16)) == [
        ("decisions_stopped", "firing", 15),
        ("decisions_stopped", "resolved", 16),
    ]


def test_a_batch_of_a_tenth_the_size_is_a_notice():
    rows = scored(nightly(19))
    rows = rows[(rows["day"] // 1 != 15) | (rows["id"] % 10 == 0)]
    assert told(rows) == [("volume_changed", "firing", 15), ("volume_changed", "resolved", 16)]


def test_a_lasting_surge_is_one_notice():
    day = np.append(steady(20, 500), 12 + steady(8, 4_000))
    assert [line[:2] for line in told(scored(day))] == [
        ("volume_changed", "firing"),
        ("volume_changed", "resolved"),
    ]


@pytest.mark.parametrize("delay", [3, 30.4])
def test_a_pause_in_decisions_is_no_stall_when_their_labels_fail_to_come(delay):
    rows = scored(steady(int(delay) + 18, 1_000), delay)
    rows.loc[rows["known"].between(delay + 15, delay + 16), "known"] = delay + 16
    assert told(without(rows, 10, 10.2), horizon="31d") == [
        ("decisions_stopped", "firing", 10),
        ("decisions_stopped", "resolved", 10),
        ("label_feed_stalled", "firing", int(delay) + 15),
        ("label_feed_stalled", "resolved", int(delay) + 16),
    ]


def test_a_missed_monthly_label_file_pages_once_its_rhythm_is_known():
    rows = scored(steady(185, 40))
    files = (pd.date_range(START, periods=7, freq="MS") - START).days.to_numpy() + 0.25
    sent = np.delete(files, 4)
    rows["known"] = sent[np.searchsorted(sent, rows["day"])]
    (_, _, opened), resolved = told(rows, horizon="32d")
    assert files[4] < opened < files[4] + 8
    assert resolved == ("label_feed_stalled", "resolved", int(files[5]))


def test_the_end_of_an_export_is_no_outage():
    rows = scored(steady(12, 1_000))
    rows["known"] += np.random.default_rng(2).exponential(1, len(rows))
    assert told(rows, horizon="5d") == []


def test_health_checks_do_not_hide_a_stop():
    rows = scored(steady(4, 20_000))
    rows = rows[~rows["day"].between(3, 3.5) | (rows["id"] % 400 == 0)]
    assert told(rows)[0] == ("decisions_stopped", "firing", 3)


@pytest.mark.parametrize(("per_day", "every"), [(20_000, 40), (200, 4)], ids=["share", "count"])
def test_a_small_segment_may_fall_silent(per_day, every):
    rows = scored(steady(4, per_day))
    rows.loc[(rows["id"] % every == 0) & (rows["day"] < 3), "region"] = "nz"
    assert told(rows, segments=["region"]) == []


def test_labels_that_thin_for_hours_have_stalled_until_most_are_back():
    rows = scored(steady(4, 5_000))
    hour, tenth = rows["known"] * 24, rows["id"] % 10
    lost = (hour.between(50, 51) | hour.between(66, 72)) & (tenth > 0)
    rows["known"] = rows["known"].mask(lost | (hour.between(72, 90) & (tenth > 2)))
    assert told(rows) == [
        ("label_feed_stalled", "firing", 2),
        ("label_feed_stalled", "resolved", 3),
    ]


def test_a_pause_of_half_an_hour_is_no_stop():
    assert told(without(scored(steady(4, 20_000)), 3.49, 3.51)) == []


def test_alerts_that_hover_around_the_capacity_page_only_once_they_are_well_over():
    daily = np.array([105, 105, 105, 130, *[97] * 9, 130, 97])
    day = np.concatenate([one + np.arange(count) / count for one, count in enumerate(daily)])
    lines = told(scored(day).assign(score=0.9), review_capacity=100)
    assert lines == [("review_capacity_exceeded", "firing", 3)]


def test_a_batch_is_set_against_the_reviews_of_the_days_that_it_covers():
    weekly, daily = scored(np.repeat(np.arange(5) * 7.0, 2_100)), scored(nightly(12))
    alerts = (daily["score"] >= 0.3).mean() * 300
    for rows in (weekly, daily):
        assert told(rows, review_capacity=int(1.5 * alerts), horizon="8d") == []
        (line,) = told(rows, review_capacity=int(alerts / 2), horizon="8d")
        assert line[:2] == ("review_capacity_exceeded", "firing")


def test_a_day_in_the_calendar_is_not_judged_and_not_learned_from():
    rows = scored(steady(30, 1_500))
    rows["size"] = np.random.default_rng(2).normal(size=len(rows)) + 0.5 * (rows["day"] > 27)
    odd = rows["day"].between(9, 10) | rows["day"].between(20, 21)
    rows.loc[odd, ["size", "score", "label"]] = 9.0, 0.9, 0
    model = {"features": {"size": "numeric"}, "reference": {"first": "18d"}}
    kinds = [*FLOW_KINDS, "covariate_shift", "prior_shift", "concept_shift"]
    calendar = {"dates": ["2026-01-14", "2026-01-25", "2026-01-28"], "time_zone": "UTC"}
    rows = without(rows, 23, 24)
    assert told(rows, kinds, calendar=calendar, **model) == [("covariate_shift", "firing", 27)]
    assert {9, 23} <= {day for _, _, day in told(rows, kinds, **model)}


def test_a_payday_is_no_news_after_two_months_but_another_days_move_is():
    rows = scored(steady(105, 400))
    payday = (START + pd.to_timedelta(rows["day"], unit="D")).dt.day == 15
    moved = payday | rows["day"].between(94, 95)  # Over three weeks after a payday.
    rows["paid"] = np.random.default_rng(2).normal(size=len(rows)) + moved
    lines = told(rows, ["covariate_shift"], features={"paid": "numeric"}, reference={"first": "9d"})
    assert [day for _, status, day in lines if status == "firing"] == [10, 41, 94]


class Live:
    """An evaluator that is told when to judge, and gets its events whenever the test sends them."""

    def __init__(self, folder, saved=None, **model):
        self.lines = []
        self.open(saved, **model)
        self._join = Join(self._config, folder)

    def open(self, saved, **model):
        self._config = Config.model_validate(settings(**model))
        self.evaluator = Evaluator(self._config.classifiers["m"], saved)

    def send(self, until, decisions=None, labels=None):
        parser = Parser(self._config)
        for input, rows in (("decisions", decisions), ("labels", labels)):
            if rows is not None:
                table = pa.Table.from_pandas(events(rows)[input == "labels"])
                changes = self._join.apply(parser.table(input, table, "test", 1), 0).changes
                self.evaluator.count(changes["m"])
        lines = self.evaluator.advance(START.value // 1_000 + int(until * DAY), 0)
        self.lines += [line for line in lines if getattr(line, "kind", None) in FLOW_KINDS]

    def play(self, rows, first, end):
        self.send(end, *(rows[rows[time].between(first, end)] for time in ("day", "known")))

    @property
    def said(self):
        return [(line.kind, line.status) for line in self.lines]


def test_a_silence_that_later_events_disprove_is_withdrawn_at_once(tmp_path):
    rows, live = scored(steady(11, 1_000)), Live(tmp_path)
    live.play(rows, 0, 10)
    live.send(10.5)
    live.play(rows, 10, 10.5)
    kinds = "decisions_stopped", "label_feed_stalled"
    assert live.said == [(kind, status) for status in ("firing", "resolved") for kind in kinds]
    assert all("withdrawn" in line.impact for line in live.lines[2:])


def test_monthly_files_of_labels_under_their_own_dates_are_learned_as_files(tmp_path):
    rows, live = scored(steady(165, 100)), Live(tmp_path, horizon="40d")
    live.play(rows, 0, 15)
    for first in range(15, 165, 30):
        live.send(first + 30, decisions=rows[rows["day"].between(first, first + 30)])
        live.send(first + 30, labels=rows[rows["known"].between(first, first + 30)])
    assert live.said == [("label_feed_stalled", "firing"), ("label_feed_stalled", "resolved")]
    assert "withdrawn" in live.lines[-1].impact


def test_a_segment_that_leaves_the_configuration_is_not_missed(tmp_path):
    rows, live = scored(steady(13, 3_000)), Live(tmp_path, segments=["region"])
    rows = rows[(rows["day"] < 9) | (rows["region"] == "eu")]
    live.play(rows, 0, 10)
    live.open(live.evaluator.snapshot())
    live.play(rows, 10, 13)
    assert live.said == [("decisions_stopped", "firing"), ("decisions_stopped", "resolved")]
    assert live.lines[0].segment == "region=us"


def test_trial_records_long_before_live_traffic_open_nothing(tmp_path):
    rows, live = scored(np.append(np.arange(5) / 24, 45 + steady(3, 1_000))), Live(tmp_path)
    live.play(rows, 0, 1)
    live.play(rows, 1, 48)
    assert live.said == []
    assert not live.evaluator.figures.incidents


def test_an_outage_that_was_open_in_the_first_format_stays_open_until_it_ends(tmp_path):
    """Release 0.1.0 saved the sample half a day after both inputs had stopped, on day 3."""
    live = Live(tmp_path, (Path(__file__).parent / "outage-1.snapshot").read_bytes())
    was_open = [one.id for one in live.evaluator.figures.incidents]
    live.send(8)
    assert (len(was_open), live.lines) == (2, [])
    live.play(scored(8 + steady(1, 1_000)), 8, 9)
    assert [(line.id, line.status) for line in live.lines] == [(id, "resolved") for id in was_open]
