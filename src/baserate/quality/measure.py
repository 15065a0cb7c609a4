"""Every figure of a set of periods, for every segment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, ratio, total
from baserate.config.time import DAY
from baserate.counts.bins import PLACE_OF_CODE, elapsed_seconds
from baserate.counts.rows import DECIDED, NEGATIVE, POSITIVE
from baserate.counts.tallies import Sum, Tag
from baserate.counts.views import Tally, View
from baserate.quality.calibration import calibration_metrics
from baserate.quality.estimates import ALERTED, ALLOWED, Estimates
from baserate.quality.nowcast import Nowcast
from baserate.quality.ranking import Curves, by_falling_score, capacity_metrics, ranking_metrics
from baserate.quality.rates import Columns, confusion_rates, rate
from baserate.quality.sheet import Sheet

COUNTS = (
    *("decisions", "alerts", "pending", "tp", "fp", "fn", "tn"),
    *("labelled", "unknown", "review_backlog", "degraded"),
)
_PROBABILITY_FIGURES = ("brier", "log_loss", "ece", "mean_score")
# These need negatives: with positives only, they would all read as 0 or 100%.
_TWO_SIDED_FIGURES = (
    "positive_rate",
    "precision",
    "overturned",
    "f_beta",
    "brier",
    "log_loss",
    "ece",
)
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


@dataclass(frozen=True)
class Periods:
    """The span from `start` to `end`, cut into `count` parts of `length` each by `index`."""

    start: int
    end: int
    length: int
    count: int = 1
    index: Callable[[Tally], Ints] = lambda tally: np.zeros_like(tally.time)


def measure(
    view: View, nowcast: Nowcast, periods: Periods, segment: int | None = None
) -> dict[str, NDArray[Any]]:
    """A column per figure, and a row per period and segment that has decisions."""
    segments = len(view.counts.vocabulary.segments) if segment is None else 1
    groups = periods.count * segments

    def grouped(read: Callable[[int, int, int | None], Tally]) -> tuple[Tally, Ints]:
        tally = read(periods.start, periods.end, segment)
        return tally, periods.index(tally) * segments + (tally.segment if segment is None else 0)

    sheet = Sheet(view, nowcast, *grouped(view.cells), groups)
    estimates = Estimates(sheet)
    figures = _observed(sheet) | calibration_metrics(sheet) | estimates.columns()
    figures |= _ranking(view, *grouped(view.ranks), periods, segments)
    figures |= _tagged(view, *grouped(view.tags), figures["decisions"])

    one_sided = estimates.positives_only & (figures["fp"] + figures["tn"] == 0)
    for name, values in figures.items():
        if name.startswith(_PROBABILITY_FIGURES) and not view.model.score.is_probability:
            values[:] = np.nan
        elif name.endswith(("_estimate", "_low", "_high")) and "_ci_" not in name:
            if nowcast.label_free and not view.model.score.is_probability:
                values[:] = np.nan
        elif name.startswith(_TWO_SIDED_FIGURES):
            values[one_sided] = np.nan

    period, code = np.divmod(np.arange(groups), segments)
    columns: dict[str, NDArray[Any]] = {"period": period, "segment": code + (segment or 0)}
    columns |= {name: np.rint(figures.pop(name)).astype(np.int64) for name in COUNTS}
    columns |= figures | {"estimate_basis": estimates.basis()}
    occupied = columns["decisions"] > 0
    return {name: values[occupied] for name, values in columns.items()}


def _observed(sheet: Sheet) -> Columns:
    model = sheet.view.model
    decided, pending = sheet.by_side(sheet.decided), sheet.by_side(sheet.pending)
    (fn, tp), (tn, fp) = sheet.by_side(sheet.positive), sheet.by_side(sheet.negative)
    decisions, counted = decided.sum(axis=0), tp + fp + fn + tn
    labelled = sheet.total(sheet.positive + sheet.labelled_negative)
    cost = model.costs.false_negative * sheet.by_side(sheet.positive, Sum.AMOUNT)[ALLOWED]
    cost += model.costs.false_positive * fp
    return {
        "decisions": decisions,
        "alerts": decided[ALERTED],
        "pending": pending.sum(axis=0),
        **{"tp": tp, "fp": fp, "fn": fn, "tn": tn},
        "labelled": labelled,
        "unknown": decisions - counted - pending.sum(axis=0),
        "review_backlog": pending[ALERTED],
        **rate("alert_rate", decided[ALERTED], decisions),
        **confusion_rates(tp, fp, fn, tn, model.beta),
        **rate("label_coverage", labelled, decisions),
        "mean_score": ratio(sheet.total(sheet.decided, Sum.SCORE), decisions),
        "cost": np.where(counted > 0, cost, np.nan),
        "cost_per_1000": 1000 * ratio(cost, counted),
    }


def _ranking(view: View, ranks: Tally, group: Ints, periods: Periods, segments: int) -> Columns:
    weights = np.empty((len(group), 3))
    for outcome in (DECIDED, NEGATIVE, POSITIVE):
        np.multiply(ranks.count, ranks.outcome == outcome, out=weights[:, outcome])
    if view.negative_if_missing.any():
        assumed = view.negative_if_missing.take(ranks.action) * view.mature_share(ranks)
        weights[:, NEGATIVE] += ranks.unlabelled * assumed * ranks.count
    curves = by_falling_score(group, PLACE_OF_CODE[ranks.bin], weights, periods.count * segments)
    capacity = (view.model.review_capacity or np.nan) * periods.length / DAY
    return ranking_metrics(curves, view.model.fixed_fpr) | capacity_metrics(
        curves, segments, np.full(periods.count, capacity)
    )


def _tagged(view: View, tags: Tally, group: Ints, decisions: Floats) -> Columns:
    def quantiles(name: str, tag: Tag, outcome: int) -> Columns:
        rows = np.flatnonzero((tags.action == tag) & (tags.outcome == outcome))
        curves = Curves(group[rows], tags.bin[rows], tags.sums[rows], len(decisions))
        return {
            f"{name}_{label}_seconds": elapsed_seconds(curves.quantile_bin(share))
            for label, share in _QUANTILES.items()
        }

    names = view.counts.tallies.tag_names.get(Tag.DECIDED_BY)
    by_model = names.codes.get("model", -1) if names else -1
    by_rule = (tags.action == Tag.DECIDED_BY) & (tags.bin != by_model)
    rule_share = ratio(total(group, tags.count * by_rule, len(decisions)), decisions)
    degraded = total(group, tags.count * (tags.action == Tag.DEGRADED), len(decisions))
    return {
        "rule_share": rule_share,
        "model_share": 1 - rule_share,
        "degraded": degraded,
        "degraded_share": ratio(degraded, decisions),
        **quantiles("positive_delay", Tag.DELAY, POSITIVE),
        **quantiles("negative_delay", Tag.DELAY, NEGATIVE),
        **quantiles("feature_age", Tag.FEATURE_AGE, DECIDED),
    }
