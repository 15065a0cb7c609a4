"""Metrics' definitions, their series, and the collector that exposes a finished sample."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

PREFIX = "baserate_"


@dataclass(frozen=True, eq=False)
class Metric:
    short_name: str
    help: str
    labels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return PREFIX + self.short_name

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.short_name.endswith("_total") else "gauge"

    def __call__(self, value: float | None, *labels: str) -> list["Series"]:
        """The series with these labels; none if undefined, as NaN would poison every sum."""
        return [Series(self, labels, value)] if value is not None and math.isfinite(value) else []


class Series(NamedTuple):
    metric: Metric
    labels: tuple[str, ...]
    value: float


class SampleCollector(Collector):
    """Exposes series that were sampled earlier, so it needs no lock."""

    def __init__(self, sample: Iterable[Series]) -> None:
        self._sample = tuple(sample)

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        families: dict[Metric, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric, labels, value in self._sample:
            if metric not in families:
                family = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
                families[metric] = family(metric.name, metric.help, labels=metric.labels)
            families[metric].add_metric(labels, value)
        return iter(families.values())


def expose(sample: Iterable[Series]) -> bytes:
    return generate_latest(SampleCollector(sample))
