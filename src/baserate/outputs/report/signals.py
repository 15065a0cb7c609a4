"""The figure that an incident is about, at the step that suits it."""

from dataclasses import replace

import pandas as pd

from baserate.config.kinds import Kind
from baserate.config.rules import COUNTED, MATURED, Detector, Rule
from baserate.config.time import DAY, HOUR, WEEK, parse_instant
from baserate.counts.features import Channel
from baserate.engine import trends
from baserate.engine.figures import Figures
from baserate.engine.trends import Grid
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report.bands import Banded, Signal, with_band
from baserate.outputs.report.history import whole_periods
from baserate.outputs.report.incidents import Incident
from baserate.outputs.report.words import spaced
from baserate.shift.rules.conditions import describe
from baserate.slices.explanation import Explanation

_LABELS, _ROC_AUC, _TO_EXPECTED = "labels_received", "expected_roc_auc", "to_expected"
_COVERAGE = "matured_label_coverage"
_OF_POSITIVES = {
    _ROC_AUC: "ROC-AUC, once the labels are in",
    _TO_EXPECTED: "Positives for each that the scores promise",
    "positive_rate_estimate": "Positive rate, once the labels are in",
    "recall_estimate": "Recall, once the labels are in",
    "precision_estimate": "Precision, once the labels are in",
    "approved_bad_rate_estimate": "Bad rate among the approved, once the labels are in",
    "actual_to_expected_estimate": "Actual to expected among the approved",
}
# These stand in where alerts never get an outcome.
_AMONG_APPROVED = {
    "positive_rate_estimate": "approved_bad_rate_estimate",
    _TO_EXPECTED: "actual_to_expected_estimate",
}
# Any other kind is about features, or else about the scores.
_SERIES: dict[str, tuple[str, ...]] = {
    Kind.PRIOR_SHIFT: ("positive_rate_estimate",),
    Kind.CONCEPT_SHIFT: (_TO_EXPECTED, _ROC_AUC),
    Kind.POLICY_NOT_MET: ("recall_estimate", "precision_estimate"),
    Kind.ALERT_RATE_CHANGED: ("alert_rate",),
    Kind.DEGRADED_DECISIONS: ("degraded_share",),
    Kind.REVIEW_CAPACITY_EXCEEDED: ("alerts",),
    **dict.fromkeys((Kind.VOLUME_CHANGED, Kind.DECISIONS_STOPPED, Kind.INPUT_LOST), ("decisions",)),
    Kind.LABEL_FEED_STALLED: (_LABELS,),
    Kind.LABEL_COVERAGE_CHANGED: (_LABELS, _COVERAGE),
    **dict.fromkeys((Kind.ONLY_POSITIVE_LABELS, Kind.TOO_MANY_SEGMENTS, Kind.MONITOR_ERROR), ()),
}
# Of a feature. For any other kind, the aspect that has moved most.
_ASPECTS: dict[str, str] = {Kind.FEATURE_MISSING: "missing"}
_ASPECTS |= dict.fromkeys((Kind.RULE, Kind.DETECTOR), "value")
_OF_SHARES = "category", "missing"
_SHARES = "rate", "share", "recall", "precision", "coverage", "fpr", "specificity"
# A point rests on at least this many decisions, or as many positives or alerts if it is of those.
_LEAST_EVENTS = 20
_MOST_POINTS = 240
# So much is shown before the onset: by day, and at the least by hours.
_LEAD, _LEAST_LEAD = 28 * DAY, 3 * DAY
_MOST_SIGNALS = 2


def signals_of(
    figures: Figures, incident: Incident, explanation: Explanation | None
) -> list[Banded]:
    """The most telling first. None if it is about no figure, or its counts are no longer kept."""
    event, days = incident.verdict, _days(figures, incident)
    names, window = _subject(figures, event)
    grid = shown = _finer(figures, incident, names, window) or days
    if (reference := figures.status.reference_period) and shown is days:
        grid = Grid.over(min(parse_instant(reference[0]), days.start), days.end, DAY)
    limit = event.evidence.get("bound", event.evidence.get("capacity"))
    if limit and window and set(names) & set(COUNTED):
        limit *= shown.step / window

    def banded(signals: list[Signal], over: Grid = shown) -> list[Banded]:
        every = (with_band(figures, incident, one, over) for one in signals)
        return [replace(one, limit=limit) for one in every if one.signal.values.notna().any()]

    aspects = banded(_of_feature(figures, event, grid))
    return [
        *banded(_of_sample(figures, event, explanation, days), days),
        *sorted(aspects, key=lambda one: -one.departure(incident))[:1],
        *banded(_of_figures(figures, event.segment, grid, names)),
    ][:_MOST_SIGNALS]


def _subject(figures: Figures, event: IncidentEvent) -> tuple[tuple[str, ...], int | None]:
    """The series that it is about, and the window that it was held to a limit over, if any."""
    model, said = figures.classifier.model, event.summary
    if event.kind not in (Kind.RULE, Kind.DETECTOR):
        names = _SERIES.get(event.kind, ("mean_score",))
        window = DAY if event.kind == Kind.REVIEW_CAPACITY_EXCEEDED else None
        return names[::-1] if "roc_auc" in event.evidence else names, window
    # An incident keeps only its rule's words.
    watches: list[Rule | Detector] = [one for one in model.rules if f'"{one.when}"' in said]
    watches += [one for one in model.detectors if describe(one, event.segment) in said]
    for one in watches:
        return (one.series,), WEEK if one.window == MATURED else one.window
    return (), None


