import json
import os
import ssl
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from kafka import KafkaAdminClient, TopicPartition

import baserate_client
from baserate.config.kafka import Kafka as KafkaSettings
from baserate.runtime.kafka.client.group import read_range
from baserate_client import Client, Counts, Serve, outbox
from baserate_client.destination import Receipt
from baserate_client.kafka import Kafka
from tests.client import service
from tests.support.certificates import serve_privately
from tests.support.kafka import create_topics
from tests.support.receiver import Receiver, wait_until
from tests.support.serve import serving

MODEL = {
    "labels": {"horizon": "1d", "missing": "negative"},
    "segments": ["region"],
    "features": {"age": "numeric"},
}
SETTINGS = {"models": {"fraud": MODEL}}
PATIENCE = 60


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0.01)


class Gate:
    """A destination that keeps what it is sent, and holds its callers until it is opened."""

    def __init__(self, opened=True):
        self.batches, self.opened, self.reached = [], threading.Event(), threading.Event()
        if opened:
            self.opened.set()

    def connect(self, input):
        return self

    def send(self, records):
        self.reached.set()
        self.opened.wait()
        self.batches.append(records)
        return Receipt()

    def close(self):
        pass

    @property
    def records(self):
        return [json.loads(record) for batch in self.batches for record in batch]


def run_python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(baserate_client.__file__).parents[1])}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def ids_on(servers, topic):
    records = read_range(KafkaSettings(bootstrap_servers=servers), TopicPartition(topic, 0))
    return sorted(json.loads(value)["id"] for _, value in records)


def test_serve_counts_what_is_logged_in_the_types_that_models_give(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("BASERATE_SEND_TOKEN", "to-send")
    monkeypatch.setenv("BASERATE_READ_TOKEN", "to-read")
    noon, unique = datetime(2026, 3, 2, 12, tzinfo=UTC), uuid.uuid4()
    decisions = [
        ("a", 0.9, {"age": 41}, noon),
        (np.int64(7), np.float32(0.75), pd.Series({"age": 30.0}), pd.Timestamp(noon)),
        (unique, Decimal("0.5"), {"age": pd.NA}, noon.timestamp()),
        (np.str_("d"), np.float64(0.25), {np.str_("age"): np.nan}, np.datetime64("2026-03-02T12")),
    ]
    with serving(SETTINGS, tmp_path) as api, Client(Serve(api.url), timeout=PATIENCE) as client:
        for id, score, features, ts in decisions:
            segments = {"region": "eu"}
            client.log_decision(
                id, score, action="block", features=features, segments=segments, ts=ts
            )
        client.log_decision("over", 1.5, action="block", ts=noon)
        for id, label in (("a", True), ("7", np.True_), (str(unique), 1), ("d", np.int8(0))):
            client.log("labels", {"id": id, "label": label, "ts": "2026-03-02T13:00:00Z"})
        assert client.flush()
        assert client.counts == Counts(sent=8, rejected=1)

        client.log_label("a", "perhaps")  # A post of nothing but rejects has another status.
        assert client.flush() and client.counts.rejected == 2
        api.headers["Authorization"] = "Bearer to-read"
        (day,) = api.read("daily", segment="region=eu")
    assert (day["decisions"], day["tp"], day["fp"]) == (4, 3, 1)
    assert "score" in caplog.text and "to-send" not in caplog.text


def test_a_service_that_forks_and_exits_posts_each_record_once(tmp_path):
    with serving(SETTINGS, tmp_path) as api:
        assert run_python(service.__file__, api.url).stderr == ""
        totals = api.read("models")[0]["totals"]
    assert totals["decisions"] == len(service.IDS) and not totals.get("duplicate_decisions")


def test_a_service_that_forks_and_exits_writes_each_record_once(kafka_servers):
    (topic,) = create_topics(kafka_servers, decisions=1).values()
    assert run_python(service.__file__, kafka_servers, topic).stderr == ""
    assert ids_on(kafka_servers, topic) == service.IDS


def test_a_missing_topic_holds_only_its_own_input_and_a_refused_record_none(kafka_servers):
    (decisions,), labels = create_topics(kafka_servers, decisions=1).values(), uuid.uuid4().hex
    impatient = {"max_block_ms": 300, "max_request_size": 10_000}
    kafka = Kafka(kafka_servers, decisions=decisions, labels=labels, **impatient)
    with Client(kafka, interval=0.01, timeout=PATIENCE) as client:
        client.log_label("a", 1)
        for id in ("a", "long" * 5_000, "b"):
            client.log_decision(id, 0.5)
        wait_until(lambda: client.counts == Counts(sent=2, waiting=1, rejected=1))
        with KafkaAdminClient(bootstrap_servers=kafka_servers) as admin:
            admin.create_topics({labels: {"num_partitions": 1}})
        assert client.flush()
    assert (ids_on(kafka_servers, decisions), ids_on(kafka_servers, labels)) == (["a", "b"], ["a"])


def test_a_stalled_destination_costs_the_newest_records_and_no_wait(caplog):
    gate = Gate(opened=False)
    client = Client(gate, buffer_bytes=100 * len(b'{"id":100}'), interval=3600, timeout=PATIENCE)
    taken = [client.log("decisions", {"id": id}) for id in range(100, 150)]
    assert gate.reached.wait(PATIENCE)  # Half a buffer does not wait for the interval.
    taken += [client.log("decisions", {"id": id}) for id in range(150, 400)]
    assert taken == [True] * 100 + [False] * 200
    assert not client.flush(0.01) and client.counts == Counts(waiting=100, dropped=200)

    gate.opened.set()
    assert client.flush() and client.log("decisions", {"id": 400}) and client.close()
    assert [one["id"] for one in gate.records] == [*range(100, 200), 400]
    assert not client.log_label("late", 1) and client.counts == Counts(sent=101, dropped=201)
    client.close()
    assert caplog.text.count("the buffer is full") == caplog.text.count("is closed") == 1


def test_what_cannot_be_written_is_dropped_and_the_rest_is_as_it_was_at_the_call():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    endless, features, gate = [], {"age": 1}, Gate()
    endless.append(endless)
    with Client(gate) as client:
        for value in (Unprintable(), endless, "\ud800", "x" * 1_000_000):
            assert not client.log_decision("bad", 0.5, features={"age": value})
        assert not client.log("decisions", [1]) and not client.log("label", {})
        before = datetime.now(UTC)
        assert client.log_decision("good", 0.5, features=features)
        features["age"] = 2
    (record,) = gate.records
    assert before <= datetime.fromisoformat(record.pop("ts")) <= datetime.now(UTC)
    assert record == {"id": "good", "score": 0.5, "features": {"age": 1}}
    assert client.counts == Counts(sent=1, dropped=6)


def test_threads_lose_nothing_and_batches_fit_a_proxy():
    gate, threads = Gate(), set(threading.enumerate())
    with Client(gate, timeout=PATIENCE) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: client.log_label(id, "x" * 1_000), range(5_000)))
    assert sorted(one["id"] for one in gate.records) == list(range(5_000))
    assert max(len(b"\n".join(batch)) for batch in gate.batches) < 1_000_000
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_records_wait_out_refusals_unless_the_body_is_at_fault(receiver, caplog):
    receiver.answers += [(503, {}), (429, {}), (401, {}), (302, {"Location": "/away"}), (413, {})]
    with Client(Serve(f"{receiver.url}/monitor/"), timeout=PATIENCE) as client:
        client.log_label("a", 1)
    assert [one.path for one in receiver.attempts] == ["/monitor/v1/labels"] * 5
    assert client.counts == Counts(rejected=1)
    assert [status in caplog.text for status in ("answered 503", "answered 429")] == [True, False]


