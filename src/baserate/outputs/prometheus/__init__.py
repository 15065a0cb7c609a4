"""`/metrics`. A runtime makes one `Exporter`, and answers each request with its `scrape()`."""

from baserate.outputs.prometheus.exporter import CONTENT_TYPE, Exporter
from baserate.outputs.prometheus.runtime import RuntimeMetrics

__all__ = ["CONTENT_TYPE", "Exporter", "RuntimeMetrics"]
