"""A slice as a rule, to stand in until the model is retrained."""

from dataclasses import dataclass
from datetime import datetime

from baserate.arrays import ratio
from baserate.config.time import to_datetime
from baserate.counts.views import View
from baserate.slices.contrast import pockets
from baserate.slices.finding import CONFIRMS, search
from baserate.slices.harm import cost_of_miss
from baserate.slices.outcomes import Habits
from baserate.slices.studies import Expectation, Span


@dataclass(frozen=True)
class Stopgap:
    """Its figures are for later decisions than those that chose it, once their labels are in."""

    where: list[dict[str, object]]
    rule: str
    sql: str
    tried_on: tuple[datetime, datetime]
    extra_alerts: float
    caught: float
    precision: float
    share_of_misses: float
    cost_saved: float  # The misses' cost, less the false alerts'. It may be negative.

    @property
    def sentence(self) -> str:
        return (
            f"Until then, {self.rule[0].lower()}{self.rule[1:-1]}: on later decisions that would "
            f"have caught about {self.caught:,.0f} more with {self.extra_alerts:,.0f} more alerts."
        )


def find_stopgap(view: View, chosen_on: Span, tried_on: Span, usual: Expectation) -> Stopgap | None:
    """None unless the later decisions bear the slice out."""
    habits, costs = Habits.of(view, usual), view.model.costs
    earlier, rows, baseline = (
        habits.ordinary_rows(view, span, usual, pockets)
        for span in (chosen_on, tried_on, usual.span)
    )
    best = search(earlier, view.model)
    if not (best and habits.standard.is_met(rows, baseline, best.slice, CONFIRMS)):
        return None
    found = best.slice
    allowed = rows.table["alert"].to_numpy() == 0
    ruled, known = allowed & found.holds(rows.table), rows.weight * rows.is_case
    if not (alerts := float(rows.weight @ ruled)):
        return None
    precision = min(float(known @ ruled / ((rows.weight * rows.seen) @ ruled)), 1)
    each = ratio((known * ruled) @ cost_of_miss(rows.table, costs), known @ ruled, 0)
    alerts /= view.model.monitored_share
    saved = alerts * (precision * each - (1 - precision) * costs.false_positive)
    figures = alerts, precision * alerts, precision, ratio(known @ ruled, known @ allowed, 0), saved
    return Stopgap(
        found.as_json(),
        f"Alert where {found.words}.",
        found.sql,
        (to_datetime(tried_on[0]), to_datetime(tried_on[1])),
        *(float(f"{one:.4g}") for one in figures),
    )
