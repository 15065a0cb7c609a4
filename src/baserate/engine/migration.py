"""Brings a snapshot of an earlier format up to today's, as plain dictionaries.

Snapshots store field names. Without a step here, a renamed field would silently lose its state.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from baserate.arrays import Floats, grid_total, ratio
from baserate.config.time import HOUR
from baserate.counts.bins import CELLS
from baserate.counts.rows import MAX_ACTIONS, POSITIVE
from baserate.counts.table import Entries
from baserate.counts.tallies import TALLY, Sum, vintage_keys
from baserate.counts.timeline import ARRIVAL, HOURLY, by_decision_hour, on_amount_grid
from baserate.quality.ranking import area_under_roc

Stored = dict[str, Any]


def _from_1(state: Stored) -> None:
    """The reference is carried over as it was fitted, since its hours may be long gone. Where they
    are still there, `fitted_decisions` of 0 has it fitted again."""
    old, amounts = state["judge"], _restore_amounts(state["counts"])
    reference, changed = old["reference"], old["rollouts"]["changed"]
    era = max(changed.get(name, 0) for name in ("model_version", "calibrator_version"))
    detectors = {
        "volume": {"standing": _standing(old["volume"]["standing"])},
        "label_feed": old["stalls"] | {"stall": _stall(old["stalls"]["stall"], old["next_hour"])},
        "versions": old["rollouts"]
        | {"eras": [era] * bool(era), "announced": max(changed.values(), default=0)},
        "notices": old["notices"],
        **{
            name: {"attribution": old[name]["tracker"]}
            for name in ("features", "outcomes", "scores")
        },
    }
    detectors["features"]["groups"] = old["features"]["groups"]
    conditions = _segment_conditions(state["counts"]["vocabulary"]["segments"])
    learned = _carry_features(state["counts"]["timeline"], old["next_hour"] or 0)
    if reference:
        _carry_limits(reference, detectors)
    for one in filter(None, (reference, old["rescored"])):
        one["scope"]["conditions"] = [conditions[code] for code in one["scope"]["codes"]]
        if one["features"]:
            _carry_signals(one["features"], learned, one["first"])
            detectors["features"]["channels"] = one["features"]["signals"]["channels"]
    schedule = {"period": old["period"], "follows_start": False, "fitted_at": old["fitted_at"]}
    for name in ("reference", "rescored"):
        schedule[name] = old[name] and _reference(old[name], reference, amounts)
    state["judge"] = {name: old[name] for name in ("incidents", "next_hour")}
    state["judge"] |= {"schedule": schedule, "detectors": detectors}
    state["rules"] = state.pop("watches")
    del state["watched_nowcast"]
    _restore_vintages(state["counts"])


def _restore_vintages(counts: Stored) -> None:
    """From the labels' arrivals, which reach back as far as the hourly counts."""
    runs = [Entries(**run) for run in counts["timeline"]["arrivals"]["runs"]]
    arrivals = Entries.concat(runs, 1)
    bads = arrivals[ARRIVAL.unpack(arrivals.keys, "positive") == 1]
    known, age, action = (ARRIVAL.unpack(bads.keys, name) for name in ("known", "age", "action"))
    keys = vintage_keys((known - age) * HOUR, age * HOUR, action)
    runs = [Entries(keys, bads.sums).reduced()] if len(keys) else []
    counts["tallies"]["vintages"] = {"runs": [vars(run) for run in runs]}


def _standing(old: Stored | None) -> Stored | None:
    """The hours that showed it were not stored, so it can end but not be withdrawn."""
    hour = old and old["onset"] // HOUR
    return old and old | {"series": old["segment"], "start": hour, "end": hour}


def _stall(old: Stored | None, now: int) -> Stored | None:
    return old and old | {"start": old["onset"], "end": now, "observed": 0, "usual": old["missed"]}


def _segment_conditions(segments: Stored) -> list[list[tuple[str, str]]]:
    r"""From their names, in which a comma was escaped only if a field's name came next.

    >>> _segment_conditions({"sizes": {"a,b": 1}, "names": ["all", r"a=x, y\,b=1,b=z"]})
    [[], [('a', 'x, y,b=1'), ('b', 'z')]]
    """
    fields = "|".join(re.escape(name) for key in segments["sizes"] for name in key.split(","))
    conditions = segments["conditions"] = [list[tuple[str, str]]()]
    for name in segments["names"][1:]:
        _, *parts = re.split(rf"(?:^|(?<!\\),)({fields})=", name)
        values = [re.sub(rf"\\(?=,(?:{fields})=)", "", value) for value in parts[1::2]]
        conditions.append(list(zip(parts[::2], values, strict=True)))
    return conditions


def _carry_features(timeline: Stored, next_hour: int) -> dict[str, int]:
    """Minor categories were not counted by segment, so a feature that has any is learned anew.

    Returns the hour from which each has been counted as it is today.
    """
    since: dict[str, int] = timeline["counted_from"]
    for feature in timeline["features"]:
        name, categories = feature["name"], feature["categories"]
        if categories and len(categories["names"]) > 2 + len(feature["main_categories"]):
            since[name] = max(since[name], next_hour + 24)
        elif not categories and feature["scale"] == (abs(feature["centre"]) / 100 or 0.01):
            feature["scale_sample"] = []  # It was constant.
    return since


