"""The series of each window, model version and segment."""

from collections.abc import Iterator
from itertools import chain, tee, zip_longest

import numpy as np
import pandas as pd

from baserate.engine.figures import EVERY_VERSION, Figures
from baserate.outputs.prometheus.series import Metric, Series
from baserate.outputs.segments import worst_first

WINDOW_LABELS = ("model", "model_version", "segment", "window")

# By metric: for each series, its own label values and the column of `Figures.windows`.
COLUMNS: dict[Metric, dict[tuple[str, ...], str]] = {}


def _plain(short_name: str, column: str, help: str) -> None:
    COLUMNS[Metric(short_name, help, WINDOW_LABELS)] = {(): column}


def _split(short_name: str, label: str, columns: dict[str, str], help: str) -> None:
    metric = Metric(short_name, help, (*WINDOW_LABELS, label))
    COLUMNS[metric] = {(value,): column for value, column in columns.items()}


def _estimated(short_name: str, column: str, what: str) -> None:
    columns = {"point": f"{column}_estimate", "low": f"{column}_low", "high": f"{column}_high"}
    help = f"{what} once all labels are in, with a 95% interval for that final count."
    _split(short_name, "bound", columns, help)


def _of_model(short_name: str, column: str, what: str) -> None:
    columns = {"point": column, "low": f"{column}_ci_low", "high": f"{column}_ci_high"}
    _split(short_name, "bound", columns, f"{what}, with a 95% interval for the model.")


def _quantiles(short_name: str, column: str, help: str) -> None:
    columns = {share: f"{column}_p{share}_seconds" for share in ("50", "90")}
    _split(short_name, "percentile", columns, help)


_plain("window_decisions", "decisions", "Decisions made in the window.")
_plain("window_alerts", "alerts", "Decisions that alerted.")
_split(
    "window_outcomes",
    "outcome",
    {name: name for name in ("tp", "fp", "fn", "tn", "pending", "unknown")},
    "Decisions by what is known of them so far; they add up to the window's decisions.",
)
_plain("review_backlog_decisions", "review_backlog", "Alerts that still await a label.")
_plain("alert_rate_ratio", "alert_rate", "Share of decisions that alerted.")
_plain("positive_rate_ratio", "positive_rate", "Share of positives among known outcomes.")
_plain("precision_ratio", "precision", "Precision on known outcomes.")
_plain("recall_ratio", "recall", "Recall on known outcomes; too high while misses are yet to show.")
_estimated("positive_rate_estimate_ratio", "positive_rate", "The positive rate")
_estimated("precision_estimate_ratio", "precision", "Precision")
_estimated("recall_estimate_ratio", "recall", "Recall")
_plain("cost_per_thousand", "cost_per_1000", "Cost per 1,000 known outcomes, in units of costs.")
_estimated("cost_per_thousand_estimate", "cost_per_1000", "Cost per 1,000 decisions")
_plain("specificity_ratio", "specificity", "Share of known negatives that did not alert.")
_plain("false_positive_rate_ratio", "fpr", "Share of known negatives that alerted.")
_plain("balanced_accuracy_ratio", "balanced_accuracy", "Mean of recall and specificity.")
_plain("f_beta", "f_beta", "F-beta on known outcomes, at the configured beta.")
_plain("mcc", "mcc", "Matthews correlation on known outcomes.")
_plain("roc_auc", "roc_auc", "Area under the ROC curve on known outcomes.")
_plain("average_precision", "average_precision", "Average precision; chance is the positive rate.")
_plain("ks_statistic", "ks", "Largest gap between the two classes' score distributions.")
_plain("recall_at_fixed_fpr_ratio", "recall_at_fpr", "Best recall within fixed_fpr.")
_plain("precision_at_capacity_ratio", "precision_at_capacity", "Precision at review_capacity.")
_plain("recall_at_capacity_ratio", "recall_at_capacity", "Recall at review_capacity.")
_plain("mean_score", "mean_score", "Mean score of all decisions: the rate that the model expects.")
_plain("brier_score", "brier", "Brier score on known outcomes.")
_plain("log_loss", "log_loss", "Log loss on known outcomes.")
_split(
    "calibration_error",
    "binning",
    {"equal_width": "ece", "log_odds": "ece_rare"},
    "Binned calibration error on known outcomes; log_odds bins resolve rare events.",
)
_estimated("calibration_error_estimate", "ece", "Equal-width calibration error")
_plain("label_coverage_ratio", "label_coverage", "Share of decisions that have a label.")
_plain("overturned_ratio", "overturned_share", "Share of labelled alerts that were negative.")
_plain("decided_by_rule_ratio", "rule_share", "Share of decisions made by a rule, not the model.")
_plain("degraded_ratio", "degraded_share", "Share of decisions marked as degraded.")
_quantiles("positive_label_delay_seconds", "positive_delay", "Delay of the positive labels seen.")
_quantiles("negative_label_delay_seconds", "negative_delay", "Delay of the negative labels seen.")
_quantiles("feature_age_seconds", "feature_age", "Age of the features at the decision.")

