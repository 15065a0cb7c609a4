"""The `inputs` section of a first configuration."""

import re
from collections.abc import Iterable

import numpy as np

from baserate.config.inputs import ARRIVAL, POSITIVE, ROW
from baserate.errors import BaserateError
from baserate.events.fields import fold
from baserate.events.rows import Input
from baserate.events.values.times import NO_TIME
from baserate.onboarding.draft import Draft
from baserate.onboarding.guess_id import SECOND_PART
from baserate.onboarding.sample import Column, Sample, setting_of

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
_FIXES = {
    "id": "give both files the decision's id, under one name",
    "ts": "write times in ISO 8601, or set the input's `time_format` or `time_unit` by hand",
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
                f"{[column.path for column in sample.columns][:50]}; " + _FIXES[role]
            )
        draft.set((*section, "fields", role), *_STAND_INS[input, role])
    for role, column in fields.items():
        is_standard = fold(column.path) == fold(role) and (input, role) != ("decisions", "label")
        if not is_standard and role not in ("raw_score", SECOND_PART):
            examples = ", ".join(value[:40] for value in list(column.counts)[:3])
            draft.set((*section, "fields", role), column.path, f"Its values: {examples}")
    if SECOND_PART in fields:
        parts = [fields["id"].path, fields[SECOND_PART].path]
        reason = f"Each {parts[0]} is scored again. CHECK THIS: {parts[1]} says which time."
        draft.set((*section, "fields", "id"), parts, reason)
    if "model" not in fields and any(fold(one.path) == "model" for one in sample.columns):
        draft.set(
            (*section, "fields", "model"), None, "The `model` column names no monitored model."
        )
    _doubt_the_time(draft, sample, fields)
    _guess_time_format(
        draft, section, [fields[role] for role in ("ts", "label_ts") if role in fields]
    )
    if encoding != "utf-8":
        draft.set((*section, "encoding"), encoding)


def _doubt_the_time(draft: Draft, sample: Sample, fields: dict[str, Column]) -> None:
    if "ts" not in fields or ":" in next(iter(fields["ts"].counts)):
        return
    for column in sample.columns:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d\S*)?( [AP]M)?", next(iter(column.counts))):
            draft.remarks.append(
                f"CHECK THIS: {column.path} is a time of day, and only {fields['ts'].path} is "
                "read. If they belong together, export them as one column."
            )


def _guess_time_format(draft: Draft, section: tuple[str, str], columns: list[Column]) -> None:
    if not columns:
        return
    readings, example = columns[0].readings, next(iter(columns[0].counts))
    if None not in readings:
        # With day and month swapped, consecutive days lie a month apart.
        form, *rivals = sorted(
            readings, key=lambda form: np.ptp(readings[form][readings[form] != NO_TIME])
        )
        reason = f"As in {example}." + (f" CHECK THIS: '{rivals[0]}' fits too." if rivals else "")
        draft.set((*section, setting_of(form)), form, reason)
    is_zoned = re.search(r":\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)(\[.*\])?$", example.lower())
    if not is_zoned and (columns[0].numbers is None or None not in readings):
        reason = f"{example} has no zone. If it is local time, write one like Europe/Berlin."
        draft.set((*section, "time_zone"), "UTC", reason)


def map_decimals(draft: Draft, input: Input, used: Iterable[Column]) -> None:
    if scales := {one.path: one.base64_scale for one in used if one.base64_scale is not None}:
        draft.set(("inputs", input, "base64_decimals"), scales, "Scales from the records' schema.")
