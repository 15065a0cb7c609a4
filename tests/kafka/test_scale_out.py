"""However many workers there are, and however the history reaches them, the result is replay's."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from baserate.runtime.kafka.client.clients import open_admin
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.history import outline, read_lines
from tests.kafka.receiver import Receiver


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def fleets(kafka_servers, history, receiver, tmp_path_factory):
    """By number of workers. They run side by side, as most of their time is spent waiting."""
    with ExitStack() as stack:
        fleets = {}
        for size in (1, 2, 3):
            settings = history.settings | {"webhooks": {"pager": {"url": f"{receiver.url}/{size}"}}}
            fleet = Fleet(kafka_servers, tmp_path_factory.mktemp("fleet"), settings)
            fleets[size] = stack.enter_context(fleet)
        backfill(fleets[1], history)
        seed_and_carry_on(fleets[2], history)
        grow_while_running(fleets[3], history)
        yield fleets


def backfill(fleet, history):
    fleet.send(history.events)
    fleet.add()


def seed(fleet, folder):
    files = [f"--{input}={folder / input}.jsonl" for input in ("decisions", "labels")]
    command = [sys.executable, "-m", "baserate", "seed", f"--config={fleet.config}", *files]
    return subprocess.run(command, capture_output=True, text=True)


def seed_and_carry_on(fleet, history):
    """The files overlap the topics, as an export would."""
    early, middle, late = history.parts(3)
    for input in ("decisions", "labels"):
        lines = [value for _, side, _, value in early + middle if side == input]
        (fleet.folder / f"{input}.jsonl").write_bytes(b"\n".join(lines))
    seeded = seed(fleet, fleet.folder)
    assert seeded.returncode == 0, seeded.stderr
    fleet.send(middle[-500:] + late)
    fleet.add()
    fleet.add()


def grow_while_running(fleet, history):
    first, second, third = history.parts(3)
    fleet.send(first)
    fleet.add().await_ready()
    fleet.add()
    fleet.add()
    fleet.send(second)
    with open_admin(fleet.kafka) as admin:
        admin.create_partitions({fleet.inputs["decisions"]: 5})
    eventually(lambda: sum(held(fleet, fleet.inputs["decisions"])) == 5, "the new partitions")
    fleet.send(third)


def held(fleet, topic):
    running = [worker for worker in fleet.workers if worker.running]
    return [worker.metric("baserate_assigned_partitions", topic=topic) or 0 for worker in running]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_counts_incidents_and_triggers_are_those_of_replay(fleets, history, size):
    assert {"firing", "resolved"} <= {alert["status"] for alert in history.alerts}
    fleets[size].await_result_of(history)


def test_the_work_is_spread_and_every_worker_answers_for_all(fleets, history):
    fleet = fleets[3]
    fleet.await_result_of(history)
    assert held(fleet, fleet.topics.rows) == [1, 1, 1]
    answers = [worker.get("/v1/daily").json() for worker in fleet.workers]
    assert answers[0] == answers[1] == answers[2]
    exporting = ['model="fraud"' in worker.get("/metrics").text for worker in fleet.workers]
    assert sorted(exporting) == [False, False, True]
    for path in (worker.folder / "alerts.jsonl" for worker in fleet.workers):
        eventually(lambda path=path: outline(read_lines(path)) == outline(history.alerts), path)


def test_a_backfill_pages_only_about_the_incidents_that_it_leaves_open(fleets, history, receiver):
    last_word = {alert["id"]: alert["status"] for alert in history.alerts}
    still_open = {id for id, status in last_word.items() if status != "resolved"}
    assert still_open and still_open != set(last_word)

    def paged():
        return {line["id"] for line in receiver.lines("/1") if "status" in line}

    eventually(lambda: paged() >= still_open, "the open incidents")
    assert paged() == still_open


def test_seeding_is_refused_once_workers_have_run(fleets, history):
    fleets[2].await_result_of(history)
    refused = seed(fleets[2], fleets[2].folder)
    assert refused.returncode == 2
    assert "before their first start" in refused.stderr


def test_the_last_worker_takes_over_from_one_that_stops_and_one_that_dies(fleets, history):
    fleet = fleets[3]
    fleet.await_result_of(history)
    assert fleet.workers[0].stop() == 0
    fleet.workers[1].stop(signal.SIGKILL)
    eventually(lambda: held(fleet, fleet.topics.changes) == [3], "the take-over")
    fleet.workers[2].await_ready()
    fleet.await_result_of(history)


@pytest.mark.skipif(sys.platform != "linux", reason="it signals one thread, found in /proc")
def test_a_worker_stops_whichever_of_its_threads_gets_the_signal(fleets):
    process = fleets[1].workers[0].await_ready().process
    listening = [
        int(thread.name)
        for thread in list(Path(f"/proc/{process.pid}/task").iterdir())[:4]  # These last.
        if f"SigBlk:\t{0:016}" in (thread / "status").read_text()
    ]
    os.kill(listening[1], signal.SIGTERM)
    assert process.wait(30) == 0
