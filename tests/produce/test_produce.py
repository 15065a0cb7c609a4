import gzip
import json
import threading
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from kafka import KafkaConsumer, TopicPartition
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config import Config
from baserate.config.time import parse_instant
from baserate.demo.simulation import simulate
from baserate.errors import BaserateError
from baserate.events.parser import Parser
from baserate.runtime import sorter
from baserate.runtime.http.client import Client
from baserate.runtime.produce import feed
from baserate.runtime.produce.feed import Pace, produce
from baserate.runtime.produce.to_serve import ServeSink
from baserate.runtime.replay import play_files
from tests.serve.driving import PLAIN, decision, observed
from tests.support.kafka import create_topics
from tests.support.serve import json_lines, read_lines, serving

STREAM = simulate(4, 500, positive_rate=0.1, horizon_days=1)
CONFIG = Config.model_validate(PLAIN)


class Recorder:
    def __init__(self):
        self.sends = []

    def send(self, input, records):
        self.sends.append((input, list(map(json.loads, records)), time.monotonic()))
        return 0


def run(settings, folder, *options):
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    command = ["produce", f"--config={folder / 'config.yaml'}", *options]
    return CliRunner().invoke(commands, command, catch_exceptions=False).output


def flat(table):
    rows = pd.json_normalize(table.to_pylist())
    return rows.rename(columns=lambda name: name.rpartition(".")[2])


WRITERS = {
    "parquet": pq.write_table,
    "jsonl.gz": lambda table, path: path.write_bytes(gzip.compress(json_lines(table))),
    "json": lambda table, path: path.write_text(
        json.dumps(table.to_pylist(), indent=2, default=str)
    ),
    "csv": lambda table, path: flat(table).to_csv(path, index=False),
    "comma.csv": lambda table, path: flat(table).round(3).to_csv(path, sep=";", decimal=","),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_sent_to_serve_gives_replays_rows(tmp_path, suffix):
    paths = {input: tmp_path / f"{input}.{suffix}" for input in ("decisions", "labels")}
    for input, path in paths.items():
        WRITERS[suffix](getattr(STREAM, input), path)
    replayed = play_files(STREAM.config, *([str(path)] for path in paths.values())).playback
    with serving(STREAM.settings, tmp_path / "data") as api:
        files = [f"--{input}={path}" for input, path in paths.items()]
        output = run(STREAM.settings, tmp_path, *files, f"--url={api.url}")
        assert_frame_equal(observed(api.read("daily")), observed(replayed.daily()))
        assert api.read("models")[0]["totals"] == replayed.figures["fraud"].status.totals
    assert f"Sent {len(STREAM.decisions):,} decisions" in output


@pytest.mark.parametrize("last", ["2,5", "lots"])
def test_what_only_the_whole_file_shows_reaches_the_monitor(tmp_path, last):
    features = '"{""age"": 3}"'
    rows = [
        f"{id};2026-03-02;0,25;allow;{amount};{features}"
        for id, amount in enumerate(["1.234", "1,234", last])
    ]
    (tmp_path / "d.csv").write_text("\n".join(["ID;TS;Score;Action;Amount;Features", *rows]))
    model = PLAIN["models"]["fraud"] | {"features": {"age": "numeric"}}
    config, sink = Config.model_validate({"models": {"fraud": model}}), Recorder()
    produce(config, [str(tmp_path / "d.csv")], [], sink)
    batch = Parser(config).json_lines("decisions", json_lines(sink.sends[0][1]), "post")
    assert batch.decisions["fraud"]["amount"].to_pylist()[:2] == pytest.approx([1234, 1.234])
    assert batch.decisions["fraud"]["feature:age"].to_pylist() == [3] * 3
    assert bool(batch.notes.get("fraud")) == (last == "lots")


def test_unsorted_files_larger_than_a_step_go_out_in_order_of_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sorter, "STEP_ROWS", 1_000)
    monkeypatch.setattr(feed, "RECORDS_AT_ONCE", 100)
    for input in ("decisions", "labels"):
        table = getattr(STREAM, input)
        shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
        pq.write_table(shuffled, tmp_path / f"{input}.parquet")
    sink = Recorder()
    produce(STREAM.config, [f"{tmp_path}/d*"], [f"{tmp_path}/l*"], sink)
    times = [parse_instant(one["ts"]) for _, records, _ in sink.sends for one in records]
    assert len(times) == len(STREAM.decisions) + len(STREAM.labels)
    rank = np.argsort(np.argsort(times, kind="stable"))
    assert np.abs(rank - np.arange(len(times))).max() < 100


