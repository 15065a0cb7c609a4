"""A few segments' figures over time, at steps that suit the length of the history."""

import pandas as pd

from baserate.config.time import DAY, HOUR, WEEK
from baserate.engine.figures import Figures
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.columns import HEADLINE, Data, columns, shown_estimates
from baserate.quality.multiclass import COUNTS
from baserate.quality.rates import confusion_rates

# Less than this is only a few days' points; more than that is a thicket of them.
_HOURLY_UP_TO = 3 * DAY
_WEEKLY_FROM = 120 * DAY
_DRAWN = ["decisions", "alert_rate", *HEADLINE]


def history(figures: Figures, segments: list[str]) -> Data:
    """By the name of the step; the first is shown at first."""
    length = figures.view.clock - (figures.view.counts.start or 0)
    if length <= _HOURLY_UP_TO:
        return {"hour": _lines(figures.every(HOUR), segments, HOUR)}
    daily = figures.daily_of(segments)
    by_week = {"week": _lines(weekly(daily), segments, WEEK)} if length >= _WEEKLY_FROM else {}
    return by_week | {"day": _lines(daily, segments, DAY)}


def weekly(daily: pd.DataFrame) -> pd.DataFrame:
    """Each rate is its days' mean, weighted by their denominators; `decisions` stays a day's.

    The ends of a final count's interval are averaged too, which errs wide: it takes the days'
    errors as one. The model's intervals come from the pooled counts.
    """
    tp, fp, fn, tn = (daily[name] for name in ("tp", "fp", "fn", "tn"))
    known, knowable = tp + fp + fn + tn, daily["decisions"] - daily["unknown"]
    denominators = {
        "recall": (tp + fn, (daily["positive_rate_estimate"] * knowable).fillna(tp + fn)),
        "precision": (tp + fp, tp + fp + daily["review_backlog"]),
        "positive_rate": (known, knowable),
        "cost_per_1000": (known, knowable),
    }
    weights = pd.DataFrame({"alert_rate": daily["decisions"], "decisions": 1})
    for name, (so_far, in_the_end) in denominators.items():
        weights[name] = so_far
        for part in ("estimate", "low", "high"):
            weights[f"{name}_{part}"] = in_the_end
    values = daily[weights.columns]
    monday = daily["start"] - pd.to_timedelta(daily["start"].dt.day_of_week, unit="D")
    groups = [daily["segment"], monday.rename("start")]
    summed = (values * weights).groupby(groups).sum()
    means = summed / weights.where(values.notna()).groupby(groups).sum()
    counts = {one: daily[one].groupby(groups).sum().to_numpy(float) for one in COUNTS}
    pooled = pd.DataFrame(confusion_rates(**counts, beta=1), means.index).filter(like="_ci_")
    basis = daily["estimate_basis"].groupby(groups).last()
    return pd.concat([means, pooled, basis], axis=1).reset_index()


def _lines(table: pd.DataFrame, segments: list[str], step: int) -> Data:
    drawn = with_shown_intervals(table[table["segment"].isin(segments)], HEADLINE)
    rows_of = dict(iter(drawn.groupby("segment")))
    return {
        "step": step // 1000,
        "segments": [
            {"name": name, "start": rows["start"].dt.as_unit("ms").astype("int64").tolist()}
            | columns(rows, _DRAWN)
            | shown_estimates(rows)
            for name in segments
            if (rows := rows_of.get(name)) is not None
        ],
    }
