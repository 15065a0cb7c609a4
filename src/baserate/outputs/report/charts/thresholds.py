"""What each threshold would give in one window: a table to choose from, and two charts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from baserate.engine.figures import Figures
from baserate.outputs.report.charts.style import (
    NUMBER,
    Chart,
    Tone,
    colour,
    guide,
    stroke,
    titled,
)
from baserate.outputs.report.columns import Data, rounded
from baserate.remedy.curve import threshold_curve
from baserate.remedy.thresholds import current_figures

_FIGURES = "recall", "precision", "alerts_per_day", "cost_per_day"
# The slider has about this many stops, spread evenly over recall and the logarithm of alerts.
_STOPS = 120
_RECALLS = 0.5, 0.8, 0.95
_THRESHOLD_DIGITS = 6


@dataclass(frozen=True)
class Thresholds:
    stops: pd.DataFrame  # By rising threshold.
    current: dict[str, float | None]

    @classmethod
    def of(cls, figures: Figures, window: str) -> Self | None:
        model, outcomes = figures.classifier.model, figures.outcomes(window)
        if outcomes.positives.sum() < 1 or outcomes.negatives.sum() < 1:
            return None
        curve = threshold_curve(outcomes, model)
        # The last way alerts on nothing, and has no threshold.
        ways = pd.DataFrame({name: curve.figure(name)[:-1] for name in _FIGURES})
        ways["threshold"] = model.score.from_unit(outcomes.lower)
        volume = np.log1p(ways["alerts_per_day"].clip(lower=0) * curve.days)
        stop = ((ways["recall"] + volume / volume.max()) * _STOPS / 2).round()
        kept = ~stop.duplicated() | (ways.index == ways["cost_per_day"].idxmin())
        return cls(ways[kept].reset_index(drop=True), current_figures(outcomes, model))

    @property
    def best(self) -> int:
        return int(self.stops["cost_per_day"].argmin())

    @property
    def table(self) -> Data:
        """For the browser."""
        reaching = {
            f"Recall of {recall:.0%}": max(int((self.stops["recall"] >= recall).sum()) - 1, 0)
            for recall in _RECALLS
        }
        return {name: rounded(self.stops[name]) for name in _FIGURES} | {
            "threshold": rounded(self.stops["threshold"], _THRESHOLD_DIGITS),
            "current": self.current,
            "named": [*({"Least cost": self.best} | reaching).items()],
        }

    @property
    def charts(self) -> list[Chart]:
        """The browser moves each chart's last trace, whose `meta` names its axes' figures."""
        stops, current, table = self.stops, self.current, self.table
        costs, now = stops["cost_per_day"], current["cost_per_day"] or 0
        ceiling = 1.15 * max(costs.iloc[-1], now, 1.5 * costs.min())
        ends = stops["threshold"][costs <= ceiling].iloc[[0, -1]].tolist()
        margin = (ends[1] - ends[0]) / 50
        unit, chance = {"range": [0, 1.03], "tickformat": ".0%"}, table["precision"][0]

        def curve(across: str, up: str, side: str) -> list[Data]:
            line = {"x": table[across], "y": table[up], "hoverinfo": "x+y"} | stroke("estimate")
            chosen = _point(table[across][self.best], table[up][self.best], "chosen", "fine")
            return [line, chosen | {"meta": [across, up], "textposition": f"bottom {side}"}]

        decided = _point(current["recall"], current["precision"], "as decided", "grey")
        return [
            Chart(
                "Precision against recall",
                "",
                [guide([0, 1], [chance] * 2), decided, *curve("recall", "precision", "left")],
                {"xaxis": unit | titled("recall"), "yaxis": unit | titled("precision")},
                "The dashed line is chance. Labels to come are allowed for.",
            ),
            Chart(
                "Cost by threshold",
                "",
                [guide(ends, [now] * 2), *curve("threshold", "cost_per_day", "right")],
                {
                    "xaxis": {"range": [ends[0] - margin, ends[1] + margin]} | titled("threshold"),
                    "yaxis": NUMBER | {"range": [0, float(ceiling)]} | titled("cost a day"),
                },
                "The dashed line is the cost as decided.",
            ),
        ]


def _point(x: float | None, y: float | None, text: str, tone: Tone) -> Data:
    return {
        "x": [x],
        "y": [y],
        "text": [text],
        "mode": "markers+text",
        "textposition": "top right",
        "cliponaxis": False,
        "marker": {"size": 9, "color": colour(tone)},
        "textfont": {"color": colour(tone)},
        "hoverinfo": "skip",
    }
