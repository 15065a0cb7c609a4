"""The data that the browser draws for one model. Times are milliseconds, and undefined is null."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from baserate.arrays import ratio
from baserate.config.time import DAY, HOUR
from baserate.engine.figures import MATURED, Figures
from baserate.outputs.report.summary import has_reference_period, incidents_of
from baserate.outputs.report.words import BASES, spaced, window_title
from baserate.outputs.segments import longest_window, segment_rows, worst_first
from baserate.remedy.curve import threshold_curve
from baserate.remedy.thresholds import current_figures

Data = dict[str, Any]

_ESTIMATED = [
    f"{name}_{part}"
    for name in ("recall", "precision", "positive_rate", "cost_per_1000")
    for part in ("estimate", "low", "high")
]
_OBSERVED = ["recall", "precision", "positive_rate", "cost_per_1000"]
_VOLUMES = ["decisions", "alert_rate", "label_coverage"]
# A history this short is drawn by the hour, as it would be only a few days' points.
_HOURLY_UP_TO = 3 * DAY
_CHARTED_FEATURES = 6
_DIGITS = 4


def chart_data(figures: Figures, charted_segments: int) -> Data:
    window, status = longest_window(figures), figures.status
    ranked = [name for name in worst_first(figures) if name != "all"]
    reference = status.reference_start, status.reference_end
    return {
        "history": _history(figures, ["all", *ranked[: charted_segments - 1]]),
        "reference": [*map(_milliseconds, reference)] if has_reference_period(status) else None,
        "matureBefore": figures.view.mature_before // 1000,
        "incidents": _marks(figures),
        "segments": _segments(figures, window, ranked),
        "isProbability": figures.classifier.model.score.is_probability,
        "curves": {
            window_title(name): _curves(figures, name) for name in dict.fromkeys((window, MATURED))
        },
        "features": _features(figures, window),
        "delay": [
            {"name": f"{label}s, {action}"} | _columns(rows, ["age_hours", "share"])
            for (action, label), rows in figures.delay_curve().groupby(["action", "class"])
        ],
    }


def _history(figures: Figures, segments: list[str]) -> Data:
    view = figures.view
    hourly = view.clock - (view.counts.start or 0) <= _HOURLY_UP_TO
    table = figures.every(HOUR) if hourly else figures.daily_of(segments)
    rows_of = dict(iter(table[table["segment"].isin(segments)].groupby("segment")))
    return {
        "step": (HOUR if hourly else DAY) // 1000,
        "segments": [
            {"name": name, "start": rows["start"].dt.as_unit("ms").astype("int64").tolist()}
            | _columns(rows, [*_VOLUMES, *_OBSERVED, *_ESTIMATED])
            for name in segments
            if (rows := rows_of.get(name)) is not None
        ],
    }


def _marks(figures: Figures) -> list[Data]:
    return [
        {
            "at": _milliseconds(one.first.at),
            "kind": spaced(one.verdict.kind),
            "segment": one.verdict.segment,
            "severity": one.verdict.severity,
        }
        for one in incidents_of(figures, [])
    ]


def _segments(figures: Figures, window: str, ranked: list[str]) -> Data:
    rows = segment_rows(figures, window).reindex(ranked)
    verdicts = dict.fromkeys(figures.status.judged_segments, ("fine", "no incident"))
    for one in sorted(figures.incidents, key=lambda one: one.severity == "page"):
        verdicts[one.segment] = one.severity, spaced(one.kind)
    return {
        "name": ranked,
        "verdict": [verdicts.get(name, ("unknown", "insufficient data")) for name in ranked],
        "basis": [BASES.get(basis, ("",))[0] for basis in rows["estimate_basis"]],
    } | _columns(rows, [*_VOLUMES, *_ESTIMATED])


def _curves(figures: Figures, window: str) -> Data:
    model, outcomes = figures.classifier.model, figures.outcomes(window)
    bins = figures.reliability(window)
    data: Data = {
        "isMature": window == MATURED,
        "reliability": _columns(bins, list(bins.columns)),
        "thresholds": None,
    }
    positives, negatives = outcomes.positives.sum(), outcomes.negatives.sum()
    if positives >= 1 and negatives >= 1:
        curve = threshold_curve(outcomes, model)
        names = "recall", "precision", "alerts_per_day", "cost_per_day"
        # The last way alerts on nothing, and has no threshold to be drawn at.
        data["thresholds"] = {name: _rounded(curve.figure(name)[:-1]) for name in names} | {
            "threshold": _rounded(model.score.from_unit(outcomes.lower)),
            "current": current_figures(outcomes, model),
        }
    return data


def _features(figures: Figures, window: str) -> list[Data]:
    """Those that an open incident names, then the furthest from the reference."""
    drift = figures.feature_drift(window).dropna(subset="psi").set_index("feature")
    # Concept shift names the features whose meaning changed, which need not have moved.
    moves = [one for one in figures.incidents if one.kind != "concept_shift"]
    named = [name for one in moves for name in one.features if name in drift.index]
    names = dict.fromkeys([*named, *drift.index])
    shown = [name for name in names if name not in figures.status.always_null_features]
    distributions, features = figures.distributions(window), []
    for name in shown[:_CHARTED_FEATURES]:
        one = distributions[name]
        used = one.reference + one.current > 0
        features.append(
            {
                "name": name,
                "named": name in named,
                "bins": [bin for bin, is_used in zip(one.bins, used, strict=True) if is_used],
                "reference": _rounded(ratio(one.reference, one.reference.sum())[used]),
                "current": _rounded(ratio(one.current, one.current.sum())[used]),
            }
            | one.distances()
        )
    return features


def _columns(table: pd.DataFrame, names: list[str]) -> Data:
    return {name: _rounded(table[name]) for name in names}


def _rounded(values: ArrayLike) -> list[float]:
    """To a few significant digits, but whole numbers in full, which keeps the page small."""
    numbers = np.asarray(values, float)
    size = np.log10(np.abs(numbers), out=np.zeros_like(numbers), where=np.abs(numbers) > 0)
    scale = 10 ** np.clip(_DIGITS - 1 - np.floor(size), 0, 15)
    return list((np.rint(numbers * scale) / scale).tolist())


def _milliseconds(moment: datetime | None) -> float | None:
    return moment.timestamp() * 1000 if moment else None
