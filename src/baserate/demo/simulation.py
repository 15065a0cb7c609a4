"""A seeded stream of card payments, scored by a fraud model, with labels that come late.

Each feature is a function of a hidden normal signal whose mean is higher for fraud. The model
scores by Bayes' rule, so it is calibrated until a shift is planted, but for a daily wobble that
it cannot see. Reviews are labelled within hours; other fraud is charged back over days; other
honest payments never get a label.

>>> stream = simulate(days=40, shifts=[PriorShift(start_day=30, segment="region=eu")])
>>> stream.decisions.column_names
['id', 'ts', 'model', 'model_version', 'score', 'action', 'segments', 'features']
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from numpy.typing import NDArray
from scipy.special import expit, logit

from baserate.config import Config
from baserate.config.time import DAY, HOUR, parse_instant
from baserate.demo.shifts import (
    ConceptShift,
    CovariateShift,
    LabelStall,
    Miscalibration,
    PriorShift,
    Shift,
)

__all__ = [
    "ConceptShift",
    "CovariateShift",
    "LabelStall",
    "Miscalibration",
    "PriorShift",
    "Stream",
    "simulate",
]

Floats = NDArray[np.float64]

MODEL = "fraud"
START = parse_instant("2026-01-05")  # A Monday.
TIME = pa.timestamp("us", "UTC")

# By value: the share of traffic, and the log odds of fraud against the stream's.
SEGMENTS = {
    "region": {"eu": (0.45, -0.1), "us": (0.35, 0.15), "apac": (0.2, -0.1)},
    "product": {"card": (0.7, 0.05), "wallet": (0.3, -0.15)},
}
# By feature: fraud's distance from honest traffic in standard deviations, the median, and the
# spread of the logarithm.
NUMERIC = {
    "amount": (0.7, 45.0, 1.1),
    "velocity": (1.5, 2.0, 0.6),
    "account_age_days": (-1.2, 400.0, 0.9),
    "distance_km": (0.4, 12.0, 1.3),
}
UNLOGGED_SEPARATION = 1.2  # What the model learns from inputs that are not logged.
# By device: its share of honest payments, and of fraud.
DEVICES = {"ios": (0.4, 0.25), "android": (0.4, 0.35), "web": (0.2, 0.4)}

MISS_COST = 9  # In false alerts, which puts the best threshold at 0.1.
THRESHOLD = 1 / (1 + MISS_COST)
BUSIEST_HOUR = 15
WEEKDAY_VOLUME = np.array([0.97, 0.99, 1.0, 1.03, 1.13, 1.05, 0.83])
# Standard deviations from day to day.
VOLUME_WOBBLE, LOG_ODDS_WOBBLE, FEATURE_WOBBLE = 0.05, 0.05, 0.02


@dataclass(frozen=True)
class Stream:
    decisions: pa.Table  # In order of time.
    labels: pa.Table  # Those that have arrived when the stream ends, in order of time.
    truth: pa.Table  # A flat row per decision, with the `label` that it deserves.
    settings: dict[str, Any]  # The configuration, as its YAML file holds it.
    shifts: tuple[Shift, ...]
    start: int

    @property
    def config(self) -> Config:
        return Config.model_validate(self.settings)

    def time_of(self, day: float) -> int:
        return self.start + round(day * DAY)

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write baserate.yaml, and the decisions and labels, whose paths are returned."""
        folder.mkdir(parents=True, exist_ok=True)
        decisions, labels = folder / "decisions.parquet", folder / "labels.parquet"
        pq.write_table(self.decisions, decisions)
        pq.write_table(self.labels, labels)
        (folder / "baserate.yaml").write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return decisions, labels


@dataclass(frozen=True)
class _Traffic:
    day: Floats  # When each payment is made, in days from the start.
    cycle: Floats  # From -1 at the quietest hour to 1 at the busiest.
    segments: dict[str, NDArray[np.intp]]  # Positions in SEGMENTS.

    def touched_by(self, shift: Shift, day: Floats | None = None) -> NDArray[np.bool_]:
        day = self.day if day is None else day
        touched = (shift.start_day <= day) & (day < shift.end_day)
        for part in [] if shift.segment == "all" else shift.segment.split(","):
            field, value = part.split("=")
            touched &= self.segments[field] == list(SEGMENTS[field]).index(value)
        return touched


def simulate(
    days: int = 60,
    per_day: int = 5_000,
    *,
    shifts: Sequence[Shift] = (),
    seed: int = 0,
    positive_rate: float = 0.02,
    horizon_days: int = 7,
    reference_days: int = 21,
    label_negatives: bool = False,
    start: int = START,
) -> Stream:
    """With `label_negatives`, every honest payment gets a label too, under `missing: unknown`."""
    random = np.random.default_rng(seed)
    traffic = _draw_traffic(random, days, per_day, start)
    fraud, score, features = _draw_payments(random, traffic, positive_rate, shifts)
    alerted = score >= THRESHOLD
    label_day = _draw_label_days(random, traffic, alerted, horizon_days, shifts)
    arrived = np.flatnonzero((fraud | alerted | label_negatives) & (label_day < days))
    arrived = arrived[np.argsort(label_day[arrived], kind="stable")]

    def times(day: Floats) -> pa.Array:
        return pa.array(start + (day * DAY).astype(np.int64), TIME)

    count = len(score)
    ids = pc.binary_join_element_wise(
        f"tx-{start // HOUR}-{seed}", pa.array(np.arange(count)).cast(pa.string()), "-"
    )
    segments = {
        field: pa.array(list(SEGMENTS[field])).take(chosen)
        for field, chosen in traffic.segments.items()
    }
    identity = {"id": ids, "ts": times(traffic.day)}
    decisions = identity | {
        "model": pa.repeat(MODEL, count),
        "model_version": pa.repeat("v1", count),
        "score": score,
        "action": pc.if_else(alerted, "review", "allow"),
        "segments": pa.table(segments).to_struct_array(),
        "features": pa.table(features).to_struct_array(),
    }
    label = fraud.astype(np.int8)
    labels = {
        "id": ids.take(arrived),
        "ts": times(label_day[arrived]),
        "model": pa.repeat(MODEL, len(arrived)),
        "label": label[arrived],
    }
    truth = identity | segments | {"score": score, "alerted": alerted, "label": label}
    settings = _settings(horizon_days, reference_days, label_negatives)
    return Stream(
        pa.table(decisions), pa.table(labels), pa.table(truth), settings, tuple(shifts), start
    )


