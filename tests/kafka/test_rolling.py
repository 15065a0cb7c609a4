"""Old and new configurations side by side. Each test follows on."""

import signal

import pytest

from tests.kafka.fleet import PATIENCE_SECONDS, Fleet, eventually
from tests.kafka.rolling import GUEST, NARROW, WIDE, Guest


@pytest.fixture(scope="module")
def guest(kafka_servers, history, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with Fleet(kafka_servers, folder, history.settings, session_timeout="2s") as fleet:
        fleet.send(history.events[:3_000])
        for worker in (fleet.add(), fleet.add()):
            worker.await_ready()
        fleet.await_counted()
        yield Guest(fleet)


def inputs_held(worker, fleet):
    return worker.metric("baserate_assigned_partitions", topic=fleet.inputs["decisions"]) or 0


def test_a_new_model_is_counted_while_an_old_worker_restarts_and_the_new_one_is_away(guest):
    fleet, (old, new) = guest.fleet, guest.fleet.workers
    assert new.stop() == 0
    guest.configure(NARROW)
    new.start().await_ready()
    guest.is_configured = True
    guest.send()

    new.process.send_signal(signal.SIGSTOP)
    old.stop(signal.SIGKILL)
    guest.configure(None)
    guest.send()
    old.start().await_ready()
    assert inputs_held(old, fleet) == 0
    new.process.send_signal(signal.SIGCONT)
    guest.await_accounted_for()
    assert old.metric("baserate_assigned_partitions", topic=fleet.topics.rows)


def test_a_change_that_is_refused_leaves_the_running_workers_as_they_were(guest):
    guest.configure(NARROW | {"bucket": "30m"})
    refused = guest.fleet.add()
    assert refused.process.wait(PATIENCE_SECONDS) == 2
    assert f"models.{GUEST}.bucket was 60m" in refused.log.read_text()
    assert "assigned" not in refused.log.read_text()
    assert inputs_held(guest.fleet.workers[1], guest.fleet) == 3


def test_old_workers_take_over_in_the_end_and_the_removed_model_can_come_back(guest):
    fleet, (old, new, _) = guest.fleet, guest.fleet.workers
    guest.send(may_be_refused=True)
    new.stop(signal.SIGKILL)
    guest.send(may_be_refused=True)
    eventually(lambda: inputs_held(old, fleet) == 3, "the old worker to take over")
    eventually(lambda: fleet.published(fleet.topics.rejected), "the guest's records to be refused")
    guest.configure(WIDE)
    new.start().await_ready()
    guest.send()
    guest.await_accounted_for()


def test_a_crash_and_a_new_rule_open_no_incident_in_silence(guest, history):
    """What was judged since the snapshot is judged again as it was, and not by the new rule."""
    fleet, (old, new, _) = guest.fleet, guest.fleet.workers
    old.stop(signal.SIGKILL)
    fleet.send(history.events[3_000:6_000])

    def judged_until():
        return new.get("/v1/models?model=fraud").json()[0]["judged_until"] or ""

    eventually(lambda: judged_until() > history.events[4_500][0].isoformat(), "the verdicts")
    commits = new.get("/v1/status").json()["commits"]
    eventually(lambda: new.get("/v1/status").json()["commits"] > commits, "their commit")
    new.stop(signal.SIGKILL)
    fleet.settings["models"] = fleet.settings["models"] | {
        "fraud": fleet.settings["models"]["fraud"] | {"rules": ["decisions > 0"]}
    }
    guest.configure(WIDE)
    fleet.send(history.events[6_000:8_000])
    new.start()

    def ruled(lines):
        return [(one["id"], one["sequence"]) for one in lines if one["kind"] == "rule"]

    (shown,) = eventually(lambda: ruled(new.get("/v1/incidents").json()), "the rule's incident")
    eventually(lambda: ruled(fleet.published(fleet.topics.alerts)) == [shown], "its line", 10)


def test_an_old_worker_still_answers_for_the_models_that_stay(guest):
    fleet, (new, old, _) = guest.fleet, guest.fleet.workers
    guest.configure(None)
    new.start().await_ready()
    eventually(lambda: inputs_held(old, fleet) == 0, "the hand-over")
    assert [one["model"] for one in old.await_ready().get("/v1/models").json()] == [
        "fraud",
        "shadow",
    ]
