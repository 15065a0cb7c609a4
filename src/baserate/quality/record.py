"""Each week's estimates, marked by the final labels, and the corrections that the marks call for.

Intervals widen to a conformal quantile of past errors. Estimates lean on the matured rates as far
as that would credibly have helped, as in Bates and Granger's combination of forecasts.
"""

from dataclasses import dataclass, field, replace
from math import ceil, isfinite

import numpy as np

from baserate.arrays import Floats, ratio
from baserate.config.time import WEEK
from baserate.counts.views import Tally, View
from baserate.quality.estimates import RATES, Estimates
from baserate.quality.nowcast import Nowcast, unfitted_nowcast
from baserate.quality.rates import CONFIDENCE_SIGMAS
from baserate.quality.sheet import Sheet

# Half a year of weeks is enough for a 95% quantile, and lets an old upheaval go.
_WEEKS = 26
_COVERAGE = 0.95


@dataclass
class Stated:
    """One figure of one week, as estimated at the week's end and as it turned out."""

    figure: str
    estimate: float
    low: float
    high: float
    final: float | None = None

    @property
    def held(self) -> bool:
        return self.final is not None and self.low - 1e-9 <= self.final <= self.high + 1e-9


@dataclass
class Forecast:
    """The arrays are by side, and from the nowcast before any correction."""

    end: int
    stated: list[Stated]
    positives: Floats
    variance: Floats
    sensitivity: Floats
    to_matured: Floats
    final_positives: Floats | None = None


@dataclass
class EstimateRecord:
    pending: list[Forecast] = field(default_factory=list)
    marked: list[Forecast] = field(default_factory=list)

    def note(self, view: View, nowcast: Nowcast) -> None:
        """Keep what is said of the week that ends now."""
        end = view.clock + 1
        cells = view.cells(end - WEEK, end, 0)
        plain, said = (_estimates(view, one, cells) for one in (nowcast, self.correct(nowcast)))
        if said.basis()[0] != "delay_corrected":
            return
        columns, sheet = said.columns(), plain.sheet
        stated = [
            Stated(
                name, *(float(columns[f"{name}_{end}"][0]) for end in ("estimate", "low", "high"))
            )
            for name in RATES
        ]
        noise = sheet.coming_positive * (1 - sheet.chance_positive)
        gap = sheet.by_side(noise * nowcast.by_side(nowcast.to_matured, view, cells))
        by_side = (
            plain.positives,
            plain.variance,
            plain.sensitivity,
            ratio(gap, plain.sensitivity, 0),
        )
        stated = [one for one in stated if isfinite(one.estimate)]
        self.pending.append(Forecast(end, stated, *(one[:, 0] for one in by_side)))

    def mark(self, view: View) -> None:
        """Set the weeks that have matured against their labels."""
        while self.pending and self.pending[0].end <= view.mature_before:
            week = self.pending.pop(0)
            final = _estimates(view, unfitted_nowcast(), view.cells(week.end - WEEK, week.end, 0))
            for one in week.stated:
                one.final = float(RATES[one.figure](final.positives, final.counted)[0])
            week.stated = [one for one in week.stated if isfinite(one.final or 0)]
            week.final_positives = final.positives[:, 0]
            self.marked = [*self.marked[1 - _WEEKS :], week] if week.stated else self.marked

    def correct(self, nowcast: Nowcast) -> Nowcast:
        if not self.marked:
            return nowcast
        final, expected, variance, sensitivity, gaps = (
            np.array([getattr(week, name) for week in self.marked])
            for name in ("final_positives", "positives", "variance", "sensitivity", "to_matured")
        )
        # In log odds; the 1 keeps a week with nothing pending from an infinite error.
        errors, variance = (final - expected) / (sensitivity + 1), variance / (sensitivity + 1) ** 2
        lean = leaning(errors, gaps)
        # The record says nothing of gaps wider than it has seen, which a real shift opens.
        reach = np.abs(gaps).max(axis=0)
        return replace(
            nowcast,
            correction=lean * nowcast.to_matured.clip(-reach, reach),
            widening=conformal_widening(errors - lean * gaps, variance),
        )


def leaning(errors: Floats, gaps: Floats) -> Floats:
    """The share of the gap to another forecast that would have mended the errors, less its own
    standard error. Rows are weeks.

    >>> gaps = np.array([[1.0], [-1], [2]])
    >>> leaning(gaps / 2, gaps), leaning(-gaps, gaps)
    (array([0.5]), array([0.]))
    """
    squares = (gaps**2).sum(axis=0)
    slope = ratio((errors * gaps).sum(axis=0), squares, 0)
    noise = ratio(((errors - slope * gaps) ** 2).sum(axis=0), len(errors) - 1, np.inf)
    return np.asarray((slope - np.sqrt(ratio(noise, squares, 0))).clip(0, 1))


def conformal_widening(errors: Floats, variance: Floats) -> Floats:
    """The standard deviation to add, so that intervals would have held 95% of these errors.

    The worst is always let go: one shift that nobody could foresee is no reason to doubt the rest.

    >>> errors, variance = np.array([[0.0], [9.8], [50]]), np.array([[1.0], [9], [1]])
    >>> conformal_widening(errors, variance).round(2)
    array([4.])
    """
    lacking = np.sqrt(np.maximum((errors / CONFIDENCE_SIGMAS) ** 2 - variance, 0))
    rank = min(ceil(_COVERAGE * (len(errors) + 1)), len(errors) - 1)
    return np.asarray(np.sort(lacking, axis=0)[rank - 1] * (rank > 0))


def _estimates(view: View, nowcast: Nowcast, cells: Tally) -> Estimates:
    return Estimates(Sheet(view, nowcast, cells, np.zeros_like(cells.time), 1))
