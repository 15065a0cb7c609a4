"""A first configuration from sample files."""

import numpy as np
import pandas as pd
import yaml

from baserate.arrays import Floats
from baserate.config import Classifier, Config
from baserate.config.inputs import ARRIVAL, known_encoding
from baserate.config.model import MAX_KEEP
from baserate.config.time import DAY, HOUR
from baserate.errors import BaserateError
from baserate.events.checking import ASSUMED_LABEL_TIME
from baserate.events.parser import Parser
from baserate.events.rows import Input
from baserate.onboarding.draft import Draft, Key
from baserate.onboarding.findings import looks_undelayed, rough
from baserate.onboarding.guess_id import Fields, add_second_parts, find_ids, scores_of_labels
from baserate.onboarding.guess_inputs import guess_mapping, map_decimals
from baserate.onboarding.guess_label import NO_LABEL, choose_label, guess_label_words
from baserate.onboarding.guess_model import guess_model, left_out
from baserate.onboarding.roles import (
    candidates,
    class_scores,
    few_valued,
    find_action,
    find_decision_fields,
    find_label_fields,
    find_score,
    may_be_an_outcome,
    names_only_a_label,
)
from baserate.onboarding.sample import Column, Sample, read_sample
from baserate.onboarding.survey import DEFAULT_LIMIT, Seen, Survey

MAX_MODELS = 10
USUAL_HORIZON_DAYS = 30
USUAL_REFERENCE_DAYS = 28
COVERED_DELAYS = 0.99
# This many labels without one negative are no chance, where positives are rare.
TELLING_LABELS = 10
_ROUND_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, MAX_KEEP // DAY // 2)


def guess(
    paths: list[str], encoding: str, now: int, score: str | None = None, label: str | None = None
) -> tuple[Draft, dict[Input, list[str]], Survey]:
    """The draft, which of the paths hold each input, and what the draft makes of them.

    `score` and `label` name those columns, in place of a guess.
    """
    try:
        encoding = known_encoding(encoding)
    except ValueError as error:
        raise BaserateError(str(error)) from None
    inputs, samples = _sort_out(paths, encoding, score)
    decisions, labels = samples["decisions"], samples.get("labels")
    fields, label_fields, scores = _find_fields(decisions, labels, score, label)

    draft = Draft({"models": {}})
    names = sorted(fields["model"].counts) if "model" in fields else []
    if not 0 < len(names) <= MAX_MODELS:
        names = ["model"]
        fields.pop("model", None)
        label_fields.pop("model", None)
    guess_mapping(draft, "decisions", decisions, fields, encoding)
    if labels:
        guess_mapping(draft, "labels", labels, label_fields, encoding)
    if "label" in label_fields and not class_scores(decisions):
        guess_label_words(draft, label_fields["label"], scores)
    for name in names:
        used = guess_model(draft, name, decisions, fields)
        draft.set(("models", name, "labels"), {"horizon": "1d", "missing": "unknown"})
    used += fields.values()
    map_decimals(draft, "decisions", used)
    for reason, unread in left_out(decisions, used).items():
        draft.remarks.append(f"Left out of the decisions, as {reason}: {', '.join(unread)}.")
    if labels and (
        unread := [one.path for one in candidates(labels) if one not in label_fields.values()]
    ):
        draft.remarks.append(f"Left out of the labels: {', '.join(unread)}.")
    if not labels and "label" not in fields:
        draft.remarks.append("No column looks like the label. If one is, name it with --label.")

    survey = _survey(draft, inputs, now)
    for name, classifier in survey.config.classifiers.items():
        model = ("models", classifier.model_name)
        _guess_timing(draft, model, survey.seen[name], survey)
        _guess_missing(draft, model, survey.seen[name], classifier)
    survey.config = _config(draft)
    return draft, inputs, survey


def _find_fields(
    decisions: Sample, labels: Sample | None, score: str | None, label: str | None
) -> tuple[Fields, Fields, Floats]:
    """Each input's columns by their roles, and the score that goes with each label."""
    decision_id, label_id = find_ids(decisions, labels)
    given = {"id": decision_id} if decision_id else {}
    if score:
        given["score"] = _column(decisions, score)
        if given["score"].numbers is None:
            raise BaserateError(f"the column `{score}` does not hold numbers")
    fields = find_decision_fields(decisions, given, with_label=labels is None)
    label_fields = find_label_fields(labels, label_id) if labels else fields
    add_second_parts(decisions, fields, labels, label_fields)
    if labels or "score" not in fields:
        scores = scores_of_labels(fields, label_fields, (labels or decisions).size)
    else:
        scores = np.asarray(fields["score"].numbers)

    def free(sample: Sample, taken: Fields) -> list[Column]:
        return [one for one in candidates(sample) if one not in taken.values()]

    rest = free(labels or decisions, label_fields)
    rest = rest if labels else list(filter(may_be_an_outcome, rest))
    if label:
        found = None if label == NO_LABEL else _column(labels or decisions, label)
    elif class_scores(decisions):
        found = few_valued(rest, "label")
    else:
        found = choose_label(rest, scores, in_label_file=labels is not None)
    if found:
        label_fields["label"] = found
    elif labels and not label:
        _refuse_an_empty_label(labels)
    if action := find_action(free(decisions, fields)):
        fields["action"] = action
    return fields, label_fields, scores


