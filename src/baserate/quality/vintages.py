"""Vintage curves: each month's approvals, and the share that has gone bad by each age."""

import numpy as np
import pandas as pd

from baserate.arrays import Floats, Ints, grid_total, ratio, total
from baserate.config.time import DAY, HOUR
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.tallies import END_OF_TIME, VINTAGE, month_of
from baserate.counts.views import View
from baserate.quality.estimates import ALLOWED, Estimates, count_interval
from baserate.quality.nowcast import Nowcast
from baserate.quality.sheet import Sheet

_COLUMNS = ["vintage", "age_days", "approved", "bads", "bad_rate"]
_COLUMNS += ["bad_rate_estimate", "bad_rate_low", "bad_rate_high"]
# This share of the labels is taken to come evenly up to the horizon, so that some is always left.
_EVENLY = 1e-6


def vintage_curves(view: View, nowcast: Nowcast, archived: pd.DataFrame) -> pd.DataFrame:
    """`archived` has the `start`, `fn` and `tn` of the days whose tables are dropped."""
    cells = view.cells(0, view.clock + view.bucket, 0)
    cells = cells.where(~view.alerting[cells.action])
    old_months = month_of(archived["start"].to_numpy(np.int64))
    months = np.union1d(month_of(cells.time), old_months)
    sheet = Sheet(view, nowcast, cells, np.searchsorted(months, month_of(cells.time)), len(months))
    estimates = Estimates(sheet)
    old_bads, old_goods = (
        total(np.searchsorted(months, old_months), archived[name].to_numpy(float), len(months))
        for name in ("fn", "tn")
    )
    approved = sheet.total(sheet.with_outcome) + old_bads + old_goods

    bads = _bads_by_age(view, months)
    ages = np.arange(bads.shape[1])
    coming, complete_until = _coming_by_age(sheet, ages)
    # Chance adds to the variance in step with the bads to come; doubt about their rate, squared.
    share = ratio(coming, coming[:, -1:], 0)
    chance = (nowcast.noise.dispersion * estimates.sensitivity[ALLOWED])[:, None]
    doubt = estimates.variance[ALLOWED, :, None] - chance
    low, high = count_interval(coming, np.maximum(chance * share + doubt * share**2, 0))

    high = np.minimum(high, sheet.total(sheet.pending)[:, None])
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
    return table.astype({"approved": int, "bads": int})


def _bads_by_age(view: View, months: Ints) -> Floats:
    """Running totals by month and day of age, to the horizon or to the latest label past it."""
    entries = view.counts.tallies.vintages.between(VINTAGE, 0, END_OF_TIME).reduced()
    month, action, age = (VINTAGE.unpack(entries.keys, one) for one in ("month", "action", "age"))
    own = ~view.alerting[action] & np.isin(month, months)
    oldest = int(age[own].max(initial=-(-view.model.labels.horizon // DAY)))
    place = np.searchsorted(months, month[own]), age[own]
    return grid_total(place, entries.sums[own, 0], (len(months), oldest + 1)).cumsum(axis=1)


def _coming_by_age(sheet: Sheet, ages: Ints) -> tuple[Floats, Floats]:
    """By month: the bads still to come by each age, and the age up to which none can."""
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

    coming, complete_until = np.zeros((sheet.groups, len(ages))), np.full(sheet.groups, np.inf)
    np.minimum.at(complete_until, month, reached / 24)
    for code in np.unique(action):
        # Ages that no cohort has reached yet share the labels that are left evenly.
        learned = nowcast.delay.arrived[code, 1, : int(horizon) + 1]
        hours = np.append(np.arange(len(learned)) - 1, horizon)
        curve = np.append(learned, max(nowcast.delay.eventual[code, 1], learned[-1]))
        curve += _EVENLY * hours / horizon
        own = action == code
        so_far = np.interp(reached[own], hours, curve)
        weight = expected[own] / (curve[-1] - so_far)
        for column, due in enumerate(np.interp(24 * ages, hours, curve)):
            coming[:, column] += total(month[own], weight * (due - so_far).clip(0), sheet.groups)
    return coming, complete_until
