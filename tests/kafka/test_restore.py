"""One monitor's life through stops, lost disks and expiries. Each test follows on."""

import json
import re
import shutil
import signal
import subprocess
import sys

import httpx
import pytest
import yaml
from kafka import TopicPartition

from baserate.runtime.kafka.client.clients import open_admin
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.receiver import Receiver


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def fleet(kafka_servers, history, receiver, tmp_path_factory):
    settings = history.settings | {"webhooks": {"log": {"url": receiver.url, "history": True}}}
    with Fleet(kafka_servers, tmp_path_factory.mktemp("fleet"), settings) as fleet:
        fleet.add()
        yield fleet


def restores_from(worker, topic):
    """The offsets from which the worker's latest run said that it was restoring."""
    latest_run = worker.log.read_text().rpartition("listening on")[2]
    return [int(at) for at in re.findall(rf"restoring {topic}/\d+ from offset (\d+)", latest_run)]


def expire_inputs(fleet):
    with open_admin(fleet.kafka) as admin:
        described = admin.describe_topics(list(fleet.inputs.values()))
        everything = {
            TopicPartition(topic["name"], partition["partition_index"]): -1
            for topic in described
            for partition in topic["partitions"]
        }
        admin.delete_records(everything)


def test_a_warm_disk_needs_only_the_tail_and_an_empty_one_only_the_internal_topics(
    fleet, history, receiver
):
    (worker,), (first, second, third) = fleet.workers, history.parts(3)
    receiver.is_down = True
    fleet.send(first)
    fleet.await_counted()
    assert worker.stop() == 0

    fleet.send(second)
    worker.start()
    fleet.await_counted()
    eventually(lambda: fleet.published(fleet.topics.alerts), "an alert to owe the receiver")
    assert restores_from(worker, fleet.topics.rows) == []
    worker.stop(signal.SIGKILL)

    worker.start().await_ready()
    tails = restores_from(worker, fleet.topics.rows)
    assert len(tails) == fleet.kafka.shards and min(tails) > 0
    assert worker.stop() == 0

    # As after a long holiday: the disk, the inputs and the group's offsets are all gone.
    shutil.rmtree(worker.folder)
    expire_inputs(fleet)
    with open_admin(fleet.kafka) as admin:
        assert admin.delete_groups([fleet.kafka.name]) == {fleet.kafka.name: "OK"}
    fleet.send(third)
    receiver.is_down = False
    worker.start()
    fleet.await_result_of(history)
    assert max(restores_from(worker, fleet.topics.rows)) < min(tails)
    owed = len(history.alerts) + len(history.triggers)
    eventually(lambda: len(receiver.lines("/")) == owed, "every delivery")


def test_bad_records_are_published_with_their_place_and_their_neighbours_carry_on(fleet, history):
    decision = next(
        json.loads(value) for _, input, _, value in history.events[::-1] if input == "decisions"
    )
    places = [fleet.send_raw("decisions", value) for value in (b'{"id": "torn', None)]
    fleet.send([(0, "decisions", "", json.dumps(decision | {"id": "neighbour"}).encode())])
    fleet.await_counted()
    rejected = eventually(lambda: fleet.published(fleet.topics.rejected), "the rejects")
    assert [(one["source"], one["partition"], one["position"]) for one in rejected] == places
    assert [one["reason"] for one in rejected] == ["invalid_json", "tombstone"]
    assert fleet.workers[0].metric("baserate_rejected_records_total", reason="tombstone") == 1


def test_a_reset_reference_survives_a_crash_and_input_that_is_lost_unread_is_an_incident(
    fleet, history, receiver
):
    (worker,) = fleet.workers
    reset = f"{worker.url}/v1/reference?model=fraud&start=2026-01-27T00:00:00Z"
    assert httpx.post(f"{reset}&end=2026-01-27T01:00:00Z", timeout=30).status_code == 400
    assert httpx.post(reset, timeout=30).status_code == 200
    worker.stop(signal.SIGKILL)

    fleet.send_raw("labels", b"never read")
    expire_inputs(fleet)
    with open_admin(fleet.kafka) as admin:
        admin.delete_topics([fleet.inputs["decisions"]])
        admin.create_topics(
            {fleet.inputs["decisions"]: {"num_partitions": 1}}, wait_for_metadata=True
        )
    worker.start().await_ready()
    assert worker.get("/v1/models").json()[0]["reference_start"].startswith("2026-01-27")

    def lost(lines):
        return [
            line for line in lines if (line.get("kind"), line["model"]) == ("input_lost", "fraud")
        ]

    eventually(lambda: len(lost(receiver.lines("/"))) == 2, "an incident for each input")
    incidents = lost(receiver.lines("/"))
    recreated, expired = sorted(incident["summary"] for incident in incidents)
    assert fleet.inputs["decisions"] in recreated and "re-created" in recreated
    assert fleet.inputs["labels"] in expired and "Up to 1 " in expired
    assert {incident["severity"] for incident in incidents} == {"page"}
    assert lost(worker.get("/v1/incidents").json()) == incidents


def test_a_change_that_would_make_the_counts_wrong_is_refused(fleet):
    (worker,) = fleet.workers
    worker.stop(signal.SIGKILL)
    settings = yaml.safe_load(fleet.config.read_text())
    settings["models"]["fraud"]["features"]["amount"] = "categorical"
    fleet.config.write_text(yaml.safe_dump(settings))
    assert worker.start().process.wait(60) == 2
    assert "features.amount was numeric" in worker.log.read_text()


def test_a_worker_without_a_kafka_section_says_what_to_add(history, tmp_path):
    options = [f"--config={history.folder}/baserate.yaml", f"--data={tmp_path}"]
    run = subprocess.run(
        [sys.executable, "-m", "baserate", "worker", *options], capture_output=True
    )
    assert run.returncode == 2
    assert b"bootstrap_servers" in run.stderr
