"""Which column is which field, judged by its name and by its values."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from baserate.events.fields import VERSIONS, fold
from baserate.onboarding.sample import NEARLY_ALL, Column, Sample

# Words that suggest a field, the most telling first.
_HINTS = {
    "id": "transaction txn tx decision prediction request payment order event id uuid ref key",
    "ts": "decided scored predicted ts timestamp created time datetime date at when",
    "label_ts": "label labeled labelled outcome resolved reported confirmed chargeback closed",
    "score": "proba probability prob score risk confidence p prediction pred",
    "action": "action decision verdict alert alerted flagged flag predicted prediction pred status",
    "label": "label target truth actual y outcome fraud chargeback class default churn result",
    "segment": "segment region country market product channel type category platform tier",
}
_OPTIONAL = (*VERSIONS, "decided_by", "degraded", "feature_ts", "label_propensity", "raw_score")
# Parts of an envelope that describe the message, or the row as it was, and not the event.
_WRAPPING = {"schema", "before", "source"}
_FEW = 10
_LETS_THROUGH = re.compile("allow|approve|accept", re.IGNORECASE)


def hinted(column: Column, role: str) -> int:
    """How strongly the name suggests the role; 0 for not at all."""
    hints = _HINTS[role].split()
    if fold(column.name) == fold(role):
        return len(hints) + 1
    return max(
        (len(hints) - at for at, hint in enumerate(hints) if hint in column.words), default=0
    )


def best(columns: Iterable[Column], rank: Callable[[Column], tuple[float, ...]]) -> Column | None:
    return max(columns, key=rank, default=None)


def candidates(sample: Sample) -> list[Column]:
    return [one for one in sample.columns if not _WRAPPING & set(one.path.split(".")[:-1])]


def is_time(column: Column) -> bool:
    """A number is a time only if its name says so: any large id is also some epoch."""
    named = hinted(column, "ts") or hinted(column, "label_ts") or column.words & {"ms", "epoch"}
    return bool((named or column.numbers is None) and column.readings)


def is_identifier(column: Column) -> bool:
    whole = column.numbers is None or not np.nansum(column.numbers % 1)
    return whole and not is_time(column)


def class_scores(sample: Sample) -> list[Column]:
    groups = ("scores", "probabilities")
    found = [one for one in sample.columns if one.path.rpartition(".")[0].endswith(groups)]
    return found if len(found) > 1 and all(one.numbers is not None for one in found) else []


def find_score(columns: list[Column]) -> Column | None:
    def rank(column: Column) -> tuple[float, ...]:
        is_standard = fold(column.name) == "score"
        return is_standard, _is_probability(column), hinted(column, "score"), len(column.counts)

    numeric = [one for one in columns if one.numbers is not None and not is_time(one)]
    varied = [one for one in numeric if set(one.counts) - {"0", "1"} and "id" not in one.words]
    named = [one for one in varied if hinted(one, "score")]
    return best(named or filter(_is_probability, varied), rank)


def _is_probability(column: Column) -> bool:
    numbers = column.numbers
    return numbers is not None and bool(
        ((numbers >= 0) & (numbers <= 1)).sum() >= NEARLY_ALL * (~np.isnan(numbers)).sum()
    )


def find_ids(decisions: Sample, labels: Sample | None) -> tuple[Column | None, Column | None]:
    """With labels, the two columns that share the most values."""
    unique = [
        one
        for one in filter(is_identifier, candidates(decisions))
        if len(one.counts) >= decisions.size / (2 if hinted(one, "id") else 1)
    ]
    if labels is None:
        named = (one for one in unique if hinted(one, "id"))
        return best(named, lambda one: (len(one.counts), hinted(one, "id"))), None

    def rank(pair: tuple[Column, Column]) -> tuple[float, ...]:
        named = sum(bool(hinted(one, "id")) for one in pair)
        shared = len(pair[0].counts.keys() & pair[1].counts.keys())
        same = fold(pair[0].name) == fold(pair[1].name)
        return named, shared, same, sum(hinted(one, "id") for one in pair)

    theirs = list(filter(is_identifier, candidates(labels)))
    pairs = [(ours, other) for ours in unique for other in theirs]
    return max(pairs, key=rank) if pairs else (None, None)


def find_decision_fields(sample: Sample, id: Column | None, with_label: bool) -> dict[str, Column]:
    free = [one for one in candidates(sample) if one is not id and one not in class_scores(sample)]
    found: dict[str, Column] = {"id": id} if id else {}

    def claim(role: str, column: Column | None) -> None:
        if column:
            found[role] = column
            free.remove(column)

    for role in _OPTIONAL:
        claim(role, _named(free, role))
    claim("model", _named(free, "model", "model_name"))
    times = [one for one in free if is_time(one)]
    claim("ts", best(times, lambda one: (not hinted(one, "label_ts"), hinted(one, "ts"))))
    if not class_scores(sample):
        claim("score", find_score(free))
    if with_label:
        later = (one for one in times if one in free and hinted(one, "label_ts"))
        claim("label_ts", best(later, lambda one: (hinted(one, "label_ts"),)))
        outcomes = (one for one in free if not hinted(one, "action") and not _holds_actions(one))
        claim("label", _few_valued(outcomes, "label"))
    spoken = next(filter(_holds_actions, free), None)
    claim("action", _named(free, "action") or spoken or _few_valued(free, "action"))
    return found


def find_label_fields(sample: Sample, id: Column | None) -> dict[str, Column]:
    free = [one for one in candidates(sample) if one is not id]
    # Of the transaction's date and the label's, the label's is the later.
    ts = best(
        filter(is_time, free),
        lambda one: (fold(one.name) == "ts", np.median(next(iter(one.readings.values())))),
    )
    rest = [one for one in free if not is_time(one)]
    yes_or_no = (one for one in rest if set(one.counts) in ({"0", "1"}, {"true", "false"}))
    label = _named(rest, "label") or _few_valued(rest, "label") or _named(rest, "status")
    found = {"id": id, "ts": ts, "label": label or next(yes_or_no, None)}
    found["model"] = _named(free, "model", "model_name")
    return {role: column for role, column in found.items() if column}


def _holds_actions(column: Column) -> bool:
    return 1 < len(column.counts) <= _FEW and any(map(_LETS_THROUGH.match, column.counts))


def _named(columns: list[Column], *names: str) -> Column | None:
    return next((one for one in columns if fold(one.name) in map(fold, names)), None)


def _few_valued(columns: Iterable[Column], role: str) -> Column | None:
    few = [
        one
        for one in columns
        if hinted(one, role)
        and (len(one.counts) <= _FEW or fold(one.name) == role)
        and not one.words & {"reason", "code", "amount", "type", "count"}
    ]
    return best(few, lambda one: (hinted(one, role), -len(one.counts)))
