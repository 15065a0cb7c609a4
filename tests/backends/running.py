"""`serve` and a worker, as real processes, behind one interface."""

import signal

import numpy as np
import pandas as pd
import yaml

from tests.kafka.fleet import Fleet, eventually
from tests.support.serve import Serve, json_lines, read_lines

MODEL = {
    "labels": {"horizon": "1d", "missing": "negative"},
    "features": {"x": "numeric"},
    "reference": {"first": "4d"},
}
DAY = 86_400
_PROGRAM = "tests.backends.rigged"


def events(model, start, days, per_day=500, shift_from=np.inf):
    """Decisions, and a label for each a minute later. Times are epoch seconds."""
    random, count = np.random.default_rng(0), round(days * per_day)
    day, score = np.arange(count) / per_day, random.beta(1, 9, count)
    times = (start + day * DAY).astype(int)
    decisions = pd.DataFrame({"id": [f"{model}-{time}" for time in times], "ts": times})
    labels = decisions.assign(ts=times + 60, label=(random.random(count) < score).astype(int))
    x = random.normal(size=count) + 4 * (day >= shift_from)
    decisions = decisions.assign(model=model, score=score, action="allow", x=x, raw_score=score**2)
    return decisions.to_dict("records"), labels.to_dict("records")


class Running:
    def start(self, settings):
        self._start(settings | {"inputs": {"load_pause": "3s"}})
        return self

    def rewrite(self, settings):
        """Changes the file under the running process."""
        self.config.write_text(yaml.safe_dump(yaml.safe_load(self.config.read_text()) | settings))

    def totals(self, model):
        return self.read("models", model=model)[0]["totals"]

    def await_totals(self, model, **expected):
        eventually(lambda: self.totals(model).items() >= expected.items(), f"{model}: {expected}")


class OnServe(Running):
    def __init__(self, folder):
        self._folder, self._serve = folder, None

    def _start(self, settings):
        self._serve = Serve(settings, self._folder, program=_PROGRAM).start()
        self.config, self.process = self._serve.config, self._serve.process
        self.url, self.read = self._serve.url, self._serve.api.read
        self.produce_options = [f"--config={self._serve.config}", f"--url={self.url}"]

    def send(self, input, records):
        self._serve.api.ingest(input, records)

    def lines(self, name):
        return read_lines(self._serve.data / f"{name}.jsonl")

    def kill(self):
        self._serve.kill()

    close = kill


class OnWorker(Running):
    def __init__(self, folder, servers):
        self._fleet = Fleet(servers, folder, {}, _PROGRAM, shards=2)
        self.produce_options = [f"--config={self._fleet.config}"]

    def _start(self, settings):
        fleet = self._fleet
        fleet.config.write_text(yaml.safe_dump(settings | {"kafka": fleet.settings["kafka"]}))
        self._worker = fleet.workers[0].start() if fleet.workers else fleet.add()
        self.url = self._worker.await_ready().url
        self.config, self.process = fleet.config, self._worker.process

    def send(self, input, records):
        self._fleet.send([(0, input, one["id"], json_lines([one])) for one in records])

    def read(self, name, model=""):
        return self._worker.get(f"/v1/{name}?model={model}").json()

    def lines(self, name):
        return self._fleet.published(getattr(self._fleet.topics, name))

    def kill(self):
        self._worker.stop(signal.SIGKILL)

    def close(self):
        self._fleet.__exit__()
