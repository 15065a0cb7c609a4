"""An incident's signal against its normal band, with its start and its end marked."""

from dataclasses import replace

import numpy as np

from baserate.config.time import DAY, HOUR, to_datetime
from baserate.engine.figures import Figures
from baserate.outputs.report.bands import Banded
from baserate.outputs.report.charts.style import NUMBER, PERCENT, Chart, colour, stroke
from baserate.outputs.report.charts.time_axis import Mark, TimeAxis, date, note_marks
from baserate.outputs.report.incidents import Incident
from baserate.outputs.report.signals import signals_of
from baserate.outputs.report.words import moment, period
from baserate.slices.explanation import Explanation

_STEPS = {HOUR: "hour", 6 * HOUR: "six hours", DAY: "day"}


def signal_charts(
    figures: Figures, incident: Incident, explanation: Explanation | None
) -> list[Chart]:
    signals = signals_of(figures, incident, explanation)
    return [_chart(figures, incident, one, one is signals[0]) for one in signals]


def _chart(figures: Figures, incident: Incident, banded: Banded, is_first: bool) -> Chart:
    tone, grid, segment = incident.verdict.severity, banded.grid, incident.verdict.segment
    signal, limit = banded.signal, banded.limit
    marks = [Mark(incident.first.at, f"opened {moment(incident.first.at)}", tone)]
    marks += [Mark(one.at, f"much worse {moment(one.at)}", tone) for one in incident.escalations]
    axis = TimeAxis(grid, [*marks, *note_marks(figures)])
    axis.shade(incident.onset, incident.end or to_datetime(grid.end), colour(tone, 0.08))
    labels = []
    for text, at, side in (("began", incident.onset, "right"), ("ended", incident.end, "left")):
        if at:
            place = {"x0": date(at), "x1": date(at), "yref": "paper", "y0": 0, "y1": 1}
            axis.shapes.append(place | {"type": "line"} | stroke(tone, 1.5))
            labels.append(
                {"x": date(at), "xanchor": side, "y": 1, "yref": "paper", "yanchor": "top"}
                | {"text": text, "showarrow": False, "font": {"color": colour(tone)}}
            )
    traces = axis.band(np.asarray(banded.low), np.asarray(banded.high), colour("fine", 0.18))
    help = "Too little came before it to draw a normal band."
    if traces:
        help = (
            f"The band holds 95% of periods like those of {period(*banded.normal.index[[0, -1]])}."
        )
    if limit is not None:
        traces.append(axis.level(limit, "page"))
        help += " The dashed line is the limit."
    if signal.awaits_labels and figures.view.mature_before < grid.end:
        axis.shade_awaited(figures)
        help += " In the grey part labels are still awaited, and it leans on the scores."
    if is_first and incident.verdict.features and signal.title == "Mean score":
        help += " The feature's own course is no longer kept, so the scores stand in for it."
    traces.append(axis.line(signal.title, signal.values, "estimate"))
    subtitle = f"by {_STEPS[grid.step]}" + f", in {segment}" * (segment != "all")
    chart = axis.chart(signal.title, subtitle, traces, PERCENT if signal.is_share else NUMBER)
    return replace(chart, layout=chart.layout | {"annotations": labels}, help=help)
