"""`baserate serve` for tests and benchmarks: as a real process, or inside this one."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import msgspec
import pytest
import yaml

from baserate.config import Config
from baserate.runtime.embedded.serve import started
from tests.support.receiver import wait_until

BASERATE = [sys.executable, "-m", "baserate"]


def json_lines(records):
    """From an Arrow table, or a list of dicts."""
    rows = records if isinstance(records, list) else records.to_pylist()
    return msgspec.json.Encoder().encode_lines(rows)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


class Api(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=120, trust_env=False)
        self.url = url

    def ingest(self, input, records):
        return self.post(f"/v1/{input}", content=json_lines(records)).raise_for_status().json()

    def read(self, name, **query):
        return self.get(f"/v1/{name}", params=query).raise_for_status().json()

    def decisions_counted(self):
        return sum(row["decisions"] for row in self.read("daily", segment="all"))


@contextmanager
def serving(settings, folder):
    """In this process, which starts at once. Yields an `Api`, with the `monitor` beside it."""
    with started(Config.model_validate(settings), Path(folder)) as (monitor, url):
        loop = threading.Thread(target=monitor.run)
        loop.start()
        try:
            with Api(url) as api:
                api.monitor = monitor
                yield api
        finally:
            monitor.stop()
            loop.join()


class Serve:
    """The real command, on a free port. `folder` gets its configuration, and its `data`."""

    def __init__(self, settings, folder, env=None, program="baserate"):
        self._command = [sys.executable, "-m", program, "serve"]
        self.config, self.data = Path(folder) / "serve.yaml", Path(folder) / "data"
        self.config.write_text(yaml.safe_dump(settings))
        self.env, self.process, self.log = os.environ | (env or {}), None, []

    def start(self):
        options = [f"--config={self.config}", f"--data={self.data}", "--port=0"]
        self.process = subprocess.Popen(
            [*self._command, *options], stderr=subprocess.PIPE, text=True, env=self.env
        )
        self.log = log = []
        self._reader = threading.Thread(target=log.extend, args=(self.process.stderr,), daemon=True)
        self._reader.start()
        wait_until(lambda: '"ready"' in "".join(log) or not self._reader.is_alive(), 120)
        assert self._reader.is_alive(), "".join(log)
        self.url = next(json.loads(line)["url"] for line in log if '"url"' in line)
        self.api = Api(self.url)
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(number)
        code = self.process.wait(60)
        self._reader.join()
        self.process.stderr.close()
        return code

    def kill(self):
        if self.process and self.process.poll() is None:
            self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@pytest.fixture
def serve(tmp_path):
    """Starts the real command with these settings, and ends it with the test."""
    made = []

    def start(settings, env=None):
        made.append(Serve(settings, tmp_path, env))
        return made[-1].start()

    yield start
    for one in made:
        one.kill()