def hourly(folder, hours):
    rows = [decision(hour, ts=f"2026-03-02T{hour:02}:00:00Z") for hour in hours]
    (folder / "decisions.jsonl").write_bytes(json_lines(rows))
    return [str(folder / "decisions.jsonl")]


def test_a_paced_feed_sends_history_at_once_and_nothing_else_early(tmp_path):
    sink, began = Recorder(), time.monotonic()
    pace = Pace(speed=7_200, start=parse_instant("2026-03-02T10:00"))
    produce(CONFIG, hourly(tmp_path, [0, 5, 11, 12]), [], sink, pace)
    assert [one["id"] for one in sink.sends[0][1]] == [0, 5]
    sent_after = {one["id"]: at - began for _, records, at in sink.sends for one in records}
    assert sent_after[11] >= 0.5 and sent_after[12] >= 1


def test_a_feed_can_be_stopped_while_it_waits(tmp_path):
    stop = threading.Event()
    threading.Timer(0.5, stop.set).start()
    produced = produce(CONFIG, hourly(tmp_path, [0, 1]), [], Recorder(), Pace(1), stop)
    assert produced.sent["decisions"] <= 1


def test_bad_records_reach_the_monitors_rejects_and_too_many_fail_the_run(tmp_path):
    path = tmp_path / "decisions.csv"
    good = "".join(f"{id},2026-03-02,0.1,allow,1\n" for id in range(3))
    path.write_text(f"id,ts,score,action,label\n{good}x,2026-03-02,7,allow,1\ny,1,2,3,4,5,6\n")
    with serving(PLAIN, tmp_path / "data") as api:
        output = run(PLAIN, tmp_path, f"--decisions={path}", f"--url={api.url}")
        assert "2 of 5 decisions were refused" in output and "fields.label" in output
        assert api.decisions_counted() == 3
        assert len(read_lines(tmp_path / "data/rejected.jsonl")) == 2
        (tmp_path / "bad.jsonl").write_text('{"id": 1}\n')
        with pytest.raises(BaserateError, match="1 of 1 decisions were refused"):
            run(PLAIN, tmp_path, f"--decisions={tmp_path}/bad.jsonl", f"--url={api.url}")


def test_back_pressure_is_waited_out(tmp_path, monkeypatch):
    with serving(PLAIN, tmp_path) as api, closing(ServeSink(Client(api.url, None))) as sink:
        monkeypatch.setattr("baserate.runtime.http.ingest.MAX_OPEN_POSTS", 0)
        threading.Timer(0.5, monkeypatch.undo).start()
        assert sink.send("decisions", [json_lines([decision(1)])]) == 0
        assert api.decisions_counted() == 1


def test_records_reach_their_topics_stamped_with_the_time_of_sending(tmp_path, kafka_servers):
    topics = create_topics(kafka_servers, decisions=1, labels=1)
    STREAM.write(tmp_path)
    settings = STREAM.settings | {"kafka": {"bootstrap_servers": kafka_servers, **topics}}
    began = time.time()
    run(settings, tmp_path, *(f"--{input}={tmp_path / input}.parquet" for input in topics))
    for input, topic in topics.items():
        table = getattr(STREAM, input)
        with closing(
            KafkaConsumer(bootstrap_servers=kafka_servers, consumer_timeout_ms=30_000)
        ) as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            consumer.seek_to_beginning()
            records = [next(consumer) for _ in range(len(table))]
        assert [json.loads(one.value)["id"] for one in records] == table["id"].to_pylist()
        assert records[0].timestamp / 1000 > began - 1
