"""What all charts share."""

import html
from dataclasses import dataclass, field
from typing import Any, Literal

from baserate.outputs.report.columns import Data

Tone = Literal["estimate", "model", "grey", "page", "notice", "fine"]

# Each can be read on white and on the dark theme. The page's key takes them from here.
COLOURS: dict[Tone, str] = {
    "estimate": "56,120,220",
    "model": "145,100,215",
    "grey": "125,135,152",
    "page": "220,65,55",
    "notice": "205,130,20",
    "fine": "40,155,90",
}
PERCENT = {"tickformat": ".3~p", "hoverformat": ".3~p"}
NUMBER = {"tickformat": ",.4~r", "hoverformat": ",.4~r"}


def colour(tone: Tone, opacity: float = 1) -> str:
    return f"rgba({COLOURS[tone]},{opacity:.2g})"


_AXIS = {
    "gridcolor": colour("grey", 0.2),
    "zeroline": False,
    "automargin": True,
    "fixedrange": True,
    "ticklabelstandoff": 3,
    "title": {"standoff": 6},
}
TEMPLATE = {
    "layout": {
        "margin": {"t": 8, "r": 14, "b": 24, "l": 46},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": colour("grey")},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hoverlabel": {"bgcolor": "#fff", "font": {"color": "#1b2230"}},
        "showlegend": False,
        "dragmode": False,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "shapedefaults": {"line": {"width": 0}, "layer": "below"},
    },
    "data": {"scatter": [{"mode": "lines", "marker": {"opacity": 1, "line": {"width": 0}}}]},
}


@dataclass(frozen=True)
class Chart:
    """Without `traces`, `help` says why there is nothing to draw."""

    title: str
    subtitle: str = ""
    traces: list[Data] = field(default_factory=list)
    layout: Data = field(default_factory=dict)
    help: str = ""

    @property
    def figure(self) -> Data:
        return {"data": self.traces, "layout": self.layout}


def plain(text: str) -> str:
    """Plotly reads some HTML in its texts."""
    return html.escape(text, quote=False)


def titled(text: str) -> Data:
    return {"title": {"text": text}}


def stroke(tone: Tone, width: float = 2, opacity: float = 1, **more: Any) -> Data:
    return {"line": {"color": colour(tone, opacity), "width": width, **more}}


def guide(x: list[Any], y: list[Any]) -> Data:
    return {"x": x, "y": y, "hoverinfo": "skip"} | stroke("grey", 1, dash="dash")


def band(place: Data, low: list[Any], high: list[Any], fill: str) -> list[Data]:
    edge = place | {"line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
    return [edge | {"y": low}, edge | {"y": high, "fill": "tonexty", "fillcolor": fill}]
