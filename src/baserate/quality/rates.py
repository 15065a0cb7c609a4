"""The confusion matrix's rates, with their intervals."""

import numpy as np

from baserate.arrays import Floats, ratio

# The normal quantile of a two-sided 95% interval.
CONFIDENCE_SIGMAS = 1.959964

Columns = dict[str, Floats]


def wilson(hits: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """A 95% interval that stays within 0 and 1, even for 0 hits out of 3."""
    squared = CONFIDENCE_SIGMAS**2
    centre = hits + squared / 2
    reach = CONFIDENCE_SIGMAS * np.sqrt(
        np.maximum(ratio(hits * (trials - hits), trials), 0) + squared / 4
    )
    low, high = ((centre + side * reach) / (trials + squared) for side in (-1, 1))
    return np.where(hits == 0, 0 * low, low), np.where(hits == trials, 1 + 0 * high, high)


def rate(name: str, hits: Floats, trials: Floats) -> Columns:
    low, high = wilson(hits, trials)
    return {name: ratio(hits, trials), f"{name}_ci_low": low, f"{name}_ci_high": high}


def confusion_rates(tp: Floats, fp: Floats, fn: Floats, tn: Floats, beta: float) -> Columns:
    positives, negatives = tp + fn, fp + tn
    weighted_hits = (1 + beta**2) * tp
    margins = (tp + fp) * positives * negatives * (tn + fn)
    return {
        **rate("positive_rate", positives, positives + negatives),
        **rate("precision", tp, tp + fp),
        **rate("recall", tp, positives),
        **rate("specificity", tn, negatives),
        **rate("fpr", fp, negatives),
        **rate("overturned_share", fp, tp + fp),
        "balanced_accuracy": (ratio(tp, positives) + ratio(tn, negatives)) / 2,
        "f_beta": ratio(weighted_hits, weighted_hits + beta**2 * fn + fp),
        "mcc": ratio(tp * tn - fp * fn, np.sqrt(np.maximum(margins, 0))),
    }
