"""How the page words numbers, times and the engine's names."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from markupsafe import Markup, escape

from baserate.config.rules import MATURED

UNDEFINED = "\N{EN DASH}"

# By `estimate_basis`: a short name, and what the estimates then rest on.
BASES = {
    "observed": ("observed", "No label is still awaited, so these figures are as observed."),
    "delay_corrected": (
        "delay-corrected",
        "Estimates add the labels still to come, from the learned label delay.",
    ),
    "label_free": (
        "label-free",
        "There are too few labels to learn from, so estimates rest on the scores alone. They "
        "allow for a change in the positive rate, but cannot see concept shift.",
    ),
    "weighted": (
        "weighted",
        "Only a sample gets labels, so estimates weight each by its label_propensity.",
    ),
    "unidentified": (
        "bounds only",
        "Some actions never get an outcome, so the true figures cannot be identified. The ranges "
        "are bounds: from none to all of those decisions being positive. Cost leaves them out.",
    ),
    "positives_only": (
        "positives only",
        "Only positives are ever labelled, so rates cannot be worked out. If no label means "
        "negative, set labels.missing to negative.",
    ),
}
# Why a record is refused, for the reasons that do not say it themselves.
_REFUSALS = {
    "invalid_json": "It is not one JSON object, or not UTF-8.",
    "invalid_csv": "It has the wrong number of cells or an unclosed quote, or is not UTF-8.",
    "unknown_schema": "Its schema is unknown to the registry, or unusable.",
    "too_large": "It is past the limit on size or nesting.",
    "tombstone": "It is a Kafka record with no value.",
    "future_ts": "It is dated over an hour ahead of the clock. Check its time zone and unit.",
    "unknown_model": "It names no configured model.",
    "too_late": "Its day has been forgotten, or it came more than labels.keep after its decision.",
    "too_many_waiting": "Too many labels already wait for a decision.",
    "uncountable": "Counting it failed, which is a fault in baserate. The log has the traceback.",
}


def number(value: float | None) -> str:
    """Three significant digits, but every whole one, and never an exponent."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.{min(6, 2 - math.floor(math.log10(abs(value))))}f}"


def percent(value: float | None) -> str:
    return UNDEFINED if value is None or math.isnan(value) else f"{number(100 * value)}%"


def age(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return counted(round(seconds / 60), "minute")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M}"


def day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def period(start: datetime, end: datetime) -> str:
    if start.date() == end.date():
        return f"{moment(start)} to {end:%H:%M}"
    return f"{day(start)} to {day(end)}"


def days(start: datetime, end: datetime) -> str:
    """Whole days, up to a midnight."""
    return f"{day(start)} to {day(end - timedelta(microseconds=1))}"


def prose(text: str) -> Markup:
    """Escaped, with what stands between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def explained(basis: str) -> str:
    return BASES[basis][1]


def refusal(reason: str) -> str:
    kind, _, subject = reason.partition("_")
    if kind == "bad":
        return f"Its `{subject}` is missing or unusable. Map other names under `inputs`."
    return _REFUSALS.get(reason, "It does not fit its schema." * (kind == "invalid"))


def urgency(severity: str) -> str:
    """On a web page, "page" would be misread."""
    return "urgent" if severity == "page" else severity


def as_json(record: object) -> str:
    """A line for each field, which keeps a calibrator's points together."""
    fields = msgspec.to_builtins(record).items()
    lines = (f'  "{name}": {msgspec.json.encode(value).decode()}' for name, value in fields)
    return "{\n" + ",\n".join(lines) + "\n}"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def window_title(window: str) -> str:
    return "matured week" if window == MATURED else f"last {window}"


FILTERS: dict[str, Callable[..., Any]] = {
    one.__name__: one
    for one in (
        number,
        percent,
        age,
        counted,
        moment,
        day,
        period,
        days,
        prose,
        explained,
        refusal,
        urgency,
        as_json,
        spaced,
        window_title,
    )
}
