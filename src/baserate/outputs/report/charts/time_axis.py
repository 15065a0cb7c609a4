"""What the charts over time share."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from baserate.arrays import Floats
from baserate.config.time import DAY, to_datetime
from baserate.engine.figures import Figures
from baserate.engine.trends import Grid
from baserate.outputs.report.charts.style import Chart, Tone, band, colour, plain, stroke
from baserate.outputs.report.columns import Data, rounded

# With more points than this, a line is drawn thinner.
_DENSE = 250


@dataclass(frozen=True)
class Mark:
    at: datetime
    text: str
    tone: Tone
    symbol: str = "triangle-down"


def note_marks(figures: Figures) -> list[Mark]:
    return [
        Mark(one.start or one.at, f"{one.note} ({one.by})", "estimate", "diamond")
        for one in figures.commands.notes
    ]


@dataclass
class TimeAxis:
    grid: Grid
    marks: list[Mark] = field(default_factory=list)
    shapes: list[Data] = field(default_factory=list)

    def shade(self, start: datetime, end: datetime, fill: str) -> None:
        place = {"x0": date(start), "x1": date(end), "yref": "paper", "y0": 0, "y1": 1}
        self.shapes.append(place | {"fillcolor": fill})

    def shade_awaited(self, figures: Figures) -> None:
        start = min(max(figures.view.mature_before, self.grid.start), self.grid.end)
        self.shade(to_datetime(start), to_datetime(self.grid.end), colour("grey", 0.13))

    def line(
        self,
        name: str,
        values: ArrayLike,
        tone: Tone,
    ) -> Data:
        drawn = np.isfinite(np.pad(np.asarray(values, float), 1, constant_values=np.nan))
        trace = self._place | {"name": plain(name), "y": rounded(values)}
        # A point between two gaps has no line to show it.
        if (alone := drawn[1:-1] & ~drawn[:-2] & ~drawn[2:]).any():
            marker = {"size": (5 * alone).tolist(), "color": colour(tone)}
            trace |= {"mode": "lines+markers", "marker": marker}
        return trace | stroke(tone, 1 if self.grid.count > _DENSE else 1.8)

    def band(self, low: Floats, high: Floats, fill: str) -> list[Data]:
        """Plotly fills across a gap, so there the band narrows to nothing."""
        middle = (low + high) / 2
        if not len(known := np.flatnonzero(~np.isnan(middle))):
            return []
        across = np.interp(np.arange(len(middle)), known, middle[known], np.nan, np.nan)
        edges = (rounded(np.where(np.isnan(middle), across, edge)) for edge in (low, high))
        return band(self._place, next(edges), next(edges), fill)

    def level(self, value: float, tone: Tone) -> Data:
        ends = [date(to_datetime(time)) for time in (self.grid.start, self.grid.end)]
        return {"x": ends, "y": rounded([value] * 2), "hoverinfo": "skip"} | stroke(
            tone, 1, dash="dash"
        )

    def chart(self, title: str, subtitle: str, traces: list[Data], y: Data) -> Chart:
        start, end = to_datetime(self.grid.start), to_datetime(self.grid.end)
        marks = [one for one in self.marks if start <= one.at <= end]
        row = {
            "x": [date(one.at) for one in marks],
            "y": [0.5] * len(marks),
            "yaxis": "y2",
            "mode": "markers",
            "marker": {
                "symbol": [one.symbol for one in marks],
                "color": [colour(one.tone) for one in marks],
                "size": 9,
            },
            "text": [plain(one.text) for one in marks],
            "hovertemplate": "%{text}<extra></extra>",
        }
        layout = {
            "xaxis": {
                "type": "date",
                "range": [date(start), date(end)],
                "fixedrange": False,
                "showgrid": False,
                "tickangle": 0,
                "hoverformat": "%-d %b %Y" + ", %H:%M" * (self.grid.step < DAY),
            },
            "yaxis": y | {"domain": [0, 0.92], "nticks": 6},
            "yaxis2": {"visible": False, "domain": [0.92, 1], "range": [0, 1], "anchor": "x"},
            "shapes": self.shapes,
            "hovermode": "x unified",
        }
        return Chart(title, subtitle, [*traces, *[row] * bool(marks)], layout)

    @property
    def _place(self) -> Data:
        """A point stands in the middle of its period."""
        first, step = date(to_datetime(self.grid.start)), self.grid.step // 1000
        return {"x0": first, "dx": step, "xperiod0": first, "xperiod": step}


def date(time: datetime) -> str:
    """Without a zone, so that Plotly shows UTC wherever it is read."""
    return f"{time:%Y-%m-%d %H:%M}"
