"""A survey in plain sentences: what works, what is doubtful, and what is broken."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from baserate.config import Classifier, Model
from baserate.config.inputs import ARRIVAL
from baserate.config.rules import EVERY_GROUP
from baserate.config.time import DAY, HOUR, MINUTE
from baserate.counts.names import MISSING
from baserate.events.checking import ASSUMED_LABEL_TIME
from baserate.events.decisions import BAD_VALUES
from baserate.events.rows import EMBEDDING, FEATURE, SEGMENT, Input
from baserate.onboarding.association import Association
from baserate.onboarding.survey import Intake, Seen, Survey

Level = Literal["ok", "warning", "problem"]

MOST = 0.5
NOTABLE = 0.01
_WEAKEST_AREA = 0.6  # Few models in use rank worse than this.


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str


def findings(survey: Survey) -> list[Finding]:
    found = [
        Finding(level, input, text)
        for input, intake in survey.intakes.items()
        for level, text in _of_input(input, intake)
    ]
    for name, seen in survey.seen.items():
        classifier = survey.config.classifiers[name]
        said = list(_of_decisions(seen, classifier)) if seen.decisions else []
        said += _of_watches(seen, classifier.model) if seen.decisions else []
        if seen.decisions and seen.labels:
            said += _of_labels(seen, classifier, survey)
        elif len(survey.intakes) == 2 and (seen.decisions or seen.labels):
            said.append(
                ("warning", f"none of the {'labels' if seen.decisions else 'decisions'} is for it")
            )
        found += [Finding(level, name, text) for level, text in said]
    return found


def rough(duration: float) -> str:
    """
    >>> rough(36.2 * DAY), rough(90 * MINUTE)
    ('36.2 days', '90 minutes')
    """
    for unit, length in (("days", DAY), ("hours", HOUR)):
        if duration >= 2 * length:
            return f"{duration / length:.3g} {unit}"
    return f"{duration / MINUTE:.3g} minutes"


def _share(part: int, whole: int) -> str:
    # Rounded down, so that only all of them is 100%.
    return f"{part:,} of {whole:,} ({1000 * part // whole / 10:g}%)"


def _of_input(input: Input, intake: Intake) -> Iterator[tuple[Level, str]]:
    if not intake.read:
        yield "problem" if input == "decisions" else "warning", "there are no records"
        return
    level: Level = "problem" if intake.rejected > MOST * intake.read else "ok"
    rest = "; the rest of the input was not read" if intake.partial else ""
    yield level, f"{_share(intake.read - intake.rejected, intake.read)} records parse{rest}"
    for reason, count in intake.reasons.most_common():
        first = intake.examples[reason]
        where = f"first at {first.source}:{first.position}"
        yield "warning", f"{count:,} rejected as {reason}, {where}: {first.detail}"


def _of_decisions(seen: Seen, classifier: Classifier) -> Iterator[tuple[Level, str]]:
    model, total, times = classifier.model, seen.actions.total(), seen.times()
    alerts = sum(seen.actions[action] for action in model.alert_actions)
    first, last = (pd.Timestamp(int(time), unit="us") for time in (times.min(), times.max()))
    yield "ok", f"{_share(alerts, total)} decisions alert, from {first:%F %R} to {last:%F %R} UTC"
    if not alerts:
        actions = [action for action, _ in seen.actions.most_common(10)]
        yield (
            "warning",
            (
                f"no decision alerts: the actions are {actions}, and `alert_actions` is "
                f"{list(model.alert_actions)}; correct that, or `threshold`"
            ),
        )
    if repeats := total - len(times):
        yield (
            "warning" if repeats > NOTABLE * total else "ok",
            (
                f"{_share(repeats, total)} decisions repeat an id, and count once; `id` must "
                "name the decision, so for a customer who is scored again give several fields, "
                "as in `id: [customer, month]`"
            ),
        )
    columns = [SEGMENT + name for name in model.segment_fields]
    columns += [FEATURE + name for name in model.counted_features]
    for column in columns + [EMBEDDING + name for name in model.embeddings]:
        (kind, name), bad = column.split(":", 1), seen.notes[BAD_VALUES + column]
        if bad:
            yield (
                "warning",
                f"{kind} `{name}` is unreadable, and so missing, in {_share(bad, total)} decisions",
            )
        elif not seen.filled[column]:
            yield (
                "warning",
                (
                    f"{kind} `{name}` is in no decision; correct its name, or map it under "
                    f"inputs.decisions.fields.{'segments' if kind == 'segment' else 'features'}"
                ),
            )
        if len(seen.segments.get(column, ())) > model.max_segments:
            yield (
                "warning",
                f"segment `{name}` has over {model.max_segments:,} values; is it an id?",
            )


def _of_watches(seen: Seen, model: Model) -> Iterator[tuple[Level, str]]:
    """A rule for a misspelt value is valid, and would never fire."""
    for segment in dict.fromkeys(watch.segment for watch in model.rules + model.detectors):
        for name in model.segment_fields:
            values = {one or MISSING for one in seen.segments.get(SEGMENT + name, [None])}
            parts = f",{segment},".replace(f",{name}={EVERY_GROUP},", ",")
            if f",{name}=" in parts and not any(f",{name}={one}," in parts for one in values):
                yield (
                    "warning",
                    f"a rule or detector watches `{segment}`, which no decision is in; "
                    f"`{name}` has values such as {sorted(values)[:10]}",
                )


def _of_labels(seen: Seen, classifier: Classifier, survey: Survey) -> Iterator[tuple[Level, str]]:
    labels = seen.joined()
    delays = labels["delay"].dropna()
    partial = any(intake.partial for intake in survey.intakes.values())
    level: Level = "ok" if len(delays) > MOST * len(labels) else "warning"
    yield (
        "problem" if delays.empty and not partial else level,
        (f"{_share(len(delays), len(labels))} labels find their decision"),
    )
    if len(delays) < len(labels):
        yield level, _why_unmatched(labels[labels["delay"].isna()], seen, classifier, survey)
    if len(delays):
        yield from _of_delays(delays, seen, classifier, survey)
        yield from _of_association(seen.association())
    positives = int(labels["label"].sum())
    if not positives:
        yield "warning", "no label is positive; see inputs.labels.positive"
    elif positives == len(labels) and classifier.model.labels.missing == "unknown":
        yield (
            "warning",
            (
                "every label is positive; if a decision that gets none was a negative, "
                "set `missing: negative`"
            ),
        )


def _of_association(found: Association) -> Iterator[tuple[Level, str]]:
    area = f"(ROC-AUC {found.area:.2f})"
    if found.is_lower:
        yield (
            "warning",
            (
                f"positives have lower scores {area}; is `score` the other class's, "
                "or are the label's words swapped?"
            ),
        )
    elif found.is_exact:
        yield "warning", f"the score splits the labels exactly {area}; is `label` the prediction?"
    elif found.area + found.margin < _WEAKEST_AREA:
        yield (
            "warning",
            (
                f"labels hardly go with the score {area}; are `label`, `score` and `id` "
                "the right fields?"
            ),
        )


def _why_unmatched(
    orphans: pd.DataFrame, seen: Seen, classifier: Classifier, survey: Survey
) -> str:
    decided, labelled = (survey.intakes[input].ids for input in ("decisions", "labels"))
    exact, by_core = set(decided), {_core(id): id for id in decided}
    strays = [id for id in labelled if id not in exact]
    alike = [id for id in strays if _core(id) and _core(id) in by_core]
    if len(alike) > MOST * len(strays):
        return (
            f"the ids are written differently: {alike[0]!r} in a label, "
            f"{by_core[_core(alike[0])]!r} in a decision; export both in one form"
        )
    early = int((orphans["ts"] < seen.times().min() + classifier.model.labels.horizon).sum())
    causes = [f"{early:,} are early enough to be for decisions before this sample"] if early else []
    if survey.intakes["decisions"].partial:
        causes.append("only some of the decisions were read (see --limit)")
    if rejected := survey.intakes["decisions"].rejected:
        causes.append(f"{rejected:,} decisions were rejected")
    if len(survey.config.models) > 1:
        causes.append("a label with no `model` also goes to models that never scored its id")
    if strays:
        causes.append(f"one such id is {strays[0]!r}, where a decision's is {decided[0]!r}")
    return "; ".join([f"{len(orphans):,} labels have an id that no decision has", *causes])


def _core(id: str) -> str:
    """An id without its letter case, punctuation, a word in front or leading zeros."""
    return re.sub(r"[\W_]", "", re.sub(r"^[a-z]+[\W_]*(?=\d+$)", "", id.lower())).lstrip("0")


def looks_undelayed(delays: "pd.Series[float]") -> bool:
    """Whether labels seem to carry their decision's own time or date."""
    return bool((delays <= 0).mean() > MOST)


