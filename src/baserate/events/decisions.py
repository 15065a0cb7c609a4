"""One model's decisions, as the rows of each of its classifiers."""

from collections import Counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config import Model
from baserate.config.inputs import Format
from baserate.config.score import Score
from baserate.config.time import SECOND
from baserate.events.fields import CLASS_SCORE, VERSIONS
from baserate.events.records import Records
from baserate.events.rows import EMBEDDING, FEATURE, SEGMENT
from baserate.events.values.cells import Mask, is_present
from baserate.events.values.embeddings import read_embeddings
from baserate.events.values.numbers import read_numbers, why_no_number
from baserate.events.values.times import NO_TIME, read_times
from baserate.events.values.words import read_words, spelt_as, text_column
from baserate.text import category

Columns = dict[str, pa.Array]

BAD_VALUES = "bad values of "  # Begins a note, which the column's name ends.
NO_ALERT = "allow"
MULTILABEL_THRESHOLD = 0.5
# Probabilities that were summed in single precision pass 1 by a few steps of this size.
_ROUNDING = 8 * float(np.finfo(np.float32).eps)
_LARGEST = float(np.finfo(np.float32).max)
_VALID = {"amount": (0.0, _LARGEST), "label_propensity": (float(np.finfo(np.float32).tiny), 1.0)}
_NOT_DEGRADED = ("false", "0", "no", "none")


def verdicts(records: Records, model: Model) -> list[Columns]:
    """Each classifier's score and action. Refuses the records that lack one."""
    if not model.classes:
        logged = _scores(records, "score", model)
        action = _actions(records, logged, model)
        return [{"score": pa.array(model.score.to_unit(logged)), "action": action}]
    scores = np.array([_scores(records, CLASS_SCORE + name, model) for name in model.classes])
    units, top = model.score.to_unit(scores), scores.argmax(axis=0)
    shared = {} if model.multilabel else {"predicted": text_column(list(model.classes), top)}
    found = []
    for index, name in enumerate(model.classes):
        threshold = model.threshold[name] if isinstance(model.threshold, dict) else model.threshold
        if threshold is not None:
            alerts = scores[index] >= threshold
        else:
            alerts = units[index] >= MULTILABEL_THRESHOLD if model.multilabel else top == index
        action = text_column(_outcomes(model), alerts.view(np.int8))
        found.append({"score": pa.array(units[index]), "action": action, **shared})
    return found


def _outcomes(model: Model) -> list[str | None]:
    quiet = NO_ALERT if NO_ALERT not in model.alert_actions else f"not {model.alert_actions[0]}"
    return [quiet, model.alert_actions[0]]


def _scores(records: Records, name: str, model: Model) -> NDArray[np.float64]:
    scores, _ = read_numbers(records.column(name), records.decimal, booleans=False)
    lowest, highest = model.score.bounds
    if (unread := np.isnan(scores)).any():
        records.refuse(
            unread, "bad_score", name, why_no_number(records.column(name).filter(unread))
        )
    outside = f"not from {lowest:g} to {highest:g}; for another scale, set the model's `score`"
    within = scores.clip(lowest, highest)
    is_outside = np.abs(scores - within) > _ROUNDING * (highest - lowest)
    records.refuse(is_outside, "bad_score", name, outside)
    return np.where(records.accepted, within, max(lowest, 0))


def _actions(records: Records, scores: NDArray[np.float64], model: Model) -> pa.Array:
    missing = model.labels.missing
    named = [*model.alert_actions, *(missing if isinstance(missing, dict) else ())]
    named += model.policy.actions if model.policy else ()
    actions, bad = read_words(records.column("action"), spelt_as(named))
    if not isinstance(model.threshold, float):
        bad = ~is_present(actions)
    elif actions.null_count:
        logged = actions.dictionary.to_pylist()
        by_threshold = len(logged) + (scores >= model.threshold)
        codes = np.where(is_present(actions), actions.indices.fill_null(0), by_threshold)
        actions = text_column(logged + _outcomes(model), codes)
    records.refuse(bad, "bad_action", "action", "not the name of an action")
    return actions


def context(records: Records, model: Model, settings: Format) -> tuple[Columns, Counter[str]]:
    """The optional columns, and how many values in each were bad and so are missing."""
    texts = [SEGMENT + name for name in model.segment_fields]
    texts += [FEATURE + name for name, kind in model.features.items() if kind == "categorical"]
    numbers = [FEATURE + name for name, kind in model.features.items() if kind == "numeric"]
    tidiers = dict.fromkeys(texts, category) | dict.fromkeys(VERSIONS, str.strip)
    read = {
        name: read_words(records.columns[name], tidy)
        for name, tidy in (tidiers | {"decided_by": _decider, "degraded": _degradation}).items()
        if name in records.columns
    }
    read |= {
        name: _measure(records, name) for name in (*_VALID, *numbers) if name in records.columns
    }
    embeddings = [EMBEDDING + name for name in model.embeddings]
    read |= {
        name: read_embeddings(records.columns[name])
        for name in embeddings
        if name in records.columns
    }
    if model.raw_score and "raw_score" in records.columns:
        read["raw_score"] = _raw_scores(records, model.raw_score)
    if "feature_ts" in records.columns:
        read["feature_age"] = _feature_age(records, settings)
    notes = Counter(
        {
            BAD_VALUES + name: int(np.count_nonzero(bad & records.accepted))
            for name, (_, bad) in read.items()
            if bad.any()
        }
    )
    return {name: column for name, (column, _) in read.items()}, +notes


def _decider(value: str) -> str:
    return "model" if value.strip().lower() == "model" else value.strip()


def _degradation(value: str) -> str | None:
    return None if category(value).lower() in _NOT_DEGRADED else category(value)


def _measure(records: Records, name: str) -> tuple[pa.Array, Mask]:
    numbers, bad = read_numbers(records.columns[name], records.decimal)
    lowest, highest = _VALID.get(name, (-_LARGEST, _LARGEST))
    outside = (numbers < lowest) | (numbers > highest)
    if outside.any():
        numbers, bad = np.where(outside, np.nan, numbers), bad | outside
    return pa.array(numbers.astype(np.float32)), bad


def _raw_scores(records: Records, scale: Score) -> tuple[pa.Array, Mask]:
    numbers, bad = read_numbers(records.columns["raw_score"], records.decimal, booleans=False)
    outside = (numbers < scale.bounds[0]) | (numbers > scale.bounds[1])
    absent = outside | np.isnan(numbers)
    units = np.where(absent, np.nan, scale.to_unit(np.where(absent, 0, numbers)))
    return pa.array(units.astype(np.float32)), bad | outside


def _feature_age(records: Records, settings: Format) -> tuple[pa.Array, Mask]:
    written = records.columns["feature_ts"]
    computed = read_times(written, settings)
    age = np.where(
        computed == NO_TIME, np.nan, (records.checked["ts"].to_numpy() - computed) / SECOND
    )
    return pa.array(age.astype(np.float32)), (computed == NO_TIME) & is_present(written)
