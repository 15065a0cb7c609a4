"""Which column is which field, judged by its name and by its values."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from baserate.events.fields import VERSIONS, fold
from baserate.events.values.times import NO_TIME
from baserate.onboarding.sample import DAY_COUNTS, NEARLY_ALL, Column, Sample

# Words that suggest a field, the most telling first.
_HINTS = {
    "id": "transaction txn tx decision prediction request payment order event id uuid ref key",
    "ts": "decided scored predicted ts timestamp created time datetime date at when",
    "label_ts": "label labeled labelled outcome resolved reported confirmed chargeback closed",
    "score": "proba probability probabilities prob score scores risk confidence p prediction "
    "predictions pred pd propensity likelihood output",
    "action": "action decision verdict alert alerted flagged flag predicted prediction pred status",
    "label": "label target truth actual y outcome fraud chargeback class default churn result",
    "segment": "segment region country market product channel type category platform tier",
}
_OPTIONAL = (*VERSIONS, "decided_by", "degraded", "feature_ts", "label_propensity", "raw_score")
# Parts of an envelope that describe the message, or the row as it was, and not the event.
_WRAPPING = {"schema", "before", "source"}
# A change stream puts one of these beside its own time, which is when the row was copied.
_CHANGE_MARKS = ("op", "operation", "table", "offset")
_ROW_HOLDERS = ("after.", "data.", "payload.")
# Times of something else than the decision.
_OTHER_MOMENTS = re.compile(
    r"ingest|^_?load|insert|updat|modif|sync|extract|export|etl|^(read|source|last)"
    r"|sign.?up|regist|birth|dob|expir|(account|customer|user).?(creat|open)",
    re.IGNORECASE,
)
FEW = 10
ROUNDING = 0.02  # How far from 1 the logged chances of all classes may add up.
_LETS_THROUGH = re.compile("allow|approve|accept", re.IGNORECASE)


def hinted(column: Column, role: str) -> int:
    """How strongly the name suggests the role; 0 for not at all."""
    hints = _HINTS[role].split()
    if fold(column.name) == fold(role):
        return len(hints) + 1
    return max(
        (len(hints) - at for at, hint in enumerate(hints) if hint in column.words), default=0
    )


def names_only_a_label(column: Column) -> bool:
    """As `is_fraud` does, and `fraud_reason` does not."""
    return bool(hinted(column, "label")) and column.words <= {"is", "has", *_HINTS["label"].split()}


def best(columns: Iterable[Column], rank: Callable[[Column], tuple[float, ...]]) -> Column | None:
    return max(columns, key=rank, default=None)


def candidates(sample: Sample) -> list[Column]:
    return [one for one in sample.columns if not is_wrapping(one)]


def is_wrapping(column: Column) -> bool:
    return not _WRAPPING.isdisjoint(column.path.split(".")[:-1])


def is_bookkeeping(column: Column, sample: Sample) -> bool:
    """Whether a change stream or a loader added it, as with `ts_ms` or `_commit_timestamp`."""
    outside = "".join(column.path.rpartition(".")[:2])
    beside = [one.path.removeprefix(outside) for one in sample.columns]
    holds_a_row = any(path.startswith(_ROW_HOLDERS) for path in beside)
    return column.name.startswith("_") or (holds_a_row and any(map(beside.count, _CHANGE_MARKS)))


def own_times(columns: list[Column], sample: Sample) -> list[Column]:
    """The row's own times, if it has any. A count of days is a time only for want of another."""
    times = list(filter(is_time, columns))
    own = [one for one in times if not is_bookkeeping(one, sample)]
    if any(hinted(one, "ts") or hinted(one, "label_ts") for one in own):
        times = own
    return [one for one in times if one.readings.keys().isdisjoint(DAY_COUNTS)] or times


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
    if [one.name for one in found] == ["0", "1"]:  # A binary model's `predict_proba`.
        return []
    return found if len(found) > 1 and all(one.numbers is not None for one in found) else []


