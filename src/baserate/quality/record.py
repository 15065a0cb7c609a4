"""Each week's estimates, marked by the final labels, and the corrections that the marks call for.

Intervals widen to a conformal quantile of past errors. Estimates lean on two simpler forecasts, the
reference's calibration and the matured rates, as far as that would credibly have helped, as in
Bates and Granger's combination of forecasts.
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
    to_rivals: Floats
    final_positives: Floats | None = None


@dataclass
class EstimateRecord:
    pending: list[Forecast] = field(default_factory=list)
    marked: list[Forecast] = field(default_factory=list)

    def note(self, view: View, nowcast: Nowcast, volatility: float) -> None:
        """Keep what is said of the week that ends now."""
        end = view.clock + 1
        cells = view.cells(end - WEEK, end, 0)
        plain, said = (
            _estimates(view, one, cells) for one in (nowcast, self.correct(nowcast, volatility))
        )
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
        gaps = [
            sheet.by_side(noise * nowcast.by_side(one, view, cells)) for one in nowcast.to_rivals
        ]
        by_side = (
            plain.positives,
            plain.variance,
            plain.sensitivity,
            ratio(gaps, plain.sensitivity, 0),
        )
        stated = [one for one in stated if isfinite(one.estimate)]
        self.pending.append(Forecast(end, stated, *(one[..., 0] for one in by_side)))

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

    def correct(self, nowcast: Nowcast, volatility: float) -> Nowcast:
        """In volatile traffic a change is likelier a storm than a shift, so until the record says
        otherwise, what has no labels yet is expected to be back at the reference's calibration."""
        to_reference, to_matured = nowcast.to_rivals
        if not self.marked:
            return replace(nowcast, correction=volatility * to_reference)
        final, expected, variance, sensitivity, gaps = (
            np.array([getattr(week, name) for week in self.marked])
            for name in ("final_positives", "positives", "variance", "sensitivity", "to_rivals")
        )
        # In log odds; the 1 keeps a week with nothing pending from an infinite error.
        errors, variance = (final - expected) / (sensitivity + 1), variance / (sensitivity + 1) ** 2
        past, correction = volatility * gaps[:, 0], volatility * to_reference
        for gap, past_gap in ((to_reference, gaps[:, 0]), (to_matured, gaps[:, 1])):
            lean = leaning(errors - past, past_gap - past)
            # The record says nothing of gaps wider than it has seen, which a real shift opens.
            reach = np.abs(past_gap - past).max(axis=0)
            correction = correction + lean * (gap - correction).clip(-reach, reach)
            past = past + lean * (past_gap - past)
        if volatility:  # The record may also show that changes here do last.
            kept = 1 - leaning(errors - past, -past)
            correction, past = kept * correction, kept * past
        widening = conformal_widening(errors - past, variance, let_go=int(volatility < 1 / 2))
        return replace(nowcast, correction=correction, widening=widening)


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


def conformal_widening(errors: Floats, variance: Floats, let_go: int) -> Floats:
    """The standard deviation to add, so that intervals would have held 95% of these errors.

    In steady traffic the worst is let go: one unforeseen shift is no reason to doubt the rest.

    >>> errors, variance = np.array([[0.0], [9.8], [50]]), np.array([[1.0], [9], [1]])
    >>> conformal_widening(errors, variance, let_go=1).round(2)
    array([4.])
    """
    lacking = np.sqrt(np.maximum((errors / CONFIDENCE_SIGMAS) ** 2 - variance, 0))
    rank = min(ceil(_COVERAGE * (len(errors) + 1)), len(errors) - let_go)
    return np.asarray(np.sort(lacking, axis=0)[rank - 1] * (rank > 0))


def _estimates(view: View, nowcast: Nowcast, cells: Tally) -> Estimates:
    return Estimates(Sheet(view, nowcast, cells, np.zeros_like(cells.time), 1))
