"""The `inputs` section of a first configuration."""

import re

import numpy as np

from baserate.config.inputs import ARRIVAL, POSITIVE, ROW
from baserate.errors import BaserateError
from baserate.events.fields import fold
from baserate.events.rows import Input
from baserate.events.values.labels import NEGATIVE_WORDS, NO_LABEL_WORDS, POSITIVE_WORDS
from baserate.events.values.words import word
from baserate.onboarding.draft import Draft
from baserate.onboarding.sample import Column, Sample

_SOUNDS_NEGATIVE = re.compile(
    r"^(not?|non)(\b|_|fraud)|legit|genuine|good|^ok|clean|normal|^ham|benign|false"
)
_SOUNDS_POSITIVE = re.compile(r"fraud|chargeback|spam|^bad|default|churn|abuse|confirmed")
_SOUNDS_UNDECIDED = re.compile(r"pending|unknown|open|unlabel|undecided|inconclusive|maybe")
_STAND_INS = {
    ("decisions", "id"): (ROW, "No column looks like an id, so each row is its own decision."),
    ("labels", "ts"): (
        ARRIVAL,
        "No column has a time, so a running monitor dates labels as they come.",
    ),
    ("labels", "label"): (
        POSITIVE,
        "No column looks like a label, so every row counts as a positive.",
    ),
}


def guess_mapping(
    draft: Draft, input: Input, sample: Sample, fields: dict[str, Column], encoding: str
) -> None:
    section = ("inputs", input)
    for role in ("id", "ts", "label") if input == "labels" else ("id", "ts"):
        if role in fields:
            continue
        if (input, role) not in _STAND_INS:
            raise BaserateError(
                f"no column of {sample.source} looks like its `{role}`, among "
                f"{[column.path for column in sample.columns][:50]}; name that column `{role}`"
            )
        draft.set((*section, "fields", role), *_STAND_INS[input, role])
    for role, column in fields.items():
        is_standard = fold(column.path) == fold(role) and (input, role) != ("decisions", "label")
        if not is_standard and role != "raw_score":
            examples = ", ".join(value[:40] for value in list(column.counts)[:3])
            draft.set((*section, "fields", role), column.path, f"Its values: {examples}")
    if "model" not in fields and any(fold(one.path) == "model" for one in sample.columns):
        draft.set(
            (*section, "fields", "model"), None, "The `model` column names no monitored model."
        )
    _guess_time_format(
        draft, section, [fields[role] for role in ("ts", "label_ts") if role in fields]
    )
    if encoding != "utf-8":
        draft.set((*section, "encoding"), encoding)


def _guess_time_format(draft: Draft, section: tuple[str, str], columns: list[Column]) -> None:
    if not columns:
        return
    readings, example = columns[0].readings, next(iter(columns[0].counts))
    if None not in readings:
        # With day and month swapped, consecutive days lie a month apart.
        form, *rivals = sorted(readings, key=lambda form: np.ptp(readings[form]))
        reason = f"As in {example}." + (f" CHECK THIS: '{rivals[0]}' fits too." if rivals else "")
        draft.set((*section, "time_format"), form, reason)
    is_zoned = re.search(r":\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$", example.lower())
    if not is_zoned and (columns[0].numbers is None or None not in readings):
        reason = f"{example} has no zone. If it is local time, write one like Europe/Berlin."
        draft.set((*section, "time_zone"), "UTC", reason)


def guess_label_words(draft: Draft, column: Column) -> None:
    """A word that tells nothing is negative if it is the commonest, as positives are rare."""
    known = (*POSITIVE_WORDS, *NEGATIVE_WORDS, *NO_LABEL_WORDS)
    counts = column.counts
    sides: dict[str, list[str]] = {"positive": [], "negative": [], "unlabelled": []}
    for value in dict.fromkeys(word(value) for value, _ in counts.most_common()):
        if value in known or _is_zero_or_one(value):
            continue
        is_commonest = len(counts) > 1 and value == word(counts.most_common(1)[0][0])
        if _SOUNDS_UNDECIDED.search(value):
            sides["unlabelled"].append(value)
        elif _SOUNDS_NEGATIVE.search(value) or (
            is_commonest and not _SOUNDS_POSITIVE.search(value)
        ):
            sides["negative"].append(value)
        else:
            sides["positive"].append(value)
    for side, values in sides.items():
        if values:
            share = sum(n for value, n in counts.items() if word(value) in values) / counts.total()
            draft.set(("inputs", "labels", side), values, f"{share:.1%} of the sample's labels.")


def _is_zero_or_one(value: str) -> bool:
    return bool(re.fullmatch(r"[01][.,]0+", value))
