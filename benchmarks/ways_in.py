"""Baserate without a broker, and the floor under it: each is timed, and its counts checked."""

import gzip
import json
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import yaml

from baserate import Monitor
from benchmarks.meter import Cost, cpu_seconds, cpu_seconds_at_exit, run, timed
from benchmarks.on_kafka import PEERS
from benchmarks.stream import as_lines, counts_of, make_stream, times_of
from tests.support.serve import BASERATE, Serve

POST_EVENTS = 20_000
_PIECE_ROWS = 2_000


def compile_kernels():
    """numba compiles once per installation, which no measurement should include."""
    stream = make_stream(150_000)
    through_api(stream)
    with tempfile.TemporaryDirectory() as folder:
        through_replay(stream, Path(folder))


def flat(table):
    table = table.flatten()
    return table.rename_columns([name.rpartition(".")[2] for name in table.column_names])


def write_files(stream, folder, format="jsonl"):
    """The decisions' path and the labels'."""
    paths = [folder / f"{input}.{format}" for input in stream.tables]
    for path, (input, table) in zip(paths, stream.tables.items(), strict=True):
        if format == "parquet":
            pyarrow.parquet.write_table(table, path)
        elif format == "csv":
            pyarrow.csv.write_csv(flat(table), path)
        else:
            with gzip.open(path, "wb", 1) if format.endswith("gz") else path.open("wb") as file:
                for chunk in stream.texts[input].chunks:
                    file.write(as_lines(pa.chunked_array([chunk])))
    return paths


def replay_options(settings, paths):
    """The configuration is written beside the files, and the results go to `out` there."""
    config, out = paths[0].with_name("replay.yaml"), paths[0].with_name("out")
    config.write_text(yaml.safe_dump(settings))
    return [f"--config={config}", f"--decisions={paths[0]}", f"--labels={paths[1]}", f"--out={out}"]


def replay_files(settings, paths, events):
    """The whole command: start-up, detection and the report. Returns its daily rows too."""
    cost, _ = run([*BASERATE, "replay", *replay_options(settings, paths)], events)
    return cost, pd.read_parquet(paths[0].with_name("out") / "metrics.parquet")


def through_replay(stream, folder, format="jsonl"):
    cost, daily = replay_files(stream.settings, write_files(stream, folder, format), stream.events)
    stream.check("replay", counts_of(daily))
    return cost


def through_river_loop(stream, folder):
    command = [sys.executable, PEERS / "river_stack.py", "files", *write_files(stream, folder)]
    cost, printed = run(command, stream.events)
    stream.check("the river loop", json.loads(printed))
    return cost


def through_api(stream, as_pandas=True):
    tables = [flat(one).to_pandas() if as_pandas else one for one in stream.tables.values()]
    daily = []
    with Monitor(stream.settings) as monitor:
        cost = timed(lambda: daily.append(monitor.add(*tables).daily()), stream.events)
    stream.check("the Python API", counts_of(*daily))
    return cost


def through_serve(stream, folder):
    """Both inputs in step, in posts of JSON Lines. As for a worker, a clean stop counts."""
    times = {input: times_of(table) for input, table in stream.tables.items()}
    edges = np.sort(np.concatenate(list(times.values())))[::POST_EVENTS]
    with Serve(stream.settings, folder) as serve:
        before, began = cpu_seconds(serve.process.pid), time.monotonic()
        for edge in pairwise([*edges, np.iinfo(np.int64).max]):
            for input, texts in stream.texts.items():
                if body := as_lines(texts[slice(*np.searchsorted(times[input], edge))]):
                    _post(serve.api, input, body)
        stream.check("serve", counts_of(pd.DataFrame(serve.api.read("daily"))))
        serve.process.terminate()
        spent = cpu_seconds_at_exit(serve.process) - before
        return Cost(stream.events, spent, time.monotonic() - began)


def _post(api, input, body):
    while (answer := api.post(f"/v1/{input}", content=body)).status_code == 429:
        time.sleep(float(answer.headers["Retry-After"]))
    answer.raise_for_status()


def parse_alone(stream):
    """Each library at its quickest: one thread, a known schema, and bytes that are in memory."""
    spent = {"msgspec": 0.0, "pyarrow.json": 0.0}
    for input, texts in stream.texts.items():
        schema = stream.tables[input].schema
        decoder = msgspec.json.Decoder(_struct_type(pa.struct(schema)))
        options = (
            pyarrow.json.ReadOptions(use_threads=False),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
        for first in range(0, len(texts), _PIECE_ROWS):
            data, began = as_lines(texts[first : first + _PIECE_ROWS]), time.process_time()
            decoder.decode_lines(data)
            decoded = time.process_time()
            pyarrow.json.read_json(pa.BufferReader(data), *options)
            spent["msgspec"] += decoded - began
            spent["pyarrow.json"] += time.process_time() - decoded
    return {name: Cost(stream.events, seconds, seconds) for name, seconds in spent.items()}


def _struct_type(kind):
    if pa.types.is_struct(kind):
        fields = [(field.name, _struct_type(field.type)) for field in kind]
        return msgspec.defstruct("Record", fields, gc=False)
    return {pa.float64(): float, pa.int8(): int}.get(kind, str)
