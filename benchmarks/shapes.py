"""Streams that are not dense, narrow and of one model, each against one that is."""

import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from baserate.config.time import DAY
from benchmarks.meter import run
from benchmarks.rivals import shown
from benchmarks.stream import COUNTS, SEGMENTS, TIME, counts_of, make_stream, times_of, with_classes
from benchmarks.ways_in import replay_options, write_files

# With `all`, 5 segments.
_SEGMENTS = {field: SEGMENTS[field] for field in ("product", "channel")}
# A process inherits `ru_maxrss` from the one that starts it, so it is asked for its own peak.
_REPLAY = """
import atexit, pathlib
from baserate.cli import app
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
app()
"""


def shapes(folder, decisions=100_000, only=None):
    """CPU time of `replay` on each shape of data, as a multiple of a plain stream's; and memory."""
    measured, result = {}, {}
    for name in only or AGAINST:
        for one in (AGAINST[name], name):
            if one not in measured:
                measured[one] = _replay(one, STREAMS[one](decisions), folder)
        (cost, peak), (base, _) = measured[name], measured[AGAINST[name]]
        result[name] = {
            "times": round(cost.cpu_seconds / base.cpu_seconds, 2),
            "cpu_seconds": round(cost.cpu_seconds, 1),
            "peak_megabytes": peak,
        }
    return result


def _replay(name, stream, folder):
    paths = write_files(stream, folder, "parquet")
    command = [sys.executable, "-c", _REPLAY, "replay", *replay_options(stream.settings, paths)]
    cost, printed = run(command, stream.events)
    daily = pd.read_parquet(folder / "out/metrics.parquet", columns=["model", "segment", *COUNTS])
    stream.check(name, counts_of(daily if "classes" in name else daily.assign(model="")))
    return shown(name, cost), int(printed.partition("VmHWM:")[2].split()[0]) // 1024


def _stream(decisions, days=30, features=3, horizon=7):
    return make_stream(decisions, days, features, _SEGMENTS, horizon=horizon)


def _daily_batches(decisions):
    """Like a log of hotel bookings, which has dates only: 20 months, and a label within 16 days."""
    stream = _stream(decisions * 68 // 100, days=608, features=8, horizon=16)

    def dated(table, time_of_day):
        times = times_of(table) // DAY * DAY + time_of_day
        return table.set_column(1, "ts", pa.array(times, TIME))

    return replace(
        stream, decisions=dated(stream.decisions, 0), labels=dated(stream.labels, DAY - 1)
    )


def _models(decisions, naming):
    """`naming` are the inputs whose records name their model, which follows from the id."""
    stream, names = _stream(decisions), pa.array([f"model{index}" for index in range(100)])
    ids = stream.labels["id"].combine_chunks()
    named = {
        input: table.append_column(
            "model", names.take(pc.index_in(table["id"], ids).to_numpy() % 100)
        )
        for input, table in stream.tables.items()
        if input in naming
    }
    models = dict.fromkeys(names.to_pylist(), stream.settings["models"]["fraud"])
    return replace(stream, **named, settings={"models": models})


STREAMS = {
    "plain": _stream,
    "ten-years": lambda decisions: _stream(decisions, days=3_652),
    "daily-batches": _daily_batches,
    "100-models": lambda decisions: _models(decisions, ("decisions", "labels")),
    "100-models-one-feed": lambda decisions: _models(decisions, ("decisions",)),
    "500-features": lambda decisions: _stream(decisions, features=500),
    "3-classes": lambda decisions: with_classes(_stream(decisions // 5), 3),
    "30-classes": lambda decisions: with_classes(_stream(decisions // 5), 30),
    "large": lambda decisions: _stream(12 * decisions, days=60, features=8),
}
AGAINST = {name: "plain" for name in STREAMS if "classes" not in name} | {"30-classes": "3-classes"}
