"""Simulated streams as flat tables that a test can bend, and what the monitor makes of them."""

import copy
from dataclasses import dataclass

import pandas as pd

from baserate import Monitor
from baserate.demo.simulation import START, simulate

ORIGIN = pd.Timestamp(START, unit="us", tz="UTC")
DAY = pd.Timedelta(days=1)


@dataclass
class Traffic:
    decisions: pd.DataFrame
    labels: pd.DataFrame
    truth: pd.DataFrame
    model: dict

    def between(self, start, end=10_000):
        """Which decisions fall in these days."""
        return ((self.decisions["ts"] - ORIGIN) / DAY).between(start, end, inclusive="left")

    def watch(self, inputs=None, **settings):
        config = {"models": {"fraud": self.model | settings}, "inputs": inputs or {}}
        with Monitor(config) as monitor:
            return monitor.add(self.decisions, self.labels)


def traffic(days=30, per_day=3_000, reference_days=14, horizon_days=4, **options):
    stream = simulate(
        days, per_day, reference_days=reference_days, horizon_days=horizon_days, **options
    )
    decisions = (
        stream.decisions.flatten().to_pandas().rename(columns=lambda name: name.split(".")[-1])
    )
    model = copy.deepcopy(stream.settings["models"]["fraud"])
    return Traffic(decisions, stream.labels.to_pandas(), stream.truth.to_pandas(), model)


def incidents(monitor):
    """A row per incident with its last word, and the days on which it `opened` and `closed`."""
    lines = monitor.alerts()
    lines["day"] = (pd.to_datetime(lines["at"], utc=True) - ORIGIN) / DAY
    last = lines.groupby("id", sort=False).last()
    return last.assign(
        opened=lines.groupby("id")["day"].first(),
        closed=last["day"].where(last["status"] == "resolved"),
    ).reset_index()


def verdicts(monitor):
    return list(incidents(monitor)[["kind", "segment"]].itertuples(index=False, name=None))