def find_score(columns: list[Column]) -> Column | None:
    def rank(column: Column) -> tuple[float, ...]:
        is_standard = fold(column.name) == "score"
        # Of a probability and its complement, the positives' is the smaller.
        is_common = np.nanmean(np.asarray(column.numbers)) > 0.5
        is_negatives = is_common and any(are_complements(column, other) for other in varied)
        hint = hinted(column, "score")
        return is_standard, _is_probability(column), not is_negatives, hint, len(column.counts)

    numeric = [one for one in columns if one.numbers is not None and not is_time(one)]
    varied = [one for one in numeric if set(one.counts) - {"0", "1"} and "id" not in one.words]
    named = [one for one in varied if hinted(one, "score")]
    return best(named or filter(_is_probability, varied), rank)


def are_complements(one: Column, other: Column) -> bool:
    if one.numbers is None or other.numbers is None:
        return False
    return bool(np.mean(np.abs(one.numbers + other.numbers - 1) < ROUNDING) >= NEARLY_ALL)


def _is_probability(column: Column) -> bool:
    numbers = column.numbers
    return numbers is not None and bool(
        ((numbers >= 0) & (numbers <= 1)).sum() >= NEARLY_ALL * (~np.isnan(numbers)).sum()
    )


def find_decision_fields(
    sample: Sample, given: dict[str, Column], with_label: bool
) -> dict[str, Column]:
    """All but the label and the action, which are told apart by the score."""
    taken = [*given.values(), *class_scores(sample)]
    free, found = [one for one in candidates(sample) if one not in taken], dict(given)

    def claim(role: str, column: Column | None) -> None:
        if column and role not in found:
            found[role] = column
            free.remove(column)

    for role in _OPTIONAL:
        claim(role, _named(free, role))
    claim("model", _named(free, "model", "model_name"))
    times = own_times(free, sample)
    claim("ts", best(times, _as_decision_time))
    if not class_scores(sample):
        claim("score", find_score(free))
    if with_label:
        later = (one for one in times if one in free and hinted(one, "label_ts"))
        claim("label_ts", best(later, lambda one: (hinted(one, "label_ts"),)))
    return found


def _as_decision_time(column: Column) -> tuple[float, ...]:
    is_another = hinted(column, "label_ts") or _OTHER_MOMENTS.search(column.name)
    return not is_another, hinted(column, "ts")


def find_action(free: list[Column]) -> Column | None:
    spoken = next(filter(_holds_actions, free), None)
    return _named(free, "action") or spoken or few_valued(free, "action")


def find_label_fields(sample: Sample, id: Column | None) -> dict[str, Column]:
    """All but the label itself."""
    free = [one for one in candidates(sample) if one is not id]

    def rank(column: Column) -> tuple[float, ...]:
        # Of the transaction's date and the label's, the label's is the later.
        times = next(iter(column.readings.values()))
        return fold(column.name) == "ts", float(np.median(times[times != NO_TIME]))

    ts, model = best(own_times(free, sample), rank), _named(free, "model", "model_name")
    return {role: one for role, one in {"id": id, "ts": ts, "model": model}.items() if one}


def may_be_an_outcome(column: Column) -> bool:
    """Of the decisions' columns: not one that says what the model was given, or what it did."""
    is_input = not {"features", "segments"}.isdisjoint(column.path.split(".")[:-1])
    # A `fraud_flag` may be either.
    is_action = hinted(column, "action") and not column.words & {"flag", "status"}
    return not (is_input or is_action or _holds_actions(column))


def _holds_actions(column: Column) -> bool:
    return 1 < len(column.counts) <= FEW and any(map(_LETS_THROUGH.match, column.counts))


def _named(columns: list[Column], *names: str) -> Column | None:
    return next((one for one in columns if fold(one.name) in map(fold, names)), None)


def few_valued(columns: Iterable[Column], role: str) -> Column | None:
    few = [
        one
        for one in columns
        if hinted(one, role)
        and (len(one.counts) <= FEW or fold(one.name) == role)
        and not one.words & {"reason", "code", "amount", "type", "count"}
    ]
    return best(few, lambda one: (hinted(one, role), -len(one.counts)))
