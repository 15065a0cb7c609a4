"""The slices in which outcomes have changed since a baseline."""

from dataclasses import dataclass
from typing import Self

from baserate.config.time import HOUR
from baserate.counts.views import View
from baserate.slices.conditions import Slice
from baserate.slices.contrast import Alternatives, Contrast, any_change
from baserate.slices.finding import Lifts, confirmed_slices, standing_errors
from baserate.slices.harm import Harm
from baserate.slices.standard import Standard
from baserate.slices.studies import Expectation, Span, of_outcomes


@dataclass(frozen=True)
class Habits:
    """What a model's slices did in the baseline, which is no news later."""

    standing: Lifts
    standard: Standard

    @classmethod
    def of(cls, view: View, usual: Expectation) -> Self:
        baseline = cls([], Standard()).ordinary_rows(view, usual.span, usual)
        standing, has_bursts = standing_errors(baseline, view.model)
        return cls(standing, Standard.of(baseline, view.model, has_bursts))

    def rows(
        self, view: View, span: Span, usual: Expectation, alternatives: Alternatives = any_change
    ) -> Contrast:
        return of_outcomes(view, span, usual, alternatives).lifted(self.standing)

    def ordinary_rows(
        self, view: View, span: Span, usual: Expectation, alternatives: Alternatives = any_change
    ) -> Contrast:
        """Without the calendar's days, which are neither judged nor learned from."""
        rows = self.rows(view, span, usual, alternatives)
        return rows.where(~view.model.calendar.special(rows.table["ts"].to_numpy() // HOUR))


def changed_slices(
    view: View, span: Span, usual: Expectation, segment: str
) -> tuple[Contrast, list[Slice]]:
    """The most harmful first.

    They are sought in all the traffic, as a segment may only be where one showed first.
    """
    habits = Habits.of(view, usual)
    rows, baseline = habits.rows(view, span, usual), habits.ordinary_rows(view, usual.span, usual)
    found = confirmed_slices(rows, baseline, view.model, habits.standard)
    own = segment_slice(view, segment).holds(rows.table)
    insides = {one: one.holds(rows.table) for one in found}
    harms = {one: Harm.of(rows, inside, view.model.costs) for one, inside in insides.items()}
    found = [one for one in found if (insides[one] & own).any()]
    return rows, sorted(found, key=lambda one: -harms[one].blame)


def segment_slice(view: View, segment: str) -> Slice:
    segments = view.counts.vocabulary.segments
    return Slice.of_segment(segments.conditions[segments.codes[segment]])
