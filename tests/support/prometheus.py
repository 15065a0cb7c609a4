"""A real Prometheus on loopback, and the dashboards' queries as Grafana would send them."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.kafka import free_port
from tests.support.receiver import wait_until

ROOT = Path(__file__).parents[2]
DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "dashboards/grafana").glob("*.json"))
}


def program(*names):
    """The path of the first that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


class Prometheus(httpx.Client):
    def __init__(self, url):
        wait_until(lambda: answers(f"{url}/-/ready"))
        super().__init__(base_url=f"{url}/api/v1", trust_env=False)
        self._since = time.time()

    def now(self, query):
        return self._ask("query", query=query)

    def so_far(self, query):
        return self._ask("query_range", query=query, start=self._since, end=time.time(), step=1)

    def _ask(self, path, **form):
        answer = self.post(path, data=form).json()
        assert answer["status"] == "success", (form["query"], answer)
        return answer["data"]["result"]


@contextmanager
def scraping(url, folder):
    job = {"job_name": "baserate", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
    settings, address = folder / "prometheus.yml", f"127.0.0.1:{free_port()}"
    settings.write_text(
        yaml.safe_dump({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]})
    )
    options = [f"--config.file={settings}", f"--storage.tsdb.path={folder / 'tsdb'}"]
    command = [program("prometheus"), *options, f"--web.listen-address={address}"]
    with running(command, folder / "prometheus.log"), Prometheus(f"http://{address}") as prometheus:
        yield prometheus


def interpolated(query, **chosen):
    """With the dashboards' variables at their defaults, but for those chosen."""
    values = {"job": ".+", "instance": ".+", "model": "fraud", "version": "all", "segment": "all"}
    values |= {"window": "7d", "__rate_interval": "1m"} | chosen
    return re.sub(r"\$\{(\w+):raw\}|\$(\w+)", lambda match: values[match[1] or match[2]], query)


def queries_without_data(prometheus, for_workers, **chosen):
    """Of the panels that only workers fill, or of all the others."""
    targets = [
        (f"{name}: {panel['title']}: {target['legendFormat']}", target)
        for name, dashboard in DASHBOARDS.items()
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
        if panel["title"].endswith("(workers only)") == for_workers
    ]
    assert targets

    def has_data(target):
        ask = prometheus.now if target["instant"] else prometheus.so_far
        return ask(interpolated(target["expr"], **chosen))

    # On a busy machine a scrape can time out, which leaves a gap until the next.
    deadline = time.monotonic() + 20
    while True:
        targets = [(name, target) for name, target in targets if not has_data(target)]
        if not targets or time.monotonic() > deadline:
            return [name for name, _ in targets]
        time.sleep(1)