def _span(figures: Figures, incident: Incident, lead: int) -> tuple[int, int]:
    """After its end, it goes on for about as long as the incident lasted."""
    onset, end = parse_instant(incident.onset), figures.complete_until + 1
    if incident.end:
        ended = parse_instant(incident.end)
        end = min(end, ended + max(min(ended - onset, _LEAD), _LEAST_LEAD))
    return max(figures.view.counts.start or 0, onset - lead), end


def _days(figures: Figures, incident: Incident) -> Grid:
    return Grid.over(*_span(figures, incident, _LEAD), DAY)


def _finer(
    figures: Figures, incident: Incident, names: tuple[str, ...], window: int | None
) -> Grid | None:
    """In the shortest periods under a day that the counts and the traffic allow."""
    start, end = _span(figures, incident, WEEK)
    start = max(start, trends.hourly_from(figures.view))
    steps = [one for one in (HOUR, 6 * HOUR) if end - start <= _MOST_POINTS * one]
    if not steps or start > _span(figures, incident, _LEAST_LEAD)[0]:
        return None
    if window:
        return next((Grid.over(start, end, one) for one in steps if one >= window), None)
    before = Grid.over(start, parse_instant(incident.onset), HOUR)
    rows = figures.course(incident.verdict.segment, before)
    events = rows["alerts" if "alert_rate" in names else "decisions"]
    events = events * figures.view.model.monitored_share
    if _OF_POSITIVES.keys() & names:
        events = events * rows["positive_rate_estimate"]
    # Where a day's decisions come at once, most hours are empty.
    is_steady = rows["decisions"].notna().mean() > 1 / 2
    ample = (one for one in steps if events.fillna(0).mean() * one / HOUR >= _LEAST_EVENTS)
    return next((Grid.over(start, end, one) for one in ample if is_steady), None)


def _of_sample(
    figures: Figures, event: IncidentEvent, explanation: Explanation | None, days: Grid
) -> list[Signal]:
    """A pocket, a broken relation and an embedding show in no count."""
    view, judge = figures.view, figures.state.judge
    if "slice_positives" in event.evidence and explanation and explanation.slices:
        first, title = explanation.slices[0], "Positives for each that was expected"
        values = trends.slice_outcomes(view, judge, first.where, days)
        return [Signal(f"{title}, where {first.text}", pd.Series(values, days.index))]
    shares = trends.unusual_share(view, judge, event.id, days)
    return [Signal("Share of decisions that show the change", pd.Series(shares, days.index), True)]


def _of_figures(figures: Figures, segment: str, grid: Grid, names: tuple[str, ...]) -> list[Signal]:
    """Of a part of a period, rates are drawn: they may be all that a new incident has."""
    rows, view, whole = figures.course(segment, grid), figures.view, whole_periods(figures, grid)
    if (rows["estimate_basis"].dropna() == "unidentified").mean() > 1 / 2:
        names = tuple(_AMONG_APPROVED.get(name, name) for name in names)
    columns = {name: rows[name].fillna(0).where(whole) for name in COUNTED if name in rows}
    columns[_TO_EXPECTED] = rows["positive_rate_estimate"] / rows["mean_score"]
    columns[_COVERAGE] = rows["label_coverage"].where(grid.starts + grid.step <= view.mature_before)
    if _LABELS in names:
        received = trends.labels_received(view, segment, grid)
        columns[_LABELS] = pd.Series(received, grid.index).where(whole)
    if _ROC_AUC in names:
        areas = pd.Series(trends.expected_roc_auc(view, figures.nowcast, segment, grid), grid.index)
        columns[_ROC_AUC] = areas.fillna(rows["roc_auc"])  # An archived day has only that.
    rows = rows.assign(**columns)
    return [
        Signal(
            _OF_POSITIVES.get(name, spaced(name).capitalize()),
            rows[name],
            any(part in name for part in _SHARES) and "_vs_" not in name,
            WEEK if name in (*COUNTED, _LABELS) else DAY,
            name in _OF_POSITIVES,
        )
        for name in names
        if name in rows
    ]


def _of_feature(figures: Figures, event: IncidentEvent, grid: Grid) -> list[Signal]:
    # Concept shift names the features whose meaning changed, which need not have moved.
    if not event.features or event.kind == Kind.CONCEPT_SHIFT:
        return []
    channels = trends.feature_course(figures.view, event.features[0], event.segment, grid)
    named = [one for one in channels if f"{one.feature} is {one.category} " in event.summary]
    return [
        Signal(_title(one), pd.Series(channels[one], grid.index), one.aspect in _OF_SHARES)
        for one in named or channels
        if one.aspect == _ASPECTS.get(event.kind, one.aspect)
    ]


def _title(channel: Channel) -> str:
    category = "a rarer or new value" if channel.category is None else channel.category
    return {
        "value": f"The typical {channel.feature}",
        "square": f"The spread of {channel.feature}",
        "missing": f"Share without {channel.feature}",
    }.get(channel.aspect, f"Share whose {channel.feature} is {category}")
