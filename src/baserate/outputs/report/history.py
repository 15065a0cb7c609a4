"""A segment's figures over time, at steps that suit the length of the history."""

from functools import cached_property

import pandas as pd

from baserate.arrays import Mask
from baserate.config.time import DAY, HOUR, WEEK
from baserate.engine.figures import Figures
from baserate.engine.trends import Grid, hourly_from
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.columns import HEADLINE
from baserate.quality.multiclass import COUNTS
from baserate.quality.rates import confusion_rates

# Less than this is only a few days' points; more than that is a thicket of them.
_HOURLY_UP_TO = 3 * DAY
_WEEKLY_FROM = 120 * DAY
_MONDAY = 4 * DAY
# A period may lack this share of its length, as a log's first and last do, and count as whole.
_NEGLIGIBLE = 0.02
# The rates of a part of a period are drawn once it has this share of the usual decisions.
_ENOUGH_OF_A_PART = 0.5


def periods(figures: Figures) -> list[str]:
    """The first is shown at first."""
    length = figures.complete_until - (figures.view.counts.start or 0)
    if length <= _HOURLY_UP_TO:
        return ["hour"]
    return ["week"] * (length >= _WEEKLY_FROM) + ["day", "hour"]


def whole_periods(figures: Figures, grid: Grid) -> Mask:
    slack = _NEGLIGIBLE * grid.step
    has_begun = grid.starts + slack >= (figures.view.counts.start or 0)
    return has_begun & (grid.starts + grid.step - slack <= figures.complete_until)


def _course(figures: Figures, segment: str, grid: Grid) -> pd.DataFrame:
    """Whole periods have `decisions`, if only 0. Those of a part would read as a collapse."""
    rows, whole = figures.course(segment, grid), whole_periods(figures, grid)
    if not whole.any():
        return rows
    enough = rows["decisions"] >= _ENOUGH_OF_A_PART * rows["decisions"][whole].median()
    drawn: pd.DataFrame = rows[whole | enough].reindex(rows.index)
    return drawn.assign(decisions=rows["decisions"].fillna(0)[whole])


class History:
    def __init__(self, figures: Figures, segment: str) -> None:
        self._figures, self._segment, view = figures, segment, figures.view
        self._end = figures.complete_until + 1
        self._start = max(view.counts.start or 0, self._end - view.model.history)

    def by(self, period: str) -> tuple[Grid, pd.DataFrame]:
        if period == "hour":
            start = max(self._start, self._end - WEEK, hourly_from(self._figures.view))
            grid = Grid.over(start, self._end, HOUR)
            rows = _course(self._figures, self._segment, grid)
        elif period == "day":
            grid, rows = self._daily
        else:
            grid, days = Grid.over(self._start, self._end, WEEK, _MONDAY), self._daily[1]
            rows = weekly(days).reindex(grid.index)
        return grid, with_shown_intervals(rows, HEADLINE)

    @cached_property
    def _daily(self) -> tuple[Grid, pd.DataFrame]:
        grid = Grid.over(self._start, self._end, DAY)
        return grid, _course(self._figures, self._segment, grid)


def weekly(daily: pd.DataFrame) -> pd.DataFrame:
    """Each rate is its days' mean, weighted by their denominators; `decisions` stays a day's.

    The ends of a final count's interval are averaged too, which errs wide: it takes the days'
    errors as one. The model's intervals come from the pooled counts.
    """
    tp, fp, fn, tn = (daily[name] for name in ("tp", "fp", "fn", "tn"))
    known = tp + fp + fn + tn
    knowable, reviewed = known + daily["pending"], tp + fp + daily["review_backlog"]
    denominators = {
        "recall": (tp + fn, (daily["positive_rate_estimate"] * knowable).fillna(tp + fn)),
        "precision": (tp + fp, reviewed.where(reviewed > 0, daily["alerts"])),
        "positive_rate": (known, knowable),
        "cost_per_1000": (known, knowable),
    }
    weights = {"alert_rate": knowable + daily["unknown"], "decisions": daily["decisions"].notna()}
    for name, (so_far, in_the_end) in denominators.items():
        weights[name] = so_far
        weights |= {f"{name}_{part}": in_the_end for part in ("estimate", "low", "high")}
    values, weight = daily[list(weights)], pd.DataFrame(weights, dtype=float)
    days = pd.DatetimeIndex(daily.index)
    monday = days - pd.to_timedelta(days.day_of_week, unit="D")
    summed = (values * weight).groupby(monday).sum()
    means = summed / weight.where(values.notna()).groupby(monday).sum()
    # A few days that have an estimate do not speak for those that have only bounds.
    lacking = (values.isna() & (weight > 0)).filter(like="_estimate").groupby(monday).any()
    means[lacking.columns] = means[lacking.columns].mask(lacking)
    counts = {one: daily[one].groupby(monday).sum().to_numpy(float) for one in COUNTS}
    pooled = pd.DataFrame(confusion_rates(**counts, beta=1), means.index).filter(like="_ci_")
    return pd.concat([means, pooled, daily["estimate_basis"].groupby(monday).last()], axis=1)