def _carry_signals(features: Stored, since: dict[str, int], first: int) -> None:
    signals = features["signals"]
    channels, names = signals["channels"], list(since)
    added = (0, 0), (0, len(channels) - signals["mean"].shape[1])
    # A share's mean was not kept.
    is_share = [one["aspect"] not in ("value", "square") for one in channels]
    signals["mean"] = np.where(
        is_share, features["norm"]["cycles"]["level"], np.pad(signals["mean"], added)
    )
    signals["deviation"] = np.pad(signals["deviation"], added, constant_values=1)
    signals["learned"] = {
        name: 0 for name in names[: len(signals["histograms"])] if since[name] <= first
    }
    none = np.empty(0, np.int64)
    empty = {"levels": none, "places": none, "usual": {"keys": none, "sums": np.empty((0, 1))}}
    signals["categories"] = {
        one["feature"]: empty | {"channels": [one]} for one in channels if one["aspect"] == "unseen"
    }
    features["outcome_link"] = np.zeros(len(channels))


def _restore_amounts(counts: Stored) -> float:
    """The hourly counts had no amounts, so each gets the mean of its score cell and outcome.

    Returns the mean amount of a positive.
    """
    sums = np.zeros((2, CELLS, 3))
    for run in counts["tallies"]["cells"]["runs"]:
        place = TALLY.unpack(run["keys"], "bin"), TALLY.unpack(run["keys"], "outcome")
        sums += [
            grid_total(place, run["sums"][:, one], (CELLS, 3)) for one in (Sum.AMOUNT, Sum.COUNT)
        ]
    extra = on_amount_grid(ratio(sums[0], sums[1], 1) - 1)
    for name in ("scores", "incoming_scores") if extra.any() else ():
        table = counts["timeline"][name]
        table["width"] = 2
        for run in table["runs"]:
            keys = run["keys"] if name == "scores" else by_decision_hour(run["keys"])
            own = extra[HOURLY.unpack(keys, "cell"), HOURLY.unpack(keys, "outcome")]
            run["sums"] = np.column_stack([run["sums"], run["sums"][:, 0] * own])
    return float(ratio(sums[0, :, POSITIVE].sum(), sums[1, :, POSITIVE].sum(), 1))


def _reference(old: Stored, original: Stored, miss_amount: float) -> Stored:
    hours, features = old["end"] - old["first"], old["features"]
    decisions = original["scores"]["decisions"]
    positives = decisions * original["scores"]["chance"][:, None]
    usual = {
        "decisions": decisions.sum(axis=2),
        "positives": positives.sum(axis=2),
        "miss_amount": np.full(len(decisions), miss_amount),
        "roc_auc": area_under_roc(positives.sum(axis=1), (decisions - positives).sum(axis=1)),
    }
    if features:
        crossing = features["crossing"]
        crossing = crossing | {
            "jump": crossing["skew"],
            "correlation": np.eye(len(crossing["skew"])),
        }
        features = features | {"baseline": _baseline(features["norm"], hours), "crossing": crossing}
    return old | {
        "segments": old["scope"],
        "action_offsets": np.zeros(MAX_ACTIONS),
        "usual": usual,
        "scores": old["scores"] | {"hours": hours if old is original else 48},
        "score_baseline": _baseline(old["score_norm"], hours),
        "features": features,
        "routine_versions": [],
    }


def _carry_limits(reference: Stored, detectors: dict[str, Stored]) -> None:
    hours, features = reference["end"] - reference["first"], reference["features"]
    crossed = features and features["label_null"]
    labelled = not reference["from_file"]
    detectors["scores"]["limits"] = score_limits = _limits(reference["score_norm"]["null"])
    detectors["features"]["limits"] = features and _limits(features["norm"]["null"])
    detectors["outcomes"]["norm"] = {
        "labels": _null(reference["label_null"], hours, labelled),
        "label_limits": _limits(reference["label_null"]),
        "features": crossed and _null(crossed, hours, labelled),
        "feature_limits": crossed and _limits(crossed),
        "score_limits": score_limits,
        "noise": {},
        "timing_scale": np.ones((len(reference["log_odds"]), 1)),
        "volatility": reference["restless"],
    }
    # The signal after the features', which pooled the strongest of them, is gone.
    pooled, attribution = (
        3 + len(features["crossed"] if features else ()),
        detectors["outcomes"]["attribution"],
    )
    for cause in (*attribution["causes"], *attribution["ended"]):
        signal = cause["signal"]
        cause["signal"] = 0 if signal == pooled else signal - (signal > pooled)


def _baseline(norm: Stored, hours: int) -> Stored:
    noise = norm["noise"] | {"jump": norm["noise"]["skew"]}
    return {"seasonality": norm["cycles"], "noise": noise, "null": _null(norm["null"], hours)}


def _null(old: Stored, hours: int, has_mean: bool = True) -> Stored:
    volatility: Floats = old["restless"]
    return {
        "mean": old["baseline"] * has_mean,
        "dispersion": np.ones_like(old["baseline"]),
        "excess_variance": old["wobble"],
        "extreme": np.zeros_like(old["wobble"]),
        "daily_swing": (0.4 + 0.6 * volatility) * old["least"][0, 0],
        "hours": hours,
    }


def _limits(null: Stored) -> Stored:
    return {"threshold": null["threshold"], "min_effect": null["least"]}


# By the format that each step reads. It leaves the next.
STEPS: dict[int, Callable[[Stored], None]] = {1: _from_1}
