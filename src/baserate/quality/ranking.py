"""Figures that read each group's bins in order: ranking metrics and quantiles."""

import numpy as np
from scipy.special import ndtr, ndtri

from baserate.arrays import Floats, Ints, ratio, total
from baserate.counts.bins import PLACE_OF_CODE
from baserate.counts.table import Grouping, Layout
from baserate.quality.rates import Columns

_PLACE = Layout(group=40, bin=12)
# The positives of a bin at which its precision is taken.
_QUANTILES = (np.arange(32)[:, None] + 0.5) / 32
# Mean positions that differ by less are one score, weighted in two ways.
_ROUNDING = 1e-9


class Curves:
    """Sparse histograms, one per group, with their running totals in rising order of bin."""

    def __init__(self, group: Ints, bin: Ints, weights: Floats, groups: int) -> None:
        merged = Grouping(_PLACE.pack(group=group, bin=bin), np.ones(len(bin))).sum(weights)
        self.groups, self.keys = groups, merged.keys
        self.group, self.bin = (_PLACE.unpack(merged.keys, name) for name in ("group", "bin"))
        self.counts = merged.sums.T
        self.totals = np.array([self.sum(column) for column in self.counts])
        earlier_groups = np.cumsum(self.totals, axis=1) - self.totals
        self.running = np.cumsum(self.counts, axis=1) - earlier_groups[:, self.group]

    def sum(self, values: Floats) -> Floats:
        return total(self.group, values, self.groups)

    def most(self, values: Floats) -> Floats:
        """Each group's largest value, and no less than 0."""
        most = np.zeros(self.groups)
        np.maximum.at(most, self.group, np.nan_to_num(values))
        return most

    def quantile_bin(self, share: float) -> Floats:
        below = self.running[0] - self.counts[0] < share * self.totals[0][self.group]
        found = self.most(np.where(below & (self.counts[0] > 0), self.bin, 0.0))
        return np.where(self.totals[0] > 0, found, np.nan)


def by_falling_score(group: Ints, rank: Ints, weights: Floats, groups: int) -> Curves:
    """`weights` has a column each for decisions, negatives and positives."""
    return Curves(group, len(PLACE_OF_CODE) - rank, weights, groups)


def ranking_metrics(curves: Curves, fixed_fpr: float, positions: Curves | None = None) -> Columns:
    """Scores in one bin count as tied, unless `positions` tells them apart.

    It has the `position_sums` of each bin's negatives, and then those of its positives.
    """
    _, negatives, positives = curves.counts
    _, false_alerts, hits = curves.running
    _, all_negatives, all_positives = curves.totals
    recall = ratio(hits, all_positives[curves.group])
    fpr = ratio(false_alerts, all_negatives[curves.group])
    in_order, precision = np.full(len(hits), 0.5), ratio(hits, hits + false_alerts, 0)
    if positions is not None:
        bins, mean, deviation = _untied(curves, positions)
        in_order[bins], precision[bins] = _binormal(curves, bins, mean, deviation)
    pairs_in_order = curves.sum(negatives * (hits - positives * (1 - in_order)))
    metrics = {
        "roc_auc": ratio(pairs_in_order, all_positives * all_negatives),
        "average_precision": ratio(curves.sum(positives * precision), all_positives),
        "ks": curves.most(np.abs(recall - fpr)),
        "recall_at_fpr": curves.most(np.where(fpr <= fixed_fpr + 1e-12, recall, 0)),
    }
    ranked = (all_positives > 0) & (all_negatives > 0)
    return {name: np.where(ranked, values, np.nan) for name, values in metrics.items()}


def _untied(curves: Curves, positions: Curves) -> tuple[Ints, Floats, Floats]:
    """The bins whose negatives and positives lie apart, with a row for each of their moments.

    A bin stays tied if some of its decisions were stored without their positions.
    """
    _, bins, rows = np.intersect1d(curves.keys, positions.keys, True, return_indices=True)
    count, *sums = positions.counts[:, rows].reshape(2, 3, -1).swapaxes(0, 1)
    mean, mean_square = ratio(sums, count, 0)
    deviation = np.sqrt(np.maximum(mean_square - mean**2, _ROUNDING**2))
    is_whole = (np.isclose(curves.counts[1:, bins], count) & (count > 0)).all(axis=0)
    apart = is_whole & (np.abs(mean[1] - mean[0]) > _ROUNDING)
    return bins[apart], mean[:, apart], deviation[:, apart]


def _binormal(curves: Curves, bins: Ints, mean: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """Each bin's share of pairs in order and mean precision, if both classes are normal in it."""
    _, negatives, positives = curves.counts[:, bins]
    _, false_alerts, hits = curves.running[:, bins]
    position = mean[1] + deviation[1] * ndtri(_QUANTILES)
    hits = hits - np.maximum(positives - 1, 0) * _QUANTILES
    false_alerts = false_alerts - negatives * ndtr((position - mean[0]) / deviation[0])
    in_order = ndtr((mean[1] - mean[0]) / np.hypot(*deviation))
    return in_order, ratio(hits, hits + false_alerts, 0).mean(axis=0)


def capacity_metrics(curves: Curves, segments: int, capacity: Floats) -> Columns:
    """Precision and recall if each period's `capacity` highest scores were reviewed.

    A group is `period * segments + segment`. Segments share the cut-off of their period's `all`.
    """
    period, segment = np.divmod(curves.group, segments)
    decisions, negatives, positives = curves.counts
    room = capacity[period] - (curves.running[0] - decisions)
    reviewed = np.zeros((len(capacity), len(PLACE_OF_CODE) + 1))
    whole = segment == 0
    reviewed[period[whole], curves.bin[whole]] = ratio(room, decisions, 0).clip(0, 1)[whole]
    share = reviewed[period, curves.bin]
    hits, false_alerts = curves.sum(share * positives), curves.sum(share * negatives)
    return {
        "precision_at_capacity": ratio(hits, hits + false_alerts),
        "recall_at_capacity": ratio(hits, curves.totals[2]),
    }


def area_under_roc(positives: Floats, negatives: Floats) -> Floats:
    """From counts in rising order of score, along the last axis.

    >>> float(area_under_roc(np.array([1.0, 3]), np.array([3.0, 1])))
    0.75
    """
    in_order = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return ratio(in_order, positives.sum(axis=-1) * negatives.sum(axis=-1))


def roc_auc_error(area: float, positives: float, negatives: float) -> float:
    """Hanley and McNeil's standard error. Their own example:

    >>> round(roc_auc_error(0.893, 51, 58), 3)
    0.033
    """
    positives, negatives = max(positives, 1), max(negatives, 1)
    variance = area * (1 - area) + (positives - 1) * (area / (2 - area) - area**2)
    variance += (negatives - 1) * (2 * area**2 / (1 + area) - area**2)
    return float(np.sqrt(max(variance / (positives * negatives), 1e-12)))
