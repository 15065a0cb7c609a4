"""Brings a snapshot of an earlier format up to today's, as plain dictionaries.

Snapshots store field names. Without a step here, a renamed field would silently lose its state.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from baserate.arrays import Floats, grid_total, ratio
from baserate.config.time import HOUR
from baserate.counts.bins import CELLS
from baserate.counts.rows import MAX_ACTIONS, POSITIVE
from baserate.counts.tallies import TALLY, Sum
from baserate.counts.timeline import HOURLY, by_decision_hour, on_amount_grid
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
    if reference:
        _carry_limits(reference, detectors)
    schedule = {"period": old["period"], "follows_start": False, "fitted_at": old["fitted_at"]}
    for name in ("reference", "rescored"):
        schedule[name] = old[name] and _reference(old[name], reference, amounts)
    state["judge"] = {name: old[name] for name in ("incidents", "next_hour")}
    state["judge"] |= {"schedule": schedule, "detectors": detectors}
    state["rules"] = state.pop("watches")
    del state["watched_nowcast"]


def _standing(old: Stored | None) -> Stored | None:
    """The hours that showed it were not stored, so it can end but not be withdrawn."""
    hour = old and old["onset"] // HOUR
    return old and old | {"series": old["segment"], "start": hour, "end": hour}


def _stall(old: Stored | None, now: int) -> Stored | None:
    return old and old | {"start": old["onset"], "end": now, "observed": 0, "usual": old["missed"]}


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
        "dispersion": np.ones(len(volatility)),
        "excess_variance": old["wobble"],
        "extreme": np.zeros_like(old["wobble"]),
        "daily_swing": (0.4 + 0.6 * volatility) * old["least"][0, 0],
        "hours": hours,
    }


def _limits(null: Stored) -> Stored:
    return {"threshold": null["threshold"], "min_effect": null["least"]}


# By the format that each step reads. It leaves the next.
STEPS: dict[int, Callable[[Stored], None]] = {1: _from_1}
