"""The figure that an incident is about, over time, and the band in which it normally lies."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from baserate.config.kinds import Kind
from baserate.config.rules import COUNTED, FEATURE_SERIES
from baserate.config.time import DAY, HOUR, WEEK, parse_instant
from baserate.counts.features import Channel
from baserate.engine import trends
from baserate.engine.figures import Figures
from baserate.engine.trends import Grid
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report.history import course
from baserate.outputs.report.incidents import Incident
from baserate.outputs.report.words import spaced

Values: TypeAlias = "pd.Series[float]"

_LABELS, _ROC_AUC, _TO_EXPECTED = "labels_received", "expected_roc_auc", "to_expected"
_OF_POSITIVES = {
    _ROC_AUC: "ROC-AUC, once the labels are in",
    _TO_EXPECTED: "Positives for each that the scores promise",
    "positive_rate_estimate": "Positive rate, once the labels are in",
    "recall_estimate": "Recall, once the labels are in",
    "precision_estimate": "Precision, once the labels are in",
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
    **dict.fromkeys((Kind.LABEL_FEED_STALLED, Kind.LABEL_COVERAGE_CHANGED), (_LABELS,)),
    **dict.fromkeys((Kind.ONLY_POSITIVE_LABELS, Kind.TOO_MANY_SEGMENTS, Kind.MONITOR_ERROR), ()),
}
# Of a feature. For any other kind, the aspect that has moved most.
_ASPECTS: dict[str, str] = {Kind.FEATURE_MISSING: "missing"}
_ASPECTS |= dict.fromkeys((Kind.RULE, Kind.DETECTOR), "value")
_SHARES = "rate", "share", "recall", "precision", "coverage", "fpr", "specificity"
# A point rests on at least this many decisions, or as many positives or alerts if it is of those.
_LEAST_EVENTS = 30
_MOST_POINTS = 240
# So much is shown before the onset: by day, and at the least by hours.
_LEAD, _LEAST_LEAD = 28 * DAY, 3 * DAY
# Fewer normal periods than this, beyond one for each phase of the cycle, give no band.
_LEAST_NORMAL = 4


@dataclass(frozen=True)
class Signal:
    title: str
    values: Values
    is_share: bool = False
    cycle: int = DAY  # Counts follow the week too.


@dataclass(frozen=True)
class Banded:
    signal: Signal
    grid: Grid
    low: Values
    high: Values
    normal: Values  # What the band is drawn from.

    def departure(self, incident: Incident) -> float:
        """How far it lay from the band's middle while the incident lasted, in widths of that."""
        onset = incident.onset - timedelta(microseconds=self.grid.step // 2)
        gap = (self.signal.values - (self.low + self.high) / 2).abs()
        during = gap.truncate(onset, incident.end and max(onset, incident.end))
        return float(np.nan_to_num(during.mean() / max((self.high - self.low).mean(), 1e-9)))


def signals_of(figures: Figures, incident: Incident) -> list[Banded]:
    """The most telling first. None if it is about no figure, or its counts are no longer kept."""
    event = incident.verdict
    names = _names(figures, event)
    shown = _grid(figures, incident, names)
    grid, reference = shown, figures.status.reference_period
    if reference and shown.step == DAY:
        grid = Grid.over(min(parse_instant(reference[0]), shown.start), shown.end, DAY)

    def banded(signals: list[Signal]) -> list[Banded]:
        every = (_banded(figures, incident, one, grid, shown) for one in signals)
        return [one for one in every if one.signal.values.notna().any()]

    aspects = banded(_of_feature(figures, event, grid))
    clearest = [max(aspects, key=lambda one: one.departure(incident))] if aspects else []
    return clearest + banded(_of_figures(figures, event.segment, grid, names))


def _names(figures: Figures, event: IncidentEvent) -> tuple[str, ...]:
    model, said = figures.classifier.model, event.summary
    if event.kind not in (Kind.RULE, Kind.DETECTOR):
        names = _SERIES.get(event.kind, ("mean_score",))
        return names[::-1] if "roc_auc" in event.evidence else names
    # An incident keeps only its rule's words.
    watched = [one.series for one in model.rules if f'"{one.when}"' in said]
    watched += [one.series for one in model.detectors if f" {one.series} " in said]
    return tuple(one for one in watched[:1] if not one.startswith(FEATURE_SERIES))


def _grid(figures: Figures, incident: Incident, names: tuple[str, ...]) -> Grid:
    """In the shortest periods that the counts and the traffic allow."""
    view, onset, segment = figures.view, parse_instant(incident.onset), incident.verdict.segment
    first, end = view.counts.start or 0, figures.complete_until + 1
    if incident.end:
        ended = parse_instant(incident.end)
        end = min(end, ended + max(min(ended - onset, _LEAD), _LEAST_LEAD))
    days = Grid.over(max(first, onset - _LEAD), end, DAY)
    start = max(first, onset - WEEK, trends.hourly_from(view))
    steps = [one for one in (HOUR, 6 * HOUR) if end - start <= _MOST_POINTS * one]
    # A limit on a count is for a whole window, and would not fit a part of one.
    has_limit = limit_of(incident.verdict) is not None and set(names) & set(COUNTED)
    if not steps or has_limit or start > max(first, onset - _LEAST_LEAD):
        return days
    rows = figures.course(segment, Grid.over(start, onset, HOUR))
    events = rows["alerts" if "alert_rate" in names else "decisions"]
    if _OF_POSITIVES.keys() & names:
        events = events * rows["positive_rate_estimate"]
    # Where a day's decisions come at once, most hours are empty.
    is_steady = rows["decisions"].notna().mean() > 1 / 2
    ample = (one for one in steps if events.fillna(0).mean() * one / HOUR >= _LEAST_EVENTS)
    return next((Grid.over(start, end, one) for one in ample if is_steady), days)


def limit_of(event: IncidentEvent) -> float | None:
    return event.evidence.get("bound", event.evidence.get("capacity"))


def _of_figures(figures: Figures, segment: str, grid: Grid, names: tuple[str, ...]) -> list[Signal]:
    rows, view = course(figures, segment, grid), figures.view
    columns = {_TO_EXPECTED: rows["positive_rate_estimate"] / rows["mean_score"]}
    if _LABELS in names:
        received = pd.Series(trends.labels_received(view, grid), grid.index)
        columns[_LABELS] = received.where(rows["decisions"].notna())
    if _ROC_AUC in names:
        areas = pd.Series(trends.expected_roc_auc(view, figures.nowcast, segment, grid), grid.index)
        # An archived day has only its final figure.
        columns[_ROC_AUC] = areas.fillna(rows["roc_auc"]).where(rows["alert_rate"].notna())
    rows = rows.assign(**columns)
    return [
        Signal(
            _OF_POSITIVES.get(name, spaced(name).capitalize()),
            rows[name],
            any(part in name for part in _SHARES) and "_vs_" not in name,
            WEEK if name in (*COUNTED, _LABELS) else DAY,
        )
        for name in names
        if name in rows
    ]


def _of_feature(figures: Figures, event: IncidentEvent, grid: Grid) -> list[Signal]:
    # Concept shift names the features whose meaning changed, which need not have moved.
    if not event.features or event.kind == Kind.CONCEPT_SHIFT:
        return []
    channels = trends.feature_course(figures.view, event.features[0], event.segment, grid)
    return [
        Signal(_title(one), pd.Series(values, grid.index), one.aspect not in ("value", "square"))
        for one, values in channels.items()
        if one.aspect == _ASPECTS.get(event.kind, one.aspect)
    ]


def _title(channel: Channel) -> str:
    category = "a rarer or new value" if channel.category is None else channel.category
    return {
        "value": f"The typical {channel.feature}",
        "square": f"The spread of {channel.feature}",
        "missing": f"Share without {channel.feature}",
    }.get(channel.aspect, f"Share whose {channel.feature} is {category}")


def _banded(
    figures: Figures, incident: Incident, signal: Signal, grid: Grid, shown: Grid
) -> Banded:
    """Normal is the reference where enough of it is kept, or else what came before the onset."""
    values, step = signal.values.reindex(shown.index), timedelta(microseconds=grid.step)
    normal = values.truncate(after=incident.onset - step).dropna()
    if reference := figures.status.reference_period:
        within = signal.values.truncate(reference[0]).dropna()
        within = within.truncate(after=min(reference[1], incident.onset) - step)
        normal = within if 2 * len(within) >= len(normal) else normal
    low, high = normal_band(normal, shown, signal.cycle)
    low = low.clip(lower=0) if values.min() >= 0 else low
    high = high.clip(upper=1) if signal.is_share else high
    return Banded(replace(signal, values=values), shown, low, high, normal)


def normal_band(normal: Values, grid: Grid, cycle: int) -> tuple[Values, Values]:
    """Where 95% of further periods would lie, each against those at the same point of the cycle.

    It is a prediction interval about each phase's mean, with a pooled variance. A cycle that has
    not come round twice gives way to the day, and then to none.
    """
    starts = pd.DatetimeIndex(normal.index).as_unit("us").astype("int64").to_numpy()
    for length in (cycle, DAY, grid.step):
        groups, phase = normal.groupby(starts % length), pd.Series(grid.starts % length, grid.index)
        if (freedom := len(normal) - groups.ngroups) >= max(groups.ngroups, _LEAST_NORMAL):
            variance = ((normal - groups.transform("mean")) ** 2).sum() / freedom
            reach = stdtrit(freedom, 0.975) * np.sqrt(variance * (1 + 1 / phase.map(groups.size())))
            return phase.map(groups.mean()) - reach, phase.map(groups.mean()) + reach
    undefined = pd.Series(np.nan, grid.index)
    return undefined, undefined
