"""A segment's headline figures and traffic over time."""

import numpy as np
import pandas as pd
from scipy.ndimage import binary_dilation

from baserate.engine.figures import Figures
from baserate.outputs.intervals import BOUNDS, MODEL
from baserate.outputs.report.charts.style import NUMBER, PERCENT, Chart, Tone, colour
from baserate.outputs.report.charts.time_axis import Mark, TimeAxis, note_marks
from baserate.outputs.report.columns import Data, rounded
from baserate.outputs.report.history import History
from baserate.outputs.report.incidents import Incident
from baserate.outputs.report.words import spaced

_ESTIMATED = {
    "recall": ("Recall", PERCENT),
    "precision": ("Precision", PERCENT),
    "positive_rate": ("Positive rate", PERCENT),
    "cost_per_1000": ("Cost per 1,000 decisions", NUMBER),
}
_BANDS: tuple[Tone, Tone] = "model", "estimate"
# A wide interval may leave the chart at this many times the highest estimate.
_HEADROOM = 1.5


def history_charts(
    figures: Figures, incidents: list[Incident], segment: str, periods: list[str]
) -> dict[str, list[Chart]]:
    """By period."""
    marks = [*_incident_marks(incidents, segment), *note_marks(figures)]
    history, usual, charts = History(figures, segment), figures.usual(segment), {}
    for period in periods:
        grid, rows = history.by(period)
        axis, by = TimeAxis(grid, marks), f"by {period}"
        axis.shade_awaited(figures)
        if reference := figures.status.reference_period:
            axis.shade(*reference, colour("fine", 0.08))
        volume = "Decisions" if period == "hour" else "Decisions a day"
        charts[period] = [
            *(_estimated(axis, rows, name, by, usual.get(name, np.nan)) for name in _ESTIMATED),
            _counted(axis, rows["alert_rate"], "Alert rate", by, PERCENT),
            _counted(axis, rows["decisions"], volume, by, NUMBER),
        ]
    return charts


def _incident_marks(incidents: list[Incident], segment: str) -> list[Mark]:
    return [
        Mark(
            line.at,
            f"{spaced(one.verdict.kind)}{', much worse,' * (line is not one.first)} in {where}",
            one.verdict.severity,
        )
        for one in incidents
        if "all" in (segment, where := one.verdict.segment) or segment == where
        for line in (one.first, *one.escalations)
    ]


def _estimated(axis: TimeAxis, rows: pd.DataFrame, name: str, by: str, usual: float) -> Chart:
    title, format = _ESTIMATED[name]
    estimate, low, high = (
        rows[f"{name}_{part}"].to_numpy(float) for part in ("estimate", "shown_low", "shown_high")
    )
    about, traces = rows[f"{name}_about"].to_numpy(), []
    for own, tone in zip((about == MODEL, about != MODEL), _BANDS, strict=True):
        # Beside its own periods a band closes on the line, where the other one opens.
        beside = np.where(binary_dilation(own), estimate, np.nan)
        lower, upper = (np.where(own, edge, beside) for edge in (low, high))
        traces += [] if np.isnan(low[own]).all() else axis.band(lower, upper, colour(tone, 0.2))
    hover: Data = {}
    if not np.isnan(high).all():
        ends = [f"%{{customdata[{end}]:{format['hoverformat']}}}" for end in (0, 1)]
        hover["customdata"] = rounded(np.column_stack([low, high]), 3)
        hover["hovertemplate"] = f"%{{y}} ({' to '.join(ends)})"
    elif np.isnan(estimate).all():
        estimate, by = rows[name].to_numpy(float), f"{by}, on labels so far"
    traces.append(axis.line(title, estimate, "estimate") | hover)
    if np.isfinite(usual) and not (about[~np.isnan(high)] == BOUNDS).any():
        traces.append(axis.level(usual, "fine"))
    most = np.fmin(np.fmax.reduce(high), _HEADROOM * np.fmax.reduce(estimate) or np.nan)
    return axis.chart(title, by, traces, format | _up_to(1 if name == "recall" else most))


def _counted(
    axis: TimeAxis, values: "pd.Series[float]", title: str, by: str, format: Data
) -> Chart:
    return axis.chart(title, by, [axis.line(title, values, "grey")], format | _up_to(values.max()))


def _up_to(most: float) -> Data:
    return {"range": [0, rounded([1.08 * most])[0] or 1]}