# Under the cap, a segment gets the rest only once every segment has those above.
_ESSENTIAL = sum(map(len, COLUMNS.values()))

_of_model("positive_rate_model_ratio", "positive_rate", "The positive rate on known outcomes")
_of_model("precision_model_ratio", "precision", "Precision on known outcomes")
_of_model("recall_model_ratio", "recall", "Recall on known outcomes")
_plain("amount_caught", "amount_caught", "Summed amount of the known positives that alerted.")
_plain("amount_missed", "amount_missed", "Summed amount of the known positives that did not.")
_plain("recall_by_amount_ratio", "recall_by_amount", "Recall on known outcomes, by amount.")
_plain("precision_by_amount_ratio", "precision_by_amount", "Their precision, by amount.")
_estimated("amount_caught_estimate", "amount_caught", "The amount caught")
_estimated("amount_missed_estimate", "amount_missed", "The amount missed")
_estimated("recall_by_amount_estimate_ratio", "recall_by_amount", "Recall by amount")
_estimated("precision_by_amount_estimate_ratio", "precision_by_amount", "Precision by amount")
_plain("approved_mean_score", "approved_mean_score", "Mean score of those that did not alert.")
_of_model("approved_bad_rate_model_ratio", "approved_bad_rate", "Their positive rate so far")
_estimated("approved_bad_rate_estimate_ratio", "approved_bad_rate", "Their positive rate")
_of_model("actual_to_expected_model", "actual_to_expected", "That rate so far, over their score")
_estimated("actual_to_expected_estimate", "actual_to_expected", "That rate over their score")
_of_model("alert_rate_vs_rest", "alert_rate_vs_rest", "A segment's alert rate over everyone else's")
_of_model("recall_vs_rest", "recall_vs_rest", "Its recall so far over theirs")
_of_model("false_positive_rate_vs_rest", "fpr_vs_rest", "Its false positive rate over theirs")
_plain(
    "review_queue_decisions",
    "review_queue",
    "Alerts of any age that await review: the same in every window, and for version all only.",
)
_split(
    "review_age_seconds",
    "percentile",
    {
        "50": "review_age_p50_seconds",
        "90": "review_age_p90_seconds",
        "100": "review_age_max_seconds",
    },
    "How long they have waited.",
)

BASIS = Metric(
    "estimate_basis_info", "What the window's estimates rest on.", (*WINDOW_LABELS, "basis")
)
WINDOW_METRICS = [*COLUMNS, BASIS]

_SERIES = [(metric, *one) for metric, columns in COLUMNS.items() for one in columns.items()]
# Versions beyond the largest few come after all segments: one per request must not oust those.
_LEADING_VERSIONS = 3


def window_groups(figures: Figures) -> Iterator[list[Series]]:
    """The series of one version and segment at a time: `all` first, then by importance."""
    table = figures.windows()
    values = table[[column for _, _, column in _SERIES]].to_numpy(float)
    windows, bases = table["window"].tolist(), table["estimate_basis"].tolist()
    keys = table[["model_version", "segment", "window"]]
    rows_of = keys.groupby(["model_version", "segment"]).indices

    def series(version: str, segment: str, part: slice) -> list[Series]:
        # A version that is itself called `all` must not repeat a series.
        rows = {windows[row]: row for row in rows_of.get((version, segment), np.empty(0))[::-1]}
        group = []
        for window, row in rows.items():
            labels = figures.classifier.name, version, segment, window
            group += [] if part.start else BASIS(1, *labels, bases[row])
            for (metric, own, _), value in zip(
                _SERIES[part], values[row, part].tolist(), strict=True
            ):
                group += metric(value, *labels, *own)
        return group

    order = _by_importance(figures, table)
    yield series(*next(order), slice(None))
    first, again = tee(order)
    yield from (series(*one, slice(_ESSENTIAL)) for one in first)
    yield from (series(*one, slice(_ESSENTIAL, None)) for one in again)


def _by_importance(figures: Figures, table: pd.DataFrame) -> Iterator[tuple[str, str]]:
    def largest(column: str) -> list[str]:
        sizes = table.groupby(column)["decisions"].sum()
        return list(sizes.sort_values(ascending=False, kind="stable").index)

    in_turn = chain.from_iterable(zip_longest(worst_first(figures), largest("segment")))
    segments = [name for name in dict.fromkeys(in_turn) if name not in (None, "all")]
    versions = [name for name in largest("model_version") if name != EVERY_VERSION]
    yield from ((version, "all") for version in (EVERY_VERSION, *versions[:_LEADING_VERSIONS]))
    yield from ((EVERY_VERSION, segment) for segment in segments)
    yield from ((version, "all") for version in versions[_LEADING_VERSIONS:])
    yield from ((version, segment) for version in versions for segment in segments)
