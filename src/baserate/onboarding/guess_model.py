"""A model's section of a first configuration: its score, alerts, segments and features."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from baserate.config.model import MAX_EMBEDDINGS, MAX_FEATURES, FeatureType
from baserate.events.fields import fold
from baserate.onboarding.draft import Draft, Key
from baserate.onboarding.roles import (
    ROUNDING,
    are_complements,
    candidates,
    class_scores,
    hinted,
    is_bookkeeping,
    is_identifier,
    is_time,
    is_wrapping,
)
from baserate.onboarding.sample import LONGEST_ROW, NEARLY_ALL, Column, Sample

MAX_GUESSED_SEGMENTS = 3
MAX_SEGMENT_VALUES = 30
MAX_CATEGORIES = 200
USUAL_ALERT_SHARE = 0.01
_SOUNDS_LIKE_AN_ALERT = re.compile(
    r"review|block|declin|den[yi]|reject|flag|alert|hold|challeng|refer|escalat|^(1|true|yes|y)$"
)
# What model servers call a request's row, whose numbers are features one by one.
_ROW_NAMES = {"data", "features", "input", "inputs", "instances", "ndarray", "request", "values"}
_NO_ACTION = "No column looks like an action. Put your real threshold here."
_MAPPING = ("inputs", "decisions", "fields")


def guess_model(draft: Draft, name: str, sample: Sample, fields: dict[str, Column]) -> list[Column]:
    """Returns the columns that it uses besides `fields`."""
    model = ("models", name)
    classes = class_scores(sample)
    free = [one for one in candidates(sample) if one not in (*fields.values(), *classes)]
    if score := fields.get("score"):  # The other class's is no feature.
        free = [one for one in free if not are_complements(one, score)]
    embeddings = _embeddings(sample, [*fields.values(), *classes])
    free = [one for one in free if not any(_is_within(one, its.path) for its in embeddings)]
    used = _guess_segments_and_features(draft, model, sample, free, embeddings)
    if classes:
        _guess_classes(draft, model, classes)
    else:
        _guess_alerts(draft, name, fields)
    return used + classes


def _embeddings(sample: Sample, taken: list[Column]) -> list[Column]:
    found = []
    for path, length in sample.lists.items():
        column = Column.named(path)
        is_row = length <= LONGEST_ROW and column.words <= _ROW_NAMES
        if not (is_row or is_wrapping(column) or any(_is_within(one, path) for one in taken)):
            found.append(column)
    return found[:MAX_EMBEDDINGS]


def _is_within(column: Column, path: str) -> bool:
    return path in (column.path, column.path.rpartition(".")[0])


def _guess_alerts(draft: Draft, name: str, fields: dict[str, Column]) -> None:
    model = ("models", name)
    own = np.array(fields["model"].values) == name if "model" in fields else slice(None)
    scores = np.asarray(fields["score"].numbers)[own]
    is_probability = _guess_scale(draft, model, scores[~np.isnan(scores)])
    if "action" in fields:
        _guess_alert_actions(draft, model, np.array(fields["action"].values)[own], scores)
    elif is_probability and np.mean(scores >= 0.5) >= USUAL_ALERT_SHARE / 10:
        draft.set(
            (*model, "threshold"),
            0.5,
            _NO_ACTION,
        )
    else:
        threshold = float(f"{np.nanquantile(scores, 1 - USUAL_ALERT_SHARE):.3g}")
        reason = f"{_NO_ACTION} This one alerts on {USUAL_ALERT_SHARE:.0%}."
        draft.set((*model, "threshold"), threshold, reason)


def _guess_classes(draft: Draft, model: Key, columns: list[Column]) -> None:
    draft.set((*model, "classes"), [column.name for column in columns], "Each has a score.")
    _map_group(draft, "scores", {column.name: column for column in columns})
    totals = np.sum([np.asarray(column.numbers) for column in columns], axis=0)
    if np.mean(np.abs(totals - 1) < ROUNDING) < NEARLY_ALL:
        draft.set((*model, "multilabel"), True, "The scores do not add up to 1.")


def _guess_scale(draft: Draft, model: Key, scores: NDArray[np.float64]) -> bool:
    """Whether the scores are probabilities. A few outside 0 to 1 are faults, not a scale."""
    if not len(scores) or np.mean((scores >= 0) & (scores <= 1)) >= NEARLY_ALL:
        return True
    reason = f"Scores run from {scores.min():g} to {scores.max():g}, so they are not probabilities."
    if scores.min() < 0:
        draft.set((*model, "score"), {"kind": "logit"}, reason)
    else:
        top = 10 ** math.ceil(math.log10(scores.max()))
        draft.set((*model, "score"), {"kind": "ranking", "range": [0, top]}, reason)
    return False


def _guess_alert_actions(
    draft: Draft, model: Key, actions: NDArray[np.str_], scores: NDArray[np.float64]
) -> None:
    """Those that sound like alerts, and those taken at higher scores than the commonest action."""
    scored = (actions != "") & ~np.isnan(scores)
    names, counts = np.unique(actions[scored], return_counts=True)
    typical = {str(name): np.median(scores[scored & (actions == name)]) for name in names}
    if not typical:
        return
    usual = np.quantile(scores[scored & (actions == names[counts.argmax()])], NEARLY_ALL)
    ordered = sorted(typical, key=lambda name: typical[name])
    alerts = [
        one for one in ordered if _SOUNDS_LIKE_AN_ALERT.search(one.lower()) or typical[one] > usual
    ]
    reason = f"The actions, from low scores to high, are {', '.join(ordered)}."
    draft.set((*model, "alert_actions"), alerts or ["review", "block"], reason)


def _guess_segments_and_features(
    draft: Draft, model: Key, sample: Sample, free: list[Column], embeddings: list[Column]
) -> list[Column]:
    """Columns under `segments` and `features` are taken at their word."""
    segments, features = (_under(free, group) for group in ("segments", "features"))
    loose = [
        one for one in free if one not in segments + features and not _why_no_attribute(one, sample)
    ]
    if not segments:
        few = [
            one
            for one in loose
            if len(one.counts) <= MAX_SEGMENT_VALUES
            and (one.numbers is None or hinted(one, "segment"))
        ]
        segments = sorted(few, key=lambda one: -hinted(one, "segment"))[:MAX_GUESSED_SEGMENTS]
    features = features or [one for one in loose if one not in segments]
    features = [
        one for one in features if one.numbers is not None or len(one.counts) <= MAX_CATEGORIES
    ]
    features = features[: MAX_FEATURES - len(embeddings)] + embeddings
    if named := _by_name(segments):
        sizes = ", ".join(f"{name} has {len(one.counts)}" for name, one in named.items())
        draft.set((*model, "segments"), list(named), f"Columns with few values: {sizes}.")
        _map_group(draft, "segments", named)
    if named := _by_name(features):
        kinds = {name: _kind(one, embeddings) for name, one in named.items()}
        reason = "Watched for drift. Remove any that the model does not use."
        if "amount" in map(fold, named):
            reason += (
                " To scale a miss's cost by the amount, map it: inputs.decisions.fields.amount."
            )
        draft.set((*model, "features"), kinds, reason)
        _map_group(draft, "features", named)
    return segments + features


def _kind(feature: Column, embeddings: list[Column]) -> FeatureType:
    if feature in embeddings:
        return "embedding"
    return "categorical" if feature.numbers is None else "numeric"


def _under(columns: list[Column], group: str) -> list[Column]:
    return [one for one in columns if group in one.path.split(".")[:-1]]


def left_out(sample: Sample, used: list[Column]) -> dict[str, list[str]]:
    """The paths that the configuration does not read, by the reason."""
    read = {one.path for one in used}
    reasons = {
        "empty, or no plain value": list(sample.unusable),
        "one embedding too many": [
            path
            for path, length in sample.lists.items()
            if length > LONGEST_ROW and path not in read
        ],
    }
    for column in candidates(sample):
        if any(_is_within(column, path) for path in read):
            continue
        reason = _why_no_attribute(column, sample) or "not taken for a segment or a feature"
        reasons.setdefault(reason, []).append(column.path)
    return {reason: paths for reason, paths in reasons.items() if paths}


def _why_no_attribute(column: Column, sample: Sample) -> str | None:
    if len(column.counts) == 1:
        return "always the same"
    if column.words & {"id", "uuid", "index", "unnamed"} and is_identifier(column):
        return "an id or a row number"
    if column.words & {"label", "target", "outcome"}:
        return "an outcome, which the model could not have known"
    if is_time(column):
        return "a time"
    if is_bookkeeping(column, sample):
        return "added on the way"
    if column.numbers is None and len(column.counts) > min(sample.size / 2, MAX_CATEGORIES):
        return "text with too many values"
    return None


def _by_name(columns: list[Column]) -> dict[str, Column]:
    names = [column.name for column in columns]
    return {
        one.name if names.count(one.name) == 1 and not one.name.isdecimal() else one.path: one
        for one in columns
    }


def _map_group(draft: Draft, group: str, columns: dict[str, Column]) -> None:
    paths = {
        name: one.path for name, one in columns.items() if one.path not in (name, f"{group}.{name}")
    }
    parents = {path.removesuffix(f".{name}") for name, path in paths.items()}
    if paths:
        shared = (
            len(parents) == 1 and len(paths) == len(columns) and parents.isdisjoint(paths.values())
        )
        draft.set((*_MAPPING, group), parents.pop() if shared else paths)
