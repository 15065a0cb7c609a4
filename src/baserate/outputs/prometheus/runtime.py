"""The monitor's own health, defined once for `serve` and `worker`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from baserate.config.time import SECOND
from baserate.outputs.prometheus.series import Metric, Series


def _exported(short_name: str, help: str, *labels: str, per_unit: int = 1) -> Any:
    metadata = {"metric": Metric(short_name, help, labels), "per_unit": per_unit}
    return field(default=None, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class RuntimeMetrics:
    """A runtime fills in what it has, and the rest is left out. Times are in microseconds.

    A mapping's keys are the metric's labels, in order. Totals may restart with the process.
    """

    ready: bool | None = _exported("ready", "1 when this process is ready, as /readyz says.")
    records: Mapping[str, int] | None = _exported(
        "input_records_total", "Records read, accepted or not.", "input"
    )
    rejected: Mapping[tuple[str, str], int] | None = _exported(
        "rejected_records_total", "Records refused.", "input", "reason"
    )
    throttled: int | None = _exported(
        "throttled_requests_total", "Requests answered with 429 under overload (serve only)."
    )
    commits: int | None = _exported("commits_total", "Steps made durable.")
    commit_seconds: float | None = _exported(
        "commit_seconds_total", "Time spent making steps durable."
    )
    committed_at: int | None = _exported(
        "last_commit_timestamp_seconds", "Wall time of the latest commit.", per_unit=SECOND
    )
    judge_until: int | None = _exported(
        "watermark_timestamp_seconds",
        "Event time up to which the inputs allow judging.",
        per_unit=SECOND,
    )
    forget_before: int | None = _exported(
        "forget_watermark_timestamp_seconds",
        "Event time that both inputs have passed; decisions expire labels.keep behind it.",
        per_unit=SECOND,
    )
    state_bytes: int | None = _exported("state_bytes", "Size of the data folder.")
    disk_free_bytes: int | None = _exported(
        "disk_free_bytes", "Free space on the data folder's disk."
    )
    outbox_depth: Mapping[str, int] | None = _exported(
        "outbox_messages", "Messages waiting for a webhook, by its configured name.", "webhook"
    )
    deliveries: Mapping[tuple[str, str], int] | None = _exported(
        "webhook_deliveries_total",
        "Delivery attempts: delivered, retried (to be tried again) or dropped (given up).",
        "webhook",
        "outcome",
    )
    lag: Mapping[tuple[str, int], int] | None = _exported(
        "lag_records",
        "Offsets yet to be read in an assigned partition (worker only).",
        "topic",
        "partition",
    )
    partitions: Mapping[str, int] | None = _exported(
        "assigned_partitions", "Partitions that this process holds (worker only).", "topic"
    )
    restore_progress: float | None = _exported(
        "restore_progress_ratio", "How much of its state this process has restored; 1 when done."
    )
    restarts: int | None = _exported(
        "session_restarts_total",
        "Times that a fault sent this process back to its last commit (worker only).",
    )


RUNTIME_METRICS: list[Metric] = [one.metadata["metric"] for one in fields(RuntimeMetrics)]


def sample_runtime(runtime: RuntimeMetrics) -> list[Series]:
    sample = []
    for one in fields(runtime):
        given, per_unit = getattr(runtime, one.name), one.metadata["per_unit"]
        # A time of 0 means "not yet", not 1970.
        if given is None or (per_unit == SECOND and not given):
            continue
        for key, value in (given if isinstance(given, Mapping) else {(): given}).items():
            labels = map(str, key if isinstance(key, tuple) else (key,))
            sample += one.metadata["metric"](value / per_unit, *labels)
    return sample
