"""Metrics' definitions, their series, and a sample of those as Prometheus's text."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

PREFIX = "baserate_"

_Labelled = tuple[tuple[str, ...], ...]  # Each series' label values.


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


@dataclass
class _Blanks(Collector):
    """A metric's series, with NaN for each value."""

    metric: Metric
    labelled: _Labelled

    def collect(self) -> list[CounterMetricFamily | GaugeMetricFamily]:
        kind = CounterMetricFamily if self.metric.type == "counter" else GaugeMetricFamily
        family = kind(self.metric.name, self.metric.help, labels=self.metric.labels)
        for labels in self.labelled:
            family.add_metric(labels, math.nan)
        return [family]


def expose(sample: Iterable[Series]) -> bytes:
    by_metric = defaultdict(list)
    for metric, labels, value in sample:
        by_metric[metric].append((labels, float(value)))
    texts = []
    for metric, series in by_metric.items():
        labelled, values = zip(*sorted(series), strict=True)
        texts.append(_template_of(metric)(labelled) % values)
    return b"".join(texts)


@cache
def _template_of(metric: Metric) -> Callable[[_Labelled], bytes]:
    """Writing names and labels is half of a scrape's work, and they seldom change."""

    @lru_cache(maxsize=1)
    def template(labelled: _Labelled) -> bytes:
        text = generate_latest(_Blanks(metric, labelled))
        return text.replace(b"%", b"%%").replace(b" NaN\n", b" %r\n")

    return template
