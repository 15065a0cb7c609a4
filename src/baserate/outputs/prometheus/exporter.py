"""Answers scrapes quickly, however long the figures take to work out."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from threading import Lock
from weakref import WeakSet

from prometheus_client import ProcessCollector, generate_latest

from baserate.config import Config
from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus.models import sample_models
from baserate.outputs.prometheus.runtime import RuntimeMetrics, sample_runtime
from baserate.outputs.prometheus.series import Metric, expose

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

SAMPLED_AT = Metric("sample_timestamp_seconds", "Wall time at which the models' series were read.")
SAMPLE_COST = Metric("sample_cpu_seconds", "CPU time that reading them took.")
EXPORTER_METRICS = [SAMPLED_AT, SAMPLE_COST]

# A scrape waits for a fresh sample if the last took less CPU time than this, or is this old ...
_QUICK_SECONDS = 0.25
_STALE_SECONDS = 90
# ... but not for ever, as the lock may be busy. Prometheus gives up after 10 seconds.
_LONGEST_WAIT_SECONDS = 5
# Sampling holds up counting, so one that takes this long rests for so many times its own length.
_SLOW_SECONDS, _REST = 1, 9


@dataclass(frozen=True)
class _Sampled:
    text: bytes = b""
    at: float | None = None
    cpu_seconds: float = 0
    # Weak, so that a sample does not keep outdated figures alive.
    figures: WeakSet[Figures] = field(default_factory=WeakSet)
    subject: tuple[list[str], list[IncidentEvent]] | None = None


class Exporter:
    """`figures` and `incidents` (those that the runtime itself opens) are called under `lock`.

    `runtime` is called on every scrape, without the lock. When the figures are slow to read, a
    scrape gets the previous sample while another thread takes the next.
    """

    def __init__(
        self,
        config: Config,
        lock: AbstractContextManager[object],
        figures: Callable[[], Mapping[str, Figures]],
        runtime: Callable[[], RuntimeMetrics],
        incidents: Callable[[], Sequence[IncidentEvent]] = tuple,
    ) -> None:
        self._max_series, self._lock = config.prometheus.max_series, lock
        self._figures, self._runtime, self._incidents = figures, runtime, incidents
        self._process = ProcessCollector(registry=None)
        self._sampler = ThreadPoolExecutor(1, "metrics")
        self._starting = Lock()
        self._sampling: Future[None] | None = None
        self._latest = _Sampled()

    def scrape(self) -> bytes:
        """Blocks, so call it from a thread, and never with `lock` held."""
        age, cost = time.time() - (self._latest.at or 0), self._latest.cpu_seconds
        waits = cost < _QUICK_SECONDS or age > _STALE_SECONDS
        rested = cost < _SLOW_SECONDS or age > _REST * cost
        with self._starting:
            if self._sampling is None or (self._sampling.done() and (waits or rested)):
                self._sampling = self._sampler.submit(self._sample)
            sampling = self._sampling
        if wait([sampling], _LONGEST_WAIT_SECONDS if waits else 0).done:
            sampling.result()  # A fault must not pass as figures that hold still.
        latest = self._latest
        own = sample_runtime(self._runtime())
        own += SAMPLED_AT(latest.at) + SAMPLE_COST(latest.cpu_seconds)
        return latest.text + expose(own) + generate_latest(self._process)

    def _sample(self) -> None:
        with self._lock:
            figures, incidents = self._figures(), list(self._incidents())
            # Only now: `serve` first counts what it has acknowledged, which is no cost of sampling.
            started, last = time.thread_time(), self._latest
            subject = list(figures), incidents
            same = subject == last.subject and all(one in last.figures for one in figures.values())
            sample = None if same else sample_models(figures, self._max_series, incidents)
        text = last.text if sample is None else expose(sample)
        cpu_seconds = last.cpu_seconds if same else time.thread_time() - started
        self._latest = _Sampled(text, time.time(), cpu_seconds, WeakSet(figures.values()), subject)