def _draw_traffic(random: np.random.Generator, days: int, per_day: int, start: int) -> _Traffic:
    hours = np.arange(days * 24)
    clock = start // HOUR + hours
    cycle = np.cos(2 * np.pi * (clock - BUSIEST_HOUR) / 24)
    weekday = (clock // 24 + 3) % 7  # The epoch was a Thursday.
    wobble = random.lognormal(0, VOLUME_WOBBLE, days).repeat(24)
    volume = random.poisson(per_day / 24 * (1 + 0.6 * cycle) * WEEKDAY_VOLUME[weekday] * wobble)
    day = np.sort(hours.repeat(volume) + random.random(volume.sum())) / 24
    segments = {
        field: random.choice(len(values), len(day), p=[share for share, _ in values.values()])
        for field, values in SEGMENTS.items()
    }
    return _Traffic(day, cycle.repeat(volume), segments)


def _draw_payments(
    random: np.random.Generator, traffic: _Traffic, positive_rate: float, shifts: Sequence[Shift]
) -> tuple[NDArray[np.bool_], Floats, dict[str, Any]]:
    """Whether each payment is fraud, its score, and its features."""
    count, whole_day = len(traffic.day), traffic.day.astype(int)
    days = whole_day.max(initial=0) + 1
    names = list(NUMERIC)
    separation = np.array([*(NUMERIC[name][0] for name in names), UNLOGGED_SEPARATION])

    usual_log_odds = logit(positive_rate) - 0.25 * traffic.cycle  # Fraud does not sleep.
    for field, chosen in traffic.segments.items():
        usual_log_odds += np.array([risk for _, risk in SEGMENTS[field].values()])[chosen]
    unseen_log_odds = random.normal(0, LOG_ODDS_WOBBLE, days)[whole_day]
    moved = random.normal(0, FEATURE_WOBBLE, (days, len(separation)))[whole_day]
    visible = np.ones((count, len(separation)))
    relabelled_log_odds = np.zeros(count)
    for shift in shifts:
        touched = traffic.touched_by(shift)
        match shift:
            case PriorShift():
                unseen_log_odds[touched] += np.log(shift.odds)
            case CovariateShift():
                moved[touched, names.index(shift.feature)] += shift.deviations
            case ConceptShift():
                for feature in shift.features:
                    visible[touched, names.index(feature)] = 1 - shift.disguise
            case Miscalibration():
                relabelled_log_odds[touched] += np.log(shift.odds)

    # Moving both classes and their odds together leaves the chance of fraud at each point alone.
    fraud = random.random(count) < expit(usual_log_odds + unseen_log_odds + moved @ separation)
    signals = random.normal(moved + fraud[:, None] * visible * separation)
    honest_shares, fraud_shares = np.array(list(DEVICES.values())).T
    device = np.where(
        fraud,
        random.choice(len(DEVICES), count, p=fraud_shares),
        random.choice(len(DEVICES), count, p=honest_shares),
    )
    evidence = (signals - separation / 2) @ separation
    log_odds = usual_log_odds + evidence + np.log(fraud_shares / honest_shares)[device]
    relabelled = random.random(count) < expit(log_odds + unseen_log_odds + relabelled_log_odds)
    fraud = np.where(relabelled_log_odds != 0, relabelled, fraud)

    features: dict[str, Any] = {
        name: (median * np.exp(spread * signals[:, column])).round(2)
        for column, (name, (_, median, spread)) in enumerate(NUMERIC.items())
    }
    features["device"] = pa.array(list(DEVICES)).take(device)
    return fraud, expit(log_odds), features


def _draw_label_days(
    random: np.random.Generator,
    traffic: _Traffic,
    alerted: NDArray[np.bool_],
    horizon_days: int,
    shifts: Sequence[Shift],
) -> Floats:
    review = np.minimum(random.gamma(2, 2.5, len(alerted)) / 24, horizon_days / 2)
    chargeback = horizon_days * random.beta(1.6, 3.2, len(alerted))
    label_day: Floats = traffic.day + np.where(alerted, review, chargeback)
    for shift in shifts:
        if isinstance(shift, LabelStall):
            label_day[traffic.touched_by(shift, label_day)] = shift.end_day
    return label_day


def _settings(horizon_days: int, reference_days: int, label_negatives: bool) -> dict[str, Any]:
    model = {
        "segments": list(SEGMENTS),
        "features": dict.fromkeys(NUMERIC, "numeric") | {"device": "categorical"},
        "alert_actions": ["review"],
        "reference": {"first": f"{reference_days}d"},
        "labels": {
            "horizon": f"{horizon_days}d",
            "missing": "unknown" if label_negatives else "negative",
        },
        "costs": {"false_positive": 1, "false_negative": MISS_COST},
    }
    return {"models": {MODEL: model}}
