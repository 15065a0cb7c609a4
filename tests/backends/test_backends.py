"""What `serve` and the workers must do alike. A start is slow, so each test tells a whole story."""

import time

import httpx

from tests.backends.running import DAY, MODEL, events
from tests.kafka.fleet import eventually


def told(receiver, status):
    bodies = [one.json for one in receiver.delivered]
    return {body["data"]["model"] for body in bodies if body["type"] == f"incident.{status}"}


def test_a_late_feed_pages_and_a_command_or_a_models_removal_resolves(monitor, receiver):
    hooks = {"webhooks": {"hook": {"url": receiver.url}}}
    monitor.start({"models": {"kept": MODEL, "removed": MODEL}} | hooks)
    end = int(time.time()) // DAY * DAY - 3 * DAY
    for model in ("kept", "removed"):
        decisions, labels = events(model, end - 7 * DAY, 7, shift_from=6)
        monitor.send("decisions", decisions)
        monitor.send("labels", labels)

    def is_told_though_the_feed_never_rests():
        monitor.send("decisions", [decisions[-1] | {"id": str(time.time())}])
        return told(receiver, "firing") == {"kept", "removed"}

    eventually(is_told_though_the_feed_never_rests, "both pages")

    reset = f"{monitor.url}/v1/reference?model=kept"
    assert httpx.post(f"{reset}&end=2001-01-01", timeout=60).status_code == 400
    (period,) = httpx.post(reset, timeout=60).raise_for_status().json()
    monitor.kill()
    monitor.start({"models": {"kept": MODEL}} | hooks)
    assert monitor.read("models")[0]["reference_start"] == period["start"]
    assert monitor.read("incidents") == []
    eventually(lambda: told(receiver, "resolved") == {"kept", "removed"}, "both resolutions")
