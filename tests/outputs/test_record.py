"""The monitor's own record, and an incident that gets much worse, wherever they are shown."""

import json

import pandas as pd
import pytest

from baserate.demo.simulation import PriorShift, simulate
from baserate.runtime.replay import replay
from baserate.runtime.terminal import print_summary
from tests.outputs.test_prometheus import sampled, values
from tests.outputs.test_report import words


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    shifts = [PriorShift(16, odds=2.5), PriorShift(25, odds=5)]
    stream = simulate(
        32, 1_500, shifts=shifts, horizon_days=2, reference_days=10, positive_rate=0.04
    )
    inputs = ([str(path)] for path in stream.write(folder))
    done = replay(stream.config, *inputs, folder)
    return done, folder, json.loads((folder / "record.jsonl").read_text()), stream.truth.to_pandas()


def test_the_record_holds_each_interval_against_the_raw_rows(replayed):
    _, _, record, truth = replayed
    held = 0
    for one in record["intervals"]:
        week = truth[truth["ts"].between(*pd.to_datetime([one["start"], one["end"]]))]
        final = {
            "positive_rate": week["label"].mean(),
            "precision": week["label"][week["alerted"]].mean(),
            "recall": week["alerted"][week["label"] == 1].mean(),
        }[one["figure"]]
        assert one["final"] == pytest.approx(final, rel=0.01)
        held += one["low"] <= one["final"] + 1e-9 and one["final"] - 1e-9 <= one["high"]
    assert (record["intervals_held"], record["intervals_marked"]) == (held, 9)
    assert record["pages_borne_out"] == record["pages_marked"] >= 1


def test_every_output_gives_the_same_record(replayed, capsys):
    done, folder, record, _ = replayed
    print_summary(done, folder)
    printed, page = " ".join(capsys.readouterr().out.split()), (folder / "report.html").read_text()
    assert record["summary"] in printed and "open, borne out)" in printed
    assert record["summary"] in words(page) and "The final labels bore it out" in words(page)
    samples = sampled(done.playback.figures)
    assert values(samples, "record_intervals", outcome="held") == [record["intervals_held"]]
    pages = values(samples, "record_incidents", severity="page", outcome="borne_out")
    assert pages == [record["pages_borne_out"]]
    assert 1 in values(samples, "incident_borne_out")


def test_an_incident_that_got_much_worse_reads_as_such(replayed):
    done, folder, _, _ = replayed
    worse = next(line for line in done.playback.alerts if line.escalations)
    told = f"It got much worse on {worse.at.day} {worse.at:%b %Y, %H:%M}"
    assert told in words((folder / "report.html").read_text())
    series = values(
        sampled(done.playback.figures), "incident_info", incident=worse.id, escalation=""
    )
    assert series == []
