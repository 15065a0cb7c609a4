"""Every figure of a set of periods, for every segment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, Mask, ratio, total
from baserate.config.rules import OF_TAGS
from baserate.config.time import DAY
from baserate.counts.bins import PLACE_OF_CODE, elapsed_seconds
from baserate.counts.rows import DECIDED, NEGATIVE, POSITIVE
from baserate.counts.tallies import Sum, Tag
from baserate.counts.views import Tally, View
from baserate.quality.calibration import calibration_metrics
from baserate.quality.estimates import ALERTED, ALLOWED, Estimates
from baserate.quality.gaps import gaps
from baserate.quality.nowcast import Nowcast
from baserate.quality.ranking import Curves, by_falling_score, capacity_metrics, ranking_metrics
from baserate.quality.rates import Columns, confusion_rates, rate
from baserate.quality.sheet import Sheet

COUNTS = (
    *("decisions", "alerts", "pending", "tp", "fp", "fn", "tn"),
    *("labelled", "unknown", "review_backlog", "degraded"),
)
_PROBABILITY_FIGURES = (
    "brier",
    "log_loss",
    "ece",
    "mean_score",
    "approved_mean_score",
    "actual_to_expected",
)
_OF_APPROVED = ("approved_bad_rate", "actual_to_expected")
# In the order of the columns, with the beginnings of their names.
_FAMILIES: dict[str, tuple[str, ...]] = {
    "observed": (),
    "calibration": ("brier", "log_loss", "ece"),
    "estimates": (),
    "ranking": ("roc_auc", "average_precision", "ks", "recall_at_", "precision_at_"),
    "tags": OF_TAGS,
    "money": ("amount_", "recall_by_amount", "precision_by_amount"),
    "approved": ("approved_", "actual_to_expected"),
    "gaps": ("alert_rate_vs_", "recall_vs_", "fpr_vs_"),
}
# These set a segment against the others, so one that is measured alone does not have them right.
AMONG_SEGMENTS = ("_vs_rest", "_at_capacity")
# These need negatives: with positives only, they would all read as 0 or 100%.
_TWO_SIDED_FIGURES = (
    "positive_rate",
    "precision",
    "overturned",
    "f_beta",
    "fpr_vs_rest",
    "brier",
    "log_loss",
    "ece",
)
# These grow with the traffic, so those of a share of the ids are scaled back.
_TOTALS = (*COUNTS, "cost", "amount_caught", "amount_missed")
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
    return Measurement(view, nowcast, periods, segment).table()


class Measurement:
    """Figures come in families. A rule asks for one figure every hour, and pays for one family."""

    def __init__(
        self, view: View, nowcast: Nowcast, periods: Periods, segment: int | None = None
    ) -> None:
        self._view, self._periods, self._segment = view, periods, segment
        self._segments = segments = len(view.counts.vocabulary.segments) if segment is None else 1
        self._sheet = Sheet(view, nowcast, *self._grouped(view.cells), periods.count * segments)
        self._observed = _observed(self._sheet)
        self._occupied = np.flatnonzero(self._observed["decisions"] > 0)
        self.period, code = np.divmod(self._occupied, segments)
        self.segment = code + (segment or 0)
        self._families: dict[str, Columns] = {}

    def column(self, name: str) -> Floats:
        return self._family("observed" if name in self._observed else _family_of(name))[name]

    def table(self) -> dict[str, NDArray[Any]]:
        figures = {name: one for family in _FAMILIES for name, one in self._family(family).items()}
        counts = {name: np.rint(figures.pop(name)).astype(np.int64) for name in COUNTS}
        basis = {"estimate_basis": self._estimates.basis()[self._occupied]}
        return {"period": self.period, "segment": self.segment, **counts, **figures, **basis}

    def _family(self, family: str) -> Columns:
        if family not in self._families:
            share = self._view.model.monitored_share
            figures = [
                (name, values / share if _is_total(name) else values)
                for name, values in self._work_out(family).items()
            ]
            self._families[family] = {
                name: np.where(self._is_undefined(name), np.nan, values)[self._occupied]
                for name, values in figures
            }
        return self._families[family]

    def _work_out(self, family: str) -> Columns:
        view, sheet = self._view, self._sheet
        match family:
            case "observed":
                return self._observed
            case "calibration":
                return calibration_metrics(sheet)
            case "estimates":
                return self._estimates.columns()
            case "ranking":
                return self._ranking()
            case "tags":
                return _tagged(view, *self._grouped(view.tags), self._observed["decisions"])
            case "money":
                return _money(sheet) | self._estimates.money()
            case "approved":
                return _approved(sheet) | self._estimates.approved()
        return gaps(self._observed, self._segments)

    def _ranking(self) -> Columns:
        view, periods, segments = self._view, self._periods, self._segments
        groups = periods.count * segments
        ranks, group = self._grouped(view.ranks)
        weights = _by_outcome(view, ranks) * ranks.count[:, None]
        curves = by_falling_score(group, PLACE_OF_CODE[ranks.bin], weights, groups)
        within, group = self._grouped(view.positions)
        factors = _by_outcome(view, within)
        weights = np.hstack([factors[:, [one]] * within.sums for one in (NEGATIVE, POSITIVE)])
        positions = by_falling_score(group, PLACE_OF_CODE[within.bin], weights, groups)
        metrics = ranking_metrics(curves, view.model.fixed_fpr, positions)
        capacity = (view.model.review_capacity or np.nan) * periods.length / DAY
        capacity *= view.model.monitored_share
        return metrics | capacity_metrics(curves, segments, np.full(periods.count, capacity))

    def _is_undefined(self, name: str) -> Mask | bool:
        sheet, counts = self._sheet, self._observed
        if not self._view.model.score.is_probability and (
            name.startswith(_PROBABILITY_FIGURES)
            or (sheet.nowcast.label_free and is_estimated(name))
        ):
            return True
        absent = self._lacks_amounts if name.startswith(_FAMILIES["money"]) else False
        if is_estimated(name):
            return absent
        if name.startswith(_TWO_SIDED_FIGURES):
            return np.asarray(
                absent | sheet.one_sided.any(axis=0) & (counts["fp"] + counts["tn"] == 0)
            )
        if name.startswith(_OF_APPROVED):
            return np.asarray(sheet.one_sided[ALLOWED] & (counts["tn"] == 0))
        return absent

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self._sheet)

    @cached_property
    def _lacks_amounts(self) -> Mask:
        """A decision without an amount counts as 1."""
        sheet = self._sheet
        differs = sheet.by_side(sheet.decided, Sum.AMOUNT) != sheet.by_side(sheet.decided)
        return np.asarray(~differs.any(axis=0))

    def _grouped(self, read: Callable[[int, int, int | None], Tally]) -> tuple[Tally, Ints]:
        tally = read(self._periods.start, self._periods.end, self._segment)
        within = tally.segment if self._segment is None else 0
        return tally, self._periods.index(tally) * self._segments + within


def _family_of(name: str) -> str:
    named = (family for family, starts in _FAMILIES.items() if name.startswith(starts))
    family = next(named, "estimates")
    return "estimates" if family == "calibration" and is_estimated(name) else family


def _is_total(column: str) -> bool:
    return (column.rpartition("_")[0] if is_estimated(column) else column) in _TOTALS


def is_estimated(column: str) -> bool:
    return column.endswith(("_estimate", "_low", "_high")) and "_ci_" not in column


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


def _money(sheet: Sheet) -> Columns:
    missed, caught = sheet.by_side(sheet.positive, Sum.AMOUNT)
    stopped = caught + sheet.by_side(sheet.negative, Sum.AMOUNT)[ALERTED]
    counted = sheet.total(sheet.positive + sheet.negative) > 0
    return {
        "amount_caught": np.where(counted, caught, np.nan),
        "amount_missed": np.where(counted, missed, np.nan),
        "recall_by_amount": ratio(caught, caught + missed),
        "precision_by_amount": ratio(caught, stopped),
    }


def _approved(sheet: Sheet) -> Columns:
    """Of the decisions that did not alert: how many went bad, against what their scores said."""

    def summed(factor: Floats, column: Sum = Sum.COUNT) -> Floats:
        return np.asarray(sheet.by_side(factor, column)[ALLOWED])

    counted = sheet.positive + sheet.negative
    rates = rate("approved_bad_rate", summed(sheet.positive), summed(counted))
    expected = ratio(summed(counted, Sum.SCORE), summed(counted))
    return {
        "approved_mean_score": ratio(summed(sheet.decided, Sum.SCORE), summed(sheet.decided)),
        **rates,
        **{name.replace(*_OF_APPROVED): ratio(one, expected) for name, one in rates.items()},
    }


def _by_outcome(view: View, ranks: Tally) -> Floats:
    """The factor by which each entry adds to the decisions, the negatives and the positives."""
    factors = np.empty((len(ranks.outcome), 3))
    for outcome in (DECIDED, NEGATIVE, POSITIVE):
        factors[:, outcome] = ranks.outcome == outcome
    if view.negative_if_missing.any():
        assumed = view.negative_if_missing.take(ranks.action) * view.mature_share(ranks)
        factors[:, NEGATIVE] += ranks.unlabelled * assumed
    return factors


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
