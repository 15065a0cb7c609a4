"""Which columns make a decision's id."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats
from baserate.config.time import DAY
from baserate.errors import BaserateError
from baserate.events.fields import fold
from baserate.events.values.ids import as_part
from baserate.onboarding.roles import best, candidates, hinted, is_identifier, is_time
from baserate.onboarding.sample import NEARLY_ALL, Column, Sample

SECOND_PART = "id:1"
_SCORED_AGAIN = {"customer", "account", "user", "patient", "member", "subscriber", "client"}
# The share of decisions that repeat an id on another day: from which it is worth a second field,
# and from which going on without one would lose too many.
_NOTABLE, _TOO_MANY = 0.01, 1 / 3
_MOST_PARTS_TRIED = 30

Fields = dict[str, Column]


def find_ids(decisions: Sample, labels: Sample | None) -> tuple[Column | None, Column | None]:
    """With labels, the two columns that share the most values."""

    def is_distinct(column: Column) -> bool:
        return len(column.counts) >= decisions.size / (2 if hinted(column, "id") else 1)

    ours = list(filter(is_identifier, candidates(decisions)))
    if labels is None:
        named = (
            one
            for one in ours
            if hinted(one, "id") and (is_distinct(one) or fold(one.name) == "id")
        )
        return best(named, lambda one: (len(one.counts), hinted(one, "id"))), None

    def rank(pair: tuple[Column, Column]) -> tuple[float, ...]:
        named = sum(map(_names_something, pair))
        shared = len(pair[0].counts.keys() & pair[1].counts.keys())
        same = fold(pair[0].name) == fold(pair[1].name)
        hints = sum(hinted(one, "id") for one in pair)
        return named, bool(shared) or same, is_distinct(pair[0]), shared, same, hints

    plausible = (one for one in ours if is_distinct(one) or _names_something(one))
    pairs = list(product(plausible, filter(is_identifier, candidates(labels))))
    return max(pairs, key=rank) if pairs else (None, None)


def _names_something(column: Column) -> bool:
    return bool(hinted(column, "id")) or fold(column.name) in _SCORED_AGAIN


def add_second_parts(
    decisions: Sample, fields: Fields, labels: Sample | None, label_fields: Fields
) -> None:
    """Where an id is scored again on other days, finds what tells its decisions apart."""
    if not {"id", "ts"} <= fields.keys():
        return
    scored = [fields[role].values for role in ("id", "model") if role in fields]
    days = (next(iter(fields["ts"].readings.values())) // DAY).tolist()
    occasions = _count(*scored, days)
    repeats = occasions - _count(*scored)
    if repeats <= _NOTABLE * decisions.size:
        return
    if labels is None:
        fields[SECOND_PART] = fields["ts"]
        return

    def joins(pair: tuple[Column, Column]) -> int:
        ours, theirs = _keys(fields["id"], pair[0]), _keys(label_fields["id"], pair[1])
        return len(set(ours) & set(theirs))

    telling = [
        one
        for one in _possible_parts(decisions, fields["id"])
        if occasions - _count(*scored, one.values) <= (1 - NEARLY_ALL) * repeats
    ]
    pairs = [
        (ours, theirs)
        for ours, theirs in product(telling, _possible_parts(labels, label_fields["id"]))
        # A label's own date may well be that of the next decision.
        if fold(ours.name) == fold(theirs.name) or theirs is not label_fields.get("ts")
    ]
    pair = max(pairs, key=joins, default=None)
    if pair and joins(pair):
        fields[SECOND_PART], label_fields[SECOND_PART] = pair
    elif repeats > _TOO_MANY * decisions.size:
        raise BaserateError(
            f"each `{fields['id'].path}` in {decisions.source} is scored several times, and no "
            f"column of {labels.source} says which time a label is for; add one to both files "
            "under one name, such as the date of the decision"
        )


def scores_of_labels(fields: Fields, label_fields: Fields, size: int) -> Floats:
    """For each label in the sample, its decision's score, or NaN if that is not in the sample."""
    if "score" not in fields or "id" not in fields:
        return np.full(size, np.nan)
    ours, theirs = (
        _keys(*(one[role] for role in ("id", SECOND_PART) if role in one))
        for one in (fields, label_fields)
    )
    scores = dict(zip(ours, np.asarray(fields["score"].numbers).tolist(), strict=True))
    return np.array([scores.get(key, np.nan) for key in theirs])


def _possible_parts(sample: Sample, id: Column) -> list[Column]:
    others = [one for one in candidates(sample) if one is not id and len(one.counts) > 1]
    return [*filter(is_time, others), *filter(is_identifier, others)][:_MOST_PARTS_TRIED]


def _keys(*parts: Column) -> list[tuple[str, ...]]:
    return list(zip(*(as_part(pa.array(one.values)).to_pylist() for one in parts), strict=True))


def _count(*columns: Iterable[object]) -> int:
    return len(set(zip(*columns, strict=True)))