def _of_delays(
    delays: "pd.Series[float]", seen: Seen, classifier: Classifier, survey: Survey
) -> Iterator[tuple[Level, str]]:
    settings = classifier.model.labels
    if seen.notes[ASSUMED_LABEL_TIME] > MOST * len(delays):
        yield (
            "warning",
            (
                "labels have no time of their own, so each is taken as known at its decision: "
                "metrics are right, but incidents come sooner than they would live; "
                "map `label_ts` if you have it"
            ),
        )
    elif survey.config.inputs.labels.fields.ts == ARRIVAL:
        yield "ok", "labels are dated when they arrive, so a sample cannot show their delay"
    elif looks_undelayed(delays):
        yield (
            "warning",
            (
                f"{_share(int((delays <= 0).sum()), len(delays))} labels are dated no later than "
                "their decision, so their `ts` is probably the transaction's and the delay looks "
                "like zero; "
                f"map `ts` to when the label became known, or to {ARRIVAL} for a running monitor; "
                "or check both inputs' `time_zone`"
            ),
        )
    else:
        yield (
            "ok",
            f"half of the labels come within {rough(delays.median())}, "
            f"and 99% within {rough(float(delays.quantile(0.99)))}",
        )
        for limit, fate in (
            (settings.horizon, "come after `horizon`; lengthen it"),
            (settings.keep, "come after `keep`, and would be refused"),
        ):
            if (late := int((delays > limit).sum())) > NOTABLE * len(delays):
                yield "warning", f"{_share(late, len(delays))} labels {fate}"
