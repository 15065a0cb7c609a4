"""Vintage curves: each month's approvals, and the share that has gone bad by each age."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from baserate.arrays import Floats, Ints, grid_total, ratio, total
from baserate.config.time import DAY, HOUR
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.tallies import END_OF_TIME, VINTAGE, month_of
from baserate.counts.timeline import ARRIVAL
from baserate.counts.views import View
from baserate.quality.delay import Delay
from baserate.quality.estimates import ALLOWED, Estimates, count_interval, sampling_reach
from baserate.quality.nowcast import LOOK_BACK, Nowcast
from baserate.quality.rates import CONFIDENCE_SIGMAS
from baserate.quality.sheet import Sheet

_COLUMNS = ["vintage", "age_days", "approved", "bads", "bad_rate"]
_COLUMNS += ["bad_rate_estimate", "bad_rate_low", "bad_rate_high"]
# This share of the labels is taken to come evenly up to the horizon, so that some is always left.
_EVENLY = 1e-6
# Labels come as expected, or as much sooner or later as is credible.
_PACES = (0, 1, -1)
# Defaults often peak late, so at ages that no loan has reached they may come this much faster.
_QUICKENING = 2


def vintage_curves(view: View, nowcast: Nowcast, archived: pd.DataFrame) -> pd.DataFrame:
    """`archived` has the `start`, `fn` and `tn` of the days whose tables are dropped."""
    cells = view.cells(0, view.clock + view.bucket, 0)
    cells = cells.where(~view.alerting[cells.action])
    old_months = month_of(archived["start"].to_numpy(np.int64))
    months = np.union1d(month_of(cells.time), old_months)
    sheet = Sheet(view, nowcast, cells, np.searchsorted(months, month_of(cells.time)), len(months))
    estimates = Estimates(sheet)
    # Daily rows are scaled back to all traffic, and the tables are not.
    monitored = view.model.monitored_share
    counted = (archived[["fn", "tn"]] * monitored).round()
    old_bads, old_goods = (
        total(np.searchsorted(months, old_months), counted[name].to_numpy(float), len(months))
        for name in ("fn", "tn")
    )
    approved = sheet.total(sheet.with_outcome) + old_bads + old_goods

    bads = _bads_by_age(view, months)
    ages = np.arange(bads.shape[1])
    (coming, sooner, later), complete_until = _coming_by_age(sheet, ages)
    # Chance adds to the variance in step with the bads to come; doubt about their rate, squared.
    share = ratio(coming, coming[:, -1:], 0)
    chance = (nowcast.noise.dispersion * estimates.sensitivity[ALLOWED])[:, None]
    doubt = estimates.variance[ALLOWED, :, None] - chance
    timing = (sooner - later) / (2 * CONFIDENCE_SIGMAS)
    variance = np.maximum(chance * share + doubt * share**2, 0) + timing**2
    low, high = count_interval(coming, variance)
    oldest = int(nowcast.deliveries.max() - (view.counts.start or 0) // HOUR) // 24
    if 0 < oldest < ages[-1]:
        _widen_beyond(oldest, bads + coming, low, high)
    high = np.minimum(high, sheet.total(sheet.pending)[:, None])
    if monitored < 1:
        fewer, more = sampling_reach(bads + coming, 1 - monitored)
        low = np.maximum(coming - np.hypot(coming - low, fewer), -bads)
        high = coming + np.hypot(high - coming, more)
    rates = [
        np.minimum(1, ratio(bads + more, approved[:, None])) for more in (0, coming, low, high)
    ]
    rates[0][ages > complete_until[:, None]] = np.nan
    if nowcast.label_free and not view.model.score.is_probability:
        rates[1:] = [np.full_like(bads, np.nan)] * 3
    # A month that has begun to leave `history` no longer has the approvals that its bads are of.
    whole = bads[:, -1] == sheet.total(sheet.positive) + old_bads
    shown = whole & (approved > 0) & ~sheet.one_sided[ALLOWED]
    names = months.astype("datetime64[M]").astype(str)
    columns = np.broadcast_arrays(names[:, None], ages, np.rint(approved)[:, None], bads, *rates)
    table = pd.DataFrame(dict(zip(_COLUMNS, (one[shown].ravel() for one in columns), strict=True)))
    table[["approved", "bads"]] = (table[["approved", "bads"]] / monitored).round()
    return table.astype({"approved": int, "bads": int})


def _widen_beyond(oldest: int, expected: Floats, low: Floats, high: Floats) -> None:
    """No loan has shown what follows this age: it may be nothing, or bads at a quickening pace."""
    lately, beyond = max(oldest // 4, 1), np.arange(expected.shape[1] - oldest)
    pace = (expected[:, [oldest]] - expected[:, [oldest - lately]]) / lately
    low[:, oldest:] = low[:, [oldest]]
    high[:, oldest:] = np.maximum(high[:, oldest:], high[:, [oldest]] + _QUICKENING * pace * beyond)


def _bads_by_age(view: View, months: Ints) -> Floats:
    """Running totals by month and day of age, to the horizon or to the latest label past it."""
    entries = view.counts.tallies.vintages.between(VINTAGE, 0, END_OF_TIME).reduced()
    month, action, age = (VINTAGE.unpack(entries.keys, one) for one in ("month", "action", "age"))
    own = ~view.alerting[action] & np.isin(month, months)
    oldest = int(age[own].max(initial=-(-view.model.labels.horizon // DAY)))
    place = np.searchsorted(months, month[own]), age[own]
    return grid_total(place, entries.sums[own, 0], (len(months), oldest + 1)).cumsum(axis=1)


def _coming_by_age(sheet: Sheet, ages: Ints) -> tuple[Floats, Floats]:
    """By month: the bads still to come by each age, and the age up to which none can.

    The bads have a row for labels as they are expected, and for their coming sooner and later.
    """
    view, nowcast, cells = sheet.view, sheet.nowcast, sheet.cells
    pending = ~view.is_mature(cells)
    keys, cohort = np.unique(
        (cells.time // HOUR * MAX_ACTIONS + cells.action)[pending], return_inverse=True
    )
    expected = total(cohort, (sheet.coming_positive * cells.count)[pending], len(keys)).clip(0)
    hour, action = np.divmod(keys, MAX_ACTIONS)
    month = np.zeros(len(keys), np.int64)
    month[cohort] = sheet.group[pending]
    horizon = view.model.labels.horizon / HOUR
    reached = np.minimum(nowcast.deliveries[action] - hour, horizon - 1)

    coming = np.zeros((len(_PACES), sheet.groups, len(ages)))
    complete_until = np.full(sheet.groups, np.inf)
    np.minimum.at(complete_until, month, reached / 24)
    for code in np.unique(action).tolist():
        own = action == code
        since, labels = reached[own, None], _Labels.of(view, code)
        # A label is as old as it is at its delivery, so in between the curve stands still.
        due = since + (24 * ages - since) // labels.every * labels.every
        due = np.where(24 * ages < horizon, np.maximum(due, since), np.inf)
        # A delay varies by about its own length, so the usual one is known as a mean is.
        spread = np.hypot(nowcast.noise.timing_spread[code], labels.positives**-0.5)
        for row, pace in zip(coming, _PACES, strict=True):
            curve = _arrived(nowcast.delay, code, horizon, pace, spread)
            share = (curve(due) - curve(since)) / (curve(np.inf) - curve(since))
            np.add.at(row, month[own], expected[own, None] * share)
    return coming, complete_until


class _Labels(NamedTuple):
    """Those that one action's delay is learned from."""

    positives: float  # One more, so never 0.
    every: int  # The hours between deliveries.

    @classmethod
    def of(cls, view: View, action: int) -> Self:
        arrivals = view.arrivals(max(view.mature_before - LOOK_BACK, 0)).reduced()
        own = ARRIVAL.unpack(arrivals.keys, "action") == action
        positives = arrivals.sums[own, 0] @ ARRIVAL.unpack(arrivals.keys[own], "positive")
        gaps = np.ediff1d(np.unique(ARRIVAL.unpack(arrivals.keys[own], "known")))
        # The gap that the median hour lies in, as one delivery may take several hours.
        return cls(positives + 1, int(np.median(gaps.repeat(gaps))) if len(gaps) else 1)


def _arrived(
    delay: Delay, action: int, horizon: float, pace: int, spread: float
) -> Callable[[Floats | Ints | float], Floats]:
    """The share of positives' labels that are in by an age in hours."""
    learned = delay.arrived[action, 1, : int(horizon) + 1]
    hours = (np.arange(len(learned)) - 1) * np.exp(-pace * CONFIDENCE_SIGMAS * spread)
    # Ages that no cohort has reached yet share the labels that are left evenly.
    hours = np.append(hours, max(horizon, hours[-1] + 1))
    curve = np.append(learned, max(delay.eventual[action, 1], learned[-1]))
    return lambda age: np.interp(age, hours, curve) + _EVENLY * np.minimum(age / horizon, 1)
