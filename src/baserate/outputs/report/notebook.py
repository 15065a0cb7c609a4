"""The report and its charts, for a notebook's cells."""

import html
from dataclasses import dataclass

import msgspec

from baserate.engine.explanations import Explainer
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.outputs.report.address import Address
from baserate.outputs.report.charts.style import TEMPLATE, Chart, plain
from baserate.outputs.report.columns import Data
from baserate.outputs.report.page import plotly_source
from baserate.outputs.report.summary import Summary

REPORT_HEIGHT, _CHART_HEIGHT = 800, 340


@dataclass(frozen=True, repr=False)
class Plot:
    """A chart that shows itself in a cell. `plotly.graph_objects.Figure` takes its `figure`."""

    title: str
    figure: Data

    def __repr__(self) -> str:
        return f"<Plot: {self.title}>"

    def _repr_html_(self) -> str:
        figure = msgspec.json.encode(self.figure).decode().replace("<", "\\u003c")
        scripts = plotly_source(), f"Plotly.newPlot(document.body, {figure})"
        body = "".join(f"<script>{one}</script>" for one in scripts)
        return framed(f'<!doctype html><body style="margin: 0">{body}', _CHART_HEIGHT)


def framed(page: str, height: int) -> str:
    """In a frame, its styles and scripts leave the notebook alone."""
    style = f"width: 100%; height: {height}px; border: 0"
    return f'<iframe srcdoc="{html.escape(page)}" style="{style}"></iframe>'


def plots(figures: Figures, segment: str, period: str | None) -> dict[str, Plot]:
    """By title. Those of features and incidents are `feature NAME` and `incident ID`."""
    model = Summary(figures, address=Address(segment=segment, period=period or ""))
    if not figures.status.start:
        return {}
    if period not in (None, *model.periods):
        raise BaserateError(f"`period` must be one of {', '.join(model.periods)}")
    if not (history := model.history()):
        raise BaserateError(f"{model.name} has no segment {segment!r}")
    [over_time], [(reliability, thresholds)] = history[segment].values(), model.curves().values()
    charts = [*over_time, reliability, *(thresholds.charts if thresholds else ()), model.delay()]
    charts += [model.vintages()] if model.shows_approvals else []
    named = {one.title: one for one in charts}
    named |= {f"feature {one.title}": one for one in model.features()}
    explained = {one.incident: one for one in Explainer(figures).shifts()}
    for one in model.incidents:
        named |= {
            f"incident {one.id}": own for own in model.signals(one, explained.get(one.id))[:1]
        }
    return {name: _plot(chart) for name, chart in named.items() if chart.traces}


def _plot(chart: Chart) -> Plot:
    title = {"text": plain(chart.title), "subtitle": {"text": plain(chart.subtitle)}}
    alone = {"template": TEMPLATE, "title": title, "margin": {"t": 70}, "height": _CHART_HEIGHT}
    return Plot(chart.title, {"data": chart.traces, "layout": chart.layout | alone})
