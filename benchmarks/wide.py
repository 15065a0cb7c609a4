"""Every format and kind of input, so that no feature hides a slow path."""

import io
import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate import Monitor
from baserate.outputs.report import render_report
from benchmarks.meter import run, timed
from benchmarks.on_kafka import Backlog, Workers, race, running_broker
from benchmarks.rivals import shown
from benchmarks.stream import as_json, joined, make_stream, struct_of, with_classes
from benchmarks.ways_in import through_api, through_replay, through_serve
from tests.support.serve import BASERATE

INPUTS = ("decisions", "labels")
START_UP_TRIES = 5


def start_up(folder, decisions=1_000, days=10):
    """Wall seconds for `--help` and for a small replay: the median of five."""
    stream, tries = make_stream(decisions, days), range(START_UP_TRIES)
    costs = {
        "help_seconds": [run([*BASERATE, "--help"], 0)[0] for _ in tries],
        "replay_seconds": [through_replay(stream, folder) for _ in tries],
    }
    return {
        name: round(float(np.median([one.wall_seconds for one in some])), 2)
        for name, some in costs.items()
    }


def without_broker(folder, decisions=200_000, days=10):
    """Events per CPU-second of `replay` in each format and on odd input, the API and `serve`."""
    stream = make_stream(decisions, days)
    formats = ("jsonl", "jsonl.gz", "csv", "parquet")
    costs = {f"replay {one}": through_replay(stream, folder, one) for one in formats}
    costs |= {f"replay {name}": through_replay(one, folder) for name, one in _odd(stream)}
    costs["api pandas"], costs["api arrow"] = through_api(stream), through_api(stream, False)
    costs["serve"] = through_serve(stream, folder)
    with Monitor(stream.settings) as monitor:
        figures = {"fraud": monitor.add(stream.decisions, stream.labels).figures("fraud")}
        report = timed(lambda: render_report(figures), 0)
    rates = {name: round(shown(name, cost).rate) for name, cost in costs.items()}
    return rates | {"report_cpu_seconds": round(report.cpu_seconds, 2)}


def with_broker(folder, decisions=200_000, days=4):
    """Events per CPU-second of a worker on odd input."""
    stream, rates = make_stream(decisions, days), {}
    with running_broker() as broker, _registry(stream) as url:

        def measure(name, stream, **options):
            cost = race(Workers, Backlog(stream, folder, **options), broker)
            rates[name] = round(shown(name, cost).rate)

        measure("plain", stream)
        for name, odd in _odd(stream):
            measure(name, odd)
        measure("avro", _as_avro(stream, url))
        measure("one record a batch", stream, batch_bytes=0)
    return rates


def _odd(stream):
    yield "mapped fields", _mapped(stream)
    yield "3 classes", with_classes(stream, 3)
    for share in (0.01, 0.5):
        yield f"{share:.0%} bad", _with_bad(stream, share)


def _mapped(stream):
    """Other names, inside an envelope, with the time in epoch microseconds and labels as words."""
    names = {"id": "txn_id", "ts": "created_at", "score": "risk", "label": "outcome"}

    def write(input, table):
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns["ts"] = table["ts"].cast(pa.int64())
        if input == "labels":
            columns["label"] = pa.array(["fine", "fraud"]).take(table["label"])
        renamed = {names.get(name, name): column for name, column in columns.items()}
        return as_json(pa.table({"payload": struct_of(renamed)}))

    inputs = {
        input: {
            "envelope": "payload",
            "fields": {name: names[name] for name in names if name in table.column_names},
        }
        for input, table in stream.tables.items()
    }
    inputs["labels"] |= {"positive": "fraud", "negative": "fine"}
    return replace(stream, settings=stream.settings | {"inputs": inputs}, write=write)


def _with_bad(stream, share):
    """Spoilt copies make up this share of the decisions: half cut short, half scored over 1."""
    count = len(stream.decisions)
    # Just under the share, since `replay` fails an input that is mostly refused.
    extra = np.linspace(0, count - 1, int(count * share / (1 - share)) - 1).astype(int)
    rows = np.sort(np.concatenate([np.arange(count), extra]))
    bad = np.diff(rows, prepend=-1) == 0
    cut = bad & (np.cumsum(bad) % 2 == 0)

    def write(input, table):
        if input == "labels":
            return as_json(table)
        texts = as_json(table.set_column(2, "score", [np.where(bad, 7.5, table["score"])]))
        return pc.if_else(cut, joined(pc.utf8_slice_codeunits(texts, 0, 300), "x"), texts)

    return replace(stream, decisions=stream.decisions.take(rows), write=write)


def _avro_schema(kind, name="Event"):
    if pa.types.is_struct(kind):
        fields = [{"name": one.name, "type": _avro_schema(one.type, one.name)} for one in kind]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_timestamp(kind):
        return {"type": "long", "logicalType": "timestamp-micros"}
    return {pa.float64(): "double", pa.int8(): "int"}.get(kind, "string")


def _as_avro(stream, url):
    def write(input, table):
        schema, values = fastavro.parse_schema(_avro_schema(pa.struct(table.schema))), []
        for batch in table.to_batches(10_000):
            for record in batch.to_pylist():
                fastavro.schemaless_writer(value := io.BytesIO(), schema, record)
                values.append(INPUTS.index(input).to_bytes(5) + value.getvalue())
        return pa.chunked_array([pa.array(values)])

    inputs = {"schema_registry": {"url": url}}
    return replace(stream, settings=stream.settings | {"inputs": inputs}, write=write)


@contextmanager
def _registry(stream):
    """A stand-in for the Schema Registry, where an input's place is its schema's id."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            table = stream.tables[INPUTS[int(self.path.rpartition("/")[2])]]
            schema = json.dumps(_avro_schema(pa.struct(table.schema)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": schema}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