def _refuse_an_empty_label(labels: Sample) -> None:
    """Without a label's column, every row would count as a positive."""
    for path in labels.unusable:
        if names_only_a_label(Column.named(path)):
            raise BaserateError(
                f"`{path}` in {labels.source} has no value to read a label from; export it again, "
                f"or give `--label {NO_LABEL}` if every row is a positive"
            )


def _refuse_replaced_rows(sample: Sample) -> None:
    for column in sample.columns:
        if column.name == "_change_type" and column.counts.keys() & {"update_preimage", "delete"}:
            raise BaserateError(
                f"{sample.source} is a change feed, with rows that were replaced or deleted; keep "
                "those whose `_change_type` is insert or update_postimage, or give the table itself"
            )


def _column(sample: Sample, path: str) -> Column:
    if column := next((one for one in sample.columns if one.path == path), None):
        return column
    paths = [one.path for one in sample.columns]
    raise BaserateError(f"{sample.source} has no column `{path}`; it has {paths[:50]}")


def _sort_out(
    paths: list[str], encoding: str, score: str | None
) -> tuple[dict[Input, list[str]], dict[Input, Sample]]:
    """Decisions are the files with the most columns among those that have a score."""
    if "-" in paths:
        raise BaserateError("`init` reads its samples twice, so it needs files, not standard input")
    samples = {path: read_sample(path, encoding) for path in paths}
    for sample in samples.values():
        _refuse_replaced_rows(sample)
    scored = [one for one in samples.values() if class_scores(one) or find_score(candidates(one))]
    if score:
        scored = [one for one in samples.values() if any(score == its.path for its in one.columns)]
    if not scored:
        names = [column.path for sample in samples.values() for column in sample.columns]
        raise BaserateError(
            f"no column looks like a model's score, among {names[:50]}; give a file of "
            "decisions, and name its score's column with --score"
        )
    widest = max(scored, key=lambda sample: len(sample.columns))
    standard = {column.path for column in widest.columns}
    inputs: dict[Input, list[str]] = {}
    for path, sample in samples.items():
        shared = len(standard & {column.path for column in sample.columns})
        is_alike = any(sample is one for one in scored) and shared > len(standard) / 2
        inputs.setdefault("decisions" if is_alike else "labels", []).append(path)
    inputs = dict(sorted(inputs.items()))
    return inputs, {input: samples[found[0]] for input, found in inputs.items()}


def _config(draft: Draft) -> Config:
    return Config.model_validate(yaml.safe_load(draft.as_yaml()))


def _survey(draft: Draft, inputs: dict[Input, list[str]], now: int) -> Survey:
    config = _config(draft)
    survey = Survey(config, Parser(config), now)
    for input, paths in inputs.items():
        survey.read_files(input, paths, DEFAULT_LIMIT)
    return survey


def _guess_timing(draft: Draft, model: Key, seen: Seen, survey: Survey) -> None:
    span = int(np.ptp(seen.times())) if seen.decisions else 0
    if span // DAY < 3 * USUAL_REFERENCE_DAYS:
        first = f"{span // 3 // DAY}d" if span >= 3 * DAY else f"{max(span // 3 // HOUR, 1)}h"
        reason = f"A third of the sample's {rough(span)} counts as normal; weeks would be better."
    else:
        first, reason = f"{USUAL_REFERENCE_DAYS}d", "The period that counts as normal."
    draft.set((*model, "reference", "first"), first, reason)

    delays = seen.joined()["delay"].dropna() if seen.decisions and seen.labels else pd.Series()
    undated = seen.notes[ASSUMED_LABEL_TIME] or survey.config.inputs.labels.fields.ts == ARRIVAL
    if len(delays) and not undated and not looks_undelayed(delays):
        longest = float(delays.quantile(COVERED_DELAYS))
        days = next((days for days in _ROUND_DAYS if days * DAY >= longest), _ROUND_DAYS[-1])
        reason = f"{COVERED_DELAYS:.0%} of the sample's labels came within {rough(longest)}."
        if longest > span / 2:
            reason += " The sample is too short to show slower ones."
    else:
        # Where every label is known at once, a long wait would only hold back the results.
        days = (
            1
            if len(delays) and survey.config.inputs.labels.fields.ts != ARRIVAL
            else USUAL_HORIZON_DAYS
        )
        reason = "The sample shows no delay. Set this to how long a label can really take."
    draft.set((*model, "labels", "horizon"), f"{days}d", reason)


def _guess_missing(draft: Draft, model: Key, seen: Seen, classifier: Classifier) -> None:
    is_class, alerting = bool(classifier.class_name), classifier.model.alert_actions
    allowed = seen.labels_of_others(alerting) if seen.labels and seen.decisions else pd.Series()
    if not seen.labels:
        value, reason = (
            "unknown",
            "No labels were seen. Write `negative` if only positives get one.",
        )
    elif all(part["label"].all() for part in seen.labels) and not is_class:
        value, reason = (
            "negative",
            "Only positives have labels, so no label by then means a negative.",
        )
    elif len(allowed) >= TELLING_LABELS and allowed.all() and not is_class:
        value, reason = "negative", "Outside the alerts, only positives have labels."
    else:
        value, reason = (
            "unknown",
            "Negatives have labels too, so a decision with none stays unknown.",
        )
    draft.set((*model, "labels", "missing"), value, reason)
