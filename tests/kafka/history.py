"""A simulated stream to send through Kafka, and what `baserate replay` makes of it."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from baserate.demo.simulation import CovariateShift, PriorShift, simulate

FIGURES = [
    *("decisions", "alerts", "pending", "tp", "fp", "fn", "tn"),
    *("brier", "ece", "roc_auc", "recall_estimate"),
]
KEY = ["model", "segment", "start"]


class History:
    """One incident that ends and one that does not, with labels that come late."""

    def __init__(self, folder, days=24, per_day=1000, seed=0):
        shifts = [
            CovariateShift(0.45 * days, 0.6 * days, deviations=1.5),
            PriorShift(0.75 * days, odds=5),
        ]
        stream = simulate(
            days,
            per_day,
            shifts=shifts,
            seed=seed,
            positive_rate=0.05,
            horizon_days=2,
            reference_days=days // 3,
        )
        stream = with_a_shadow(stream)
        stream.write(folder)
        self.folder, self.settings = folder, stream.settings
        self.events = sorted(
            (event["ts"], input, event["id"], msgspec.json.encode(event))
            for input, table in (("decisions", stream.decisions), ("labels", stream.labels))
            for event in table.to_pylist()
        )
        files = [f"--{input}={folder / input}.parquet" for input in ("decisions", "labels")]
        replay = ["replay", f"--config={folder / 'baserate.yaml'}", *files, f"--out={folder}/out"]
        subprocess.run([sys.executable, "-m", "baserate", *replay], check=True, capture_output=True)
        self.daily = by_day(pd.read_parquet(folder / "out/metrics.parquet"))
        self.alerts = read_lines(folder / "out/alerts.jsonl")
        self.triggers = read_lines(folder / "out/triggers.jsonl")

    def parts(self, count):
        edges = np.linspace(0, len(self.events), count + 1).astype(int)
        return [self.events[start:end] for start, end in pairwise(edges)]

    def agrees_with(self, daily):
        return (
            daily is not None
            and daily.index.equals(self.daily.index)
            and np.allclose(daily, self.daily, rtol=1e-9, atol=1e-4, equal_nan=True)
        )

    def has_the_fixes_of(self, triggers):
        """Whether these triggers carry replay's calibrators and thresholds."""
        return fixes(triggers) == {
            key: pytest.approx(value, rel=1e-6) if isinstance(value, float) else value
            for key, value in fixes(self.triggers).items()
        }

    def lost_and_doubled(self, daily):
        """How many decisions and outcomes are missing from `daily`, and how many are extra."""
        counted = ["decisions", "tp", "fp", "fn", "tn"]
        excess = daily[counted].sub(self.daily[counted], fill_value=0).xs("all", level="segment")
        return int(-excess.clip(upper=0).sum().sum()), int(excess.clip(lower=0).sum().sum())


def with_a_shadow(stream):
    """A second model, which shares the labels, sees some of the traffic and falls silent early."""
    seen = stream.decisions.take(np.arange(0, len(stream.decisions) * 9 // 10, 5))
    seen = seen.set_column(
        seen.column_names.index("model"), "model", pa.repeat("shadow", len(seen))
    )
    model = stream.settings["models"]["fraud"] | {"policy": {"goal": "least_cost"}}
    shadow = {"alert_actions": ["review"], "reference": model["reference"]}
    shadow["labels"] = model["labels"] | {"from": "fraud"}
    return replace(
        stream,
        decisions=pa.concat_tables([stream.decisions, seen]),
        settings={"models": {"fraud": model, "shadow": shadow}},
    )


def by_day(rows):
    rows = pd.DataFrame(rows)
    rows["start"] = pd.to_datetime(rows["start"], utc=True).dt.as_unit("us")
    return (
        rows.astype({"model": str, "segment": str})
        .set_index(KEY)
        .sort_index()[FIGURES]
        .astype(float)
    )


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def outline(lines):
    """Alerts or triggers without their measured figures, whose last digits depend on batching."""
    fields = [
        "id",
        "sequence",
        "status",
        "kind",
        "remedy",
        "model",
        "segment",
        "severity",
        "features",
        "at",
        "onset",
    ]
    return Counter(json.dumps([line.get(name) for name in fields]) for line in lines)


def fixes(triggers):
    """Each threshold, and each word and number of each calibrator, under a key of its own."""
    return {
        (one["id"], name, index): value
        for one in triggers
        for name, values in ({"threshold": one["threshold"]} | (one["calibrator"] or {})).items()
        for index, value in enumerate(np.ravel(values).tolist())
    }
