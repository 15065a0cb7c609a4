"""One window's figures broken down by something other than segment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import grid_total, ratio
from baserate.counts.bins import CELL_LOWER
from baserate.counts.rows import DECIDED, MAX_ACTIONS, POSITIVE
from baserate.counts.tallies import MAX_TAGS, Sum, Tag
from baserate.counts.views import Tally, View
from baserate.quality.calibration import BINNINGS
from baserate.quality.rates import rate
from baserate.quality.sheet import Sheet

Columns = dict[str, NDArray[Any]]


def reliability(sheet: Sheet, binning: str) -> Columns:
    """A row per occupied score bin of a sheet that has one group."""
    of_cell = BINNINGS[binning]
    bins = of_cell[sheet.cells.bin], int(of_cell[-1]) + 1
    edges = np.append(CELL_LOWER[np.searchsorted(of_cell, np.arange(bins[1]))], 1)
    counted, coming = sheet.positive + sheet.negative, sheet.coming_positive + sheet.coming_negative

    def by_bin(factor: NDArray[np.float64], column: Sum = Sum.COUNT) -> NDArray[np.float64]:
        return sheet.by(*bins, factor, column)[:, 0]

    columns = {
        "lower": edges[:-1],
        "upper": edges[1:],
        "decisions": by_bin(sheet.decided),
        "counted": by_bin(counted),
        "positives": by_bin(sheet.positive),
        "mean_score": ratio(by_bin(counted, Sum.SCORE), by_bin(counted)),
        **rate("positive_rate", by_bin(sheet.positive), by_bin(counted)),
        "mean_score_estimate": ratio(by_bin(counted + coming, Sum.SCORE), by_bin(counted + coming)),
        "positive_rate_estimate": ratio(
            by_bin(sheet.positive + sheet.coming_positive), by_bin(counted + coming)
        ),
    }
    return {name: values[columns["decisions"] > 0] for name, values in columns.items()}


def by_action(sheet: Sheet) -> Columns:
    """A row per action taken, of a sheet that has one group."""
    view, costs = sheet.view, sheet.view.model.costs

    def summed(factor: NDArray[np.float64], column: Sum = Sum.COUNT) -> NDArray[np.float64]:
        return sheet.by(sheet.cells.action, MAX_ACTIONS, factor, column)[:, 0]

    def cost(positive: NDArray[np.float64], negative: NDArray[np.float64]) -> NDArray[np.float64]:
        misses = costs.false_negative * summed(positive, Sum.AMOUNT)
        return np.where(view.alerting, costs.false_positive * summed(negative), misses)

    taken = np.flatnonzero(summed(sheet.decided) > 0)
    columns = {
        "decisions": summed(sheet.decided),
        "pending": summed(sheet.pending),
        "positives": summed(sheet.positive),
        "negatives": summed(sheet.negative),
        "cost": cost(sheet.positive, sheet.negative),
        "cost_estimate": cost(
            sheet.positive + sheet.coming_amount, sheet.negative + sheet.coming_negative
        ),
    }
    names = np.array(view.counts.vocabulary.actions.names, dtype=object)
    return {"action": names[taken]} | {
        name: values[taken] / view.model.monitored_share for name, values in columns.items()
    }


def by_tag(view: View, tags: Tally, tag: Tag) -> Columns:
    """A row per rule, degraded reason or predicted class; the last also counts its positives."""
    own, names = tags.where(tags.action == tag), view.counts.tallies.tag_names.get(tag)
    counts = grid_total((own.outcome, own.bin), own.count, (3, MAX_TAGS))
    counts = counts / view.model.monitored_share
    used = np.flatnonzero(counts[DECIDED] > 0)
    return {
        "value": np.array(names.names if names else [], dtype=object)[used],
        "decisions": counts[DECIDED, used],
        "positives": counts[POSITIVE, used],
    }
