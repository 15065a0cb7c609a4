"""Each model's series, most important first, cut off at the cap."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, islice, product

import numpy as np

from baserate.config.rules import MATURED
from baserate.config.time import DAY, HOUR, SECOND
from baserate.engine.figures import Figures
from baserate.engine.track_record import OUTCOMES, TrackRecord
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus.series import Metric, Series
from baserate.outputs.prometheus.windows import window_groups
from baserate.outputs.segments import longest_window

MODEL_METRICS: list[Metric] = []


def _metric(short_name: str, help: str, *labels: str) -> Metric:
    MODEL_METRICS.append(Metric(short_name, help, ("model", *labels)))
    return MODEL_METRICS[-1]


CAPPED = _metric("series_capped", "1 when prometheus.max_series left some of the series out.")
OPEN = _metric("open_incidents", "Incidents that are open.", "severity")
INCIDENT = _metric(
    "incident_info",
    "An open incident, with its latest verdict. Once it has got much worse, escalation counts on.",
    *("incident", "kind", "segment", "severity", "escalation", "summary", "advice"),
)
ONSET = _metric("incident_onset_timestamp_seconds", "When its change began.", "incident")
SILENCE_START = _metric(
    "incident_silence_start_timestamp_seconds",
    "Of a silence that matches it.",
    "incident",
    "silence",
)
SILENCE_END = _metric(
    "incident_silence_end_timestamp_seconds", "Of a silence that matches it.", "incident", "silence"
)
NOTE = _metric("note_timestamp_seconds", "The time that a note is about.", "id", "author", "note")
BORNE_OUT = _metric(
    "incident_borne_out", "1 if the final labels bore it out, 0 if not; absent before.", "incident"
)
INTERVALS = _metric(
    "record_intervals", "Past weeks' 95% intervals for the final count: held or missed.", "outcome"
)
CLAIMS = _metric(
    "record_incidents",
    "Incidents about outcomes, by the final labels: borne_out, not_borne_out, awaiting_labels.",
    *("severity", "outcome"),
)
DISMISSED = _metric("record_dismissed", "Incidents dismissed as false alarms.", "severity")
TRIGGER = _metric(
    "last_trigger_timestamp_seconds",
    "Event time of the latest recommendation of each remedy.",
    *("remedy", "segment", "summary"),
)
DECISIONS = _metric("decisions_total", "Decisions counted, without duplicates.")
LABELS = _metric("labels_total", "Labels accepted.")
NOTED = _metric(
    "noted_events", "Joined labels, duplicates, revisions and bad values, ever.", "what"
)
WAITING = _metric("waiting_labels", "Labels that are waiting for their decision.")
ORPHANS = _metric("orphan_labels", "Labels whose decision never came.")
LATEST = _metric("latest_event_timestamp_seconds", "The latest event time accepted.")
JUDGED = _metric("judged_until_timestamp_seconds", "Event time up to which hours are judged.")
REFERENCE = _metric(
    "reference_progress_ratio",
    "How much of the reference period has passed. In the stage waiting, no shift is looked for.",
    "stage",
)
SERVING = _metric(
    "serving_info",
    "The versions that make most decisions.",
    *("model_version", "calibrator_version", "policy_version"),
)
SEGMENTS = _metric("segments", "Segments: judged, insufficient_data, or overflow groups.", "state")
NULL_FEATURES = _metric("always_null_features", "Features that have never had a value.")
CAPACITY = _metric("review_capacity_decisions", "The configured review_capacity, for a day.")
ACTION_DECISIONS = _metric("action_decisions", "Decisions by action.", "window", "action")
ACTION_COST = _metric(
    "action_cost_estimate", "Cost by action once all labels are in.", "window", "action"
)
DEGRADED = _metric("degraded_decisions", "Degraded decisions by reason.", "window", "reason")
_BIN = ("window", "bin")
BIN_COUNT = _metric("reliability_decisions", "Known outcomes by score, from `bin` upwards.", *_BIN)
BIN_SCORE = _metric("reliability_mean_score", "Their mean score.", *_BIN)
BIN_RATE = _metric(
    "reliability_positive_rate_ratio",
    "Their positive rate (point), the model's interval (low, high), and the final (estimate).",
    *_BIN,
    "bound",
)
ARRIVED = _metric(
    "labelled_by_age_ratio",
    "The learned delay curve: the share of a class that has its label at an age.",
    *("action", "class", "age_seconds"),
)
VINTAGE = _metric(
    "vintage_bad_rate_ratio",
    "Share of a month's approvals gone bad by an age: observed, or its final count's forecast.",
    *("vintage", "age_days", "bound"),
)
_FEATURE = ("window", "feature")
PSI = _metric("feature_psi", "Population stability index against the reference.", *_FEATURE)
DISTANCE = _metric("feature_jensen_shannon", "Jensen-Shannon distance, from 0 to 1.", *_FEATURE)
MISSING = _metric("feature_missing_ratio", "Share of decisions without the feature.", *_FEATURE)

# Of each open-ended list, so that none can crowd out the segments.
_MOST_LISTED = 20
_MOST_INCIDENTS = 100
_MOST_NOTES = 50
_MOST_FEATURES = 100
_AGES_ON_CURVE = 12
_MOST_VINTAGES = 12
# Enough to tell the outermost score bins apart.
_EDGE_DIGITS = 9


def sample_models(
    figures: Mapping[str, Figures], max_series: int, incidents: Sequence[IncidentEvent] = ()
) -> tuple[Series, ...]:
    """Read the figures, under their lock. `incidents` are any that the runtime itself has open."""
    sample: list[Series] = []
    for done, (name, own) in enumerate(figures.items()):
        room = (max_series - len(sample)) // (len(figures) - done) - 1
        all_open = [*(one for one in incidents if one.model == name), *own.incidents]
        kept, capped = _within(room, _groups(own, all_open))
        sample += kept + CAPPED(capped, name)
    return tuple(sample[:max_series])


def _within(room: int, groups: Iterator[list[Series]]) -> tuple[list[Series], bool]:
    kept: list[Series] = []
    for group in groups:
        if len(kept) + len(group) > room:
            return kept, True
        kept += group
    return kept, False


def _groups(figures: Figures, incidents: list[IncidentEvent]) -> Iterator[list[Series]]:
    """Series that are exported together or not at all, worked out only if there is room."""
    name = figures.classifier.name
    severities = Counter[str](incident.severity for incident in incidents)
    yield OPEN(severities["page"], name, "page") + OPEN(severities["notice"], name, "notice")
    # As times, since a sample is kept for as long as the figures stand.
    silences = figures.commands.silences(datetime.now(UTC))
    for one in sorted(incidents, key=lambda one: one.severity != "page")[:_MOST_INCIDENTS]:
        escalation, mark = str(one.escalations or ""), figures.record.mark_of(one.id)
        verdict = one.kind, one.segment, one.severity, escalation, one.summary, one.advice
        yield INCIDENT(1, name, one.id, *verdict) + ONSET(one.onset.timestamp(), name, one.id)
        yield BORNE_OUT(mark.borne_out if mark else None, name, one.id)
        for silence in silences:
            if silence.start and silence.end and silence.silences(one, silence.start):
                yield SILENCE_START(
                    silence.start.timestamp(), name, one.id, silence.id
                ) + SILENCE_END(silence.end.timestamp(), name, one.id, silence.id)
    yield from _status(figures, name)
    yield _record(figures.record, name)
    for note in figures.commands.notes[-_MOST_NOTES:]:
        yield NOTE((note.start or note.at).timestamp(), name, note.id, note.by, note.note)
    if figures.status.start is None:
        return
    windows = window_groups(figures)
    yield from islice(windows, 1)
    yield from chain(_breakdowns(figures, name), _delay(figures, name), _features(figures, name))
    yield from chain(windows, _vintages(figures, name))


def _status(figures: Figures, name: str) -> Iterator[list[Series]]:
    def seconds(moment: datetime | None) -> float | None:
        return moment.timestamp() if moment else None

    status = figures.status
    totals, judged = dict(status.totals), len(status.judged_segments)
    yield DECISIONS(totals.pop("decisions", 0), name) + LABELS(totals.pop("labels", 0), name)
    yield WAITING(status.waiting_labels, name) + ORPHANS(status.orphan_labels, name)
    yield LATEST(seconds(status.clock), name) + JUDGED(seconds(status.judged_until), name)
    yield REFERENCE(status.reference_progress, name, status.reference)
    if any(status.serving.values()):
        yield SERVING(1, name, *(status.serving.get(kind) or "" for kind in SERVING.labels[1:]))
    yield SEGMENTS(judged, name, "judged")
    yield SEGMENTS(max(status.segments - judged, 0), name, "insufficient_data")
    yield SEGMENTS(len(status.overflow_segments), name, "overflow")
    yield NULL_FEATURES(len(status.always_null_features), name)
    yield CAPACITY(figures.classifier.model.review_capacity, name)
    for one in {trigger.remedy: trigger for trigger in figures.triggers}.values():
        yield TRIGGER(one.at.timestamp(), name, one.remedy, one.segment, one.summary)
    for what, count in Counter(totals).most_common(_MOST_LISTED):
        yield NOTED(count, name, what)


def _record(record: TrackRecord, name: str) -> list[Series]:
    held = record.intervals_held
    series = INTERVALS(held, name, "held") + INTERVALS(len(record.intervals) - held, name, "missed")
    marks = Counter((one.severity, one.outcome) for one in record.incidents)
    for severity, outcome in product(("page", "notice"), OUTCOMES.values()):
        series += CLAIMS(marks[severity, outcome], name, severity, outcome.replace(" ", "_"))
    for severity in ("page", "notice"):
        series += DISMISSED([*record.dismissed.values()].count(severity), name, severity)
    return series


def _breakdowns(figures: Figures, name: str) -> Iterator[list[Series]]:
    for window in figures.spans:
        for row in figures.actions(window).to_dict("records"):
            labels = name, window, row["action"]
            yield ACTION_DECISIONS(row["decisions"], *labels)
            yield ACTION_COST(row["cost_estimate"], *labels)
        reasons = figures.tagged("degraded", window).nlargest(_MOST_LISTED, "decisions")
        for row in reasons.to_dict("records"):
            yield DEGRADED(row["decisions"], name, window, row["value"])
    # Shorter windows hold too few positives for a diagram.
    for window in dict.fromkeys((longest_window(figures), MATURED)):
        diagram = []
        for row in figures.reliability(window).to_dict("records"):
            labels = name, window, np.format_float_positional(row["lower"], _EDGE_DIGITS, trim="-")
            diagram += BIN_COUNT(row["counted"], *labels) + BIN_SCORE(row["mean_score"], *labels)
            diagram += BIN_RATE(row["positive_rate"], *labels, "point")
            diagram += BIN_RATE(row["positive_rate_ci_low"], *labels, "low")
            diagram += BIN_RATE(row["positive_rate_ci_high"], *labels, "high")
            diagram += BIN_RATE(row["positive_rate_estimate"], *labels, "estimate")
        yield diagram


def _delay(figures: Figures, name: str) -> Iterator[list[Series]]:
    curves: dict[tuple[str, str], list[Series]] = {}
    for action, label, hours, share in figures.delay_curve().itertuples(index=False):
        point = ARRIVED(share, name, action, label, str(hours * HOUR // SECOND))
        curves.setdefault((action, label), []).extend(point)
    for curve in islice(curves.values(), _MOST_LISTED):
        yield curve[:: -max(1, len(curve) // _AGES_ON_CURVE)]


def _vintages(figures: Figures, name: str) -> Iterator[list[Series]]:
    table = figures.vintages()
    horizon = -(-figures.classifier.model.labels.horizon // DAY)
    table = table[table["age_days"].isin(np.linspace(0, horizon, _AGES_ON_CURVE + 1).round())]
    bounds = {"observed": "", "point": "_estimate", "low": "_low", "high": "_high"}
    for month, rows in list(table.groupby("vintage"))[: -_MOST_VINTAGES - 1 : -1]:
        yield [
            series
            for row in rows.to_dict("records")
            for bound, end in bounds.items()
            for series in VINTAGE(
                row[f"bad_rate{end}"], name, str(month), str(row["age_days"]), bound
            )
        ]


def _features(figures: Figures, name: str) -> Iterator[list[Series]]:
    for window in figures.spans:
        for row in figures.feature_drift(window)[:_MOST_FEATURES].to_dict("records"):
            labels = name, window, row["feature"]
            yield PSI(row["psi"], *labels) + DISTANCE(row["jensen_shannon"], *labels)
            yield MISSING(row["missing_share"], *labels)
