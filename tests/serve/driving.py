"""A monitor without its HTTP side and its loop, on a clock that the test moves."""

import shutil
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pyarrow as pa

from baserate.config import Config
from baserate.config.time import DAY, MINUTE, SECOND
from baserate.runtime.embedded.monitor import Monitor
from baserate.runtime.http.ingest import Upload
from baserate.runtime.process import wall_time
from tests.support.serve import json_lines, read_lines

PLAIN = {"models": {"fraud": {"labels": {"horizon": "2d", "missing": "negative"}}}}
OBSERVED = ["decisions", "alerts", "pending", "tp", "fp", "fn", "tn", "brier", "ece", "roc_auc"]


def decision(id, **fields):
    return {"id": id, "ts": "2026-03-02T10:00:00Z", "score": 0.2, "action": "allow"} | fields


def in_turns(stream, every=DAY):
    """Each period's decisions, then its labels."""
    tables = {"decisions": stream.decisions, "labels": stream.labels}
    times = {name: table["ts"].cast(pa.int64()).to_numpy() for name, table in tables.items()}
    for start in range(stream.start, times["decisions"][-1] + 1, every):
        for name, table in tables.items():
            first, end = np.searchsorted(times[name], [start, start + every])
            if end > first:
                yield name, table[first:end]


def observed(rows):
    rows = pd.DataFrame(rows)
    rows["start"] = pd.to_datetime(rows["start"], utc=True).dt.strftime("%F")
    return rows.set_index(["model", "segment", "start"])[OBSERVED].astype(float).sort_index()


def outline(lines):
    """Without the measured figures, whose last digits depend on batching."""
    fields = ("id", "sequence", "status", "kind", "remedy", "segment", "at")
    return [[line.get(name) for name in fields] for line in lines]


class Driver(ExitStack):
    def __init__(self, settings, folder, now=None):
        super().__init__()
        folder.mkdir(exist_ok=True)
        self.folder, self.now = folder, now or wall_time()
        config = Config.model_validate(settings)
        self.monitor = Monitor(config, folder, "http://monitor.test", lambda: self.now)
        self.enter_context(closing(self.monitor))
        self.monitor.restore()
        self.enter_context(self.monitor.notifier.running())

    def post(self, input, records):
        return self.monitor.submit(Upload(input, json_lines(records), "")).result()

    def play(self, posts):
        for input, records in posts:
            self.post(input, records)
            self.wait(SECOND // 10)

    def wait(self, time=3 * MINUTE):
        self.now += time
        self.monitor.step()

    def figures(self, name="fraud"):
        return self.monitor.figures()[name]

    def lines(self, name):
        return read_lines(self.folder / f"{name}.jsonl")

    def crash_image(self, target):
        """What a kill at this moment would leave."""
        return shutil.copytree(self.folder, target)