def test_a_connection_that_has_failed_is_replaced():
    broken, sound = Mock(**{"send.side_effect": OSError, "close.side_effect": OSError}), Gate()
    with Client(Mock(**{"connect.side_effect": [broken, sound]})) as client:
        client.log("labels", {"id": "a"})
    assert broken.close.called and sound.records == [{"id": "a"}]


def test_a_certificate_is_checked(tmp_path, monkeypatch, caplog):
    receiver = Receiver()
    serve_privately(receiver.server, tmp_path, monkeypatch)
    receiver.status, url = 400, receiver.url.replace("http", "https")
    with Client(Serve(url), interval=0.01, timeout=0) as doubting:
        doubting.log_label("doubted", 1)
        wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    tls = ssl.create_default_context(cafile=tmp_path / "server.crt")
    with Client(Serve(url, tls=tls), timeout=PATIENCE) as trusting:
        trusting.log_label("trusted", 1)
    receiver.close()
    assert [one.json["id"] for one in receiver.attempts] == ["trusted"]


def test_an_exit_waits_no_longer_than_the_timeout_and_says_what_it_left(receiver):
    receiver.awake.clear()
    code = (
        "import sys; from baserate_client import *;"
        f"Client(Serve('{receiver.url}'), timeout=0.05).log_label('a', 1);"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    done = run_python("-c", code)
    assert "closed before all were sent" in done.stderr and "waiting=1" in done.stderr
    assert not {"baserate", "kafka", "numba", "pandas", "pyarrow"} & set(done.stdout.split())


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Serve("localhost:8000"), "http://"),
        (lambda: Serve("http://me:secret@localhost"), "no password"),
        (lambda: Serve("http://localhost", token="a\nb"), "printable"),
        (lambda: Serve("http://localhost", tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)), "https"),
        (lambda: Kafka("localhost:9092", sasl_user="me"), "sasl_user"),
        (lambda: Client("http://localhost"), "Serve"),
        (lambda: Client(Gate(), interval=0), "positive"),
    ],
)
def test_a_wrong_setting_fails_at_start_up(build, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        build()
