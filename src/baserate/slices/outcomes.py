"""The slices in which outcomes have changed since a baseline."""

from dataclasses import dataclass
from typing import Self

from baserate.counts.views import View
from baserate.slices.conditions import Slice
from baserate.slices.contrast import Contrast
from baserate.slices.finding import Standard, confirmed_slices, standing_errors
from baserate.slices.studies import Expectation, Span, of_outcomes


@dataclass(frozen=True)
class OutcomeSlices:
    rows: Contrast
    slices: list[Slice]

    @classmethod
    def of(
        cls, view: View, span: Span, usual: Expectation, segment: str, dispersion: float
    ) -> Self:
        """They are sought in all the traffic, as a segment may only be where one showed first."""
        baseline = of_outcomes(view, usual.span, usual)
        standing = standing_errors(baseline, view.model)
        rows = of_outcomes(view, span, usual).lifted(standing)
        found = confirmed_slices(rows, baseline.lifted(standing), view.model, Standard(dispersion))
        own = segment_slice(view, segment).holds(rows.table)
        return cls(rows, [one for one in found if (one.holds(rows.table) & own).any()])

    @property
    def worst(self) -> Slice | None:
        """The first in which there are more positives than there should be."""
        return next((one for one in self.slices if self.rows.lift_of(one) > 1), None)


def segment_slice(view: View, segment: str) -> Slice:
    segments = view.counts.vocabulary.segments
    return Slice.of_segment(segments.conditions[segments.codes[segment]])
