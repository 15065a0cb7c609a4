"""What `serve` and the workers must do alike. A start is slow, so each test tells a whole story."""

import subprocess
import time

import httpx
import numpy as np
import pytest

from tests.backends.poison import SCORES
from tests.backends.running import DAY, MODEL, events
from tests.kafka.fleet import eventually
from tests.support.serve import BASERATE, json_lines


def told(receiver, status):
    bodies = [one.json for one in receiver.delivered]
    return {body["data"]["model"] for body in bodies if body["type"] == f"incident.{status}"}


def test_a_late_feed_with_poison_pages_and_a_command_or_a_removal_resolves(monitor, receiver):
    hooks = {"webhooks": {"hook": {"url": receiver.url}}}
    kept = MODEL | {"raw_score": {}}
    monitor.start({"models": {"kept": kept, "removed": MODEL}} | hooks)
    end = int(time.time()) // DAY * DAY - 3 * DAY
    for model in ("kept", "removed"):
        decisions, labels = events(model, end - 7 * DAY, 7, shift_from=6)
        monitor.send("decisions", decisions)
        monitor.send("labels", labels)
    monitor.send("decisions", [decisions[-1] | {"id": str(one), "score": one} for one in SCORES])

    def is_told_though_the_feed_never_rests():
        monitor.send("decisions", [decisions[-1] | {"id": str(time.time())}])
        return told(receiver, "firing") == {"kept", "removed"}

    eventually(is_told_though_the_feed_never_rests, "both pages")

    (record,) = monitor.read("record", model="kept")
    assert (record["model"], record["pages_marked"], record["intervals"]) == ("kept", 0, [])

    assert sum(one["bads"] for one in monitor.read("vintages", model="kept")) > 0

    reset = f"{monitor.url}/v1/reference?model=kept"
    assert httpx.post(f"{reset}&end=2001-01-01", timeout=60).status_code == 400
    (period,) = httpx.post(reset, timeout=60).raise_for_status().json()
    monitor.kill()
    monitor.start({"models": {"kept": kept}} | hooks)
    assert monitor.read("models")[0]["reference_start"] == period["start"]
    assert monitor.read("incidents") == []
    raw = httpx.get(f"{monitor.url}/v1/outcomes?model=kept", timeout=60).json()["raw"]
    assert np.square(raw["served"]) == pytest.approx(raw["score"], rel=0.05, abs=1e-5)
    assert sum(raw["positives"]) == pytest.approx(sum(one["label"] for one in labels), rel=0.02)
    assert [line["reason"] for line in monitor.lines("rejected")] == ["uncountable"] * len(SCORES)
    eventually(lambda: told(receiver, "resolved") == {"kept", "removed"}, "both resolutions")


def test_history_loads_at_any_time_or_fails_the_command(monitor, tmp_path):
    monitor.start({"models": {"live": MODEL, "silent": MODEL}})
    today = int(time.time()) // DAY * DAY

    def produce(decisions, labels):
        for input, records in (("decisions", decisions), ("labels", labels)):
            (tmp_path / input).write_bytes(json_lines(records))
        files = [f"--{input}={tmp_path / input}" for input in ("decisions", "labels")]
        command = [*BASERATE, "produce", *monitor.produce_options, *files]
        return subprocess.run(command, capture_output=True, text=True)

    recent, unlabelled = (events(name, today - 8 * DAY, 8, 50) for name in ("live", "silent"))
    monitor.send("decisions", recent[0] + unlabelled[0])
    monitor.send("labels", recent[1])

    def has_forgotten():
        monitor.send("decisions", recent[0][:1])
        return monitor.lines("rejected")

    eventually(has_forgotten, "the first days to be forgotten")
    monitor.send("labels", unlabelled[1])
    monitor.await_totals("silent", decisions=400, joined_labels=400)

    # Half of it is older than any decision so far, and half has been counted and forgotten.
    decisions, _ = events("live", today - 10 * DAY, 4, 50)
    refused = produce(decisions, [])
    assert refused.returncode and "100 records were not counted" in refused.stderr
    monitor.await_totals("live", decisions=500)
    assert produce(events("live", today - 20 * DAY, 2, 50)[0], []).returncode == 0
    monitor.await_totals("live", decisions=600)
