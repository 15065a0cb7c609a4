"""How each group of a segment field differs from everyone who is not in it."""

import numpy as np

from baserate.arrays import Floats, ratio
from baserate.quality.rates import Columns, wilson


def gaps(counts: Columns, segments: int) -> Columns:
    """A group is `period * segments + segment`, and segment 0 is everyone, who has no gap."""
    tp, fp, fn, tn = (counts[name] for name in ("tp", "fp", "fn", "tn"))
    rates = {
        "alert_rate": (counts["alerts"], counts["decisions"]),
        "recall": (tp, tp + fn),
        "fpr": (fp, fp + tn),
    }
    columns = {}
    for name, own in rates.items():
        rest = (one[::segments].repeat(segments) - one for one in own)
        for end, values in zip(("", "_ci_low", "_ci_high"), rate_ratio(*own, *rest), strict=True):
            columns[f"{name}_vs_rest{end}"] = values
    return columns


def rate_ratio(
    hits: Floats, trials: Floats, other_hits: Floats, other_trials: Floats
) -> tuple[Floats, Floats, Floats]:
    """One rate over another, with a 95% interval made from their Wilson intervals (MOVER-R).

    Unlike the usual interval in logarithms, it allows for no hits:

    >>> np.round(rate_ratio(*np.array([[0.0], [50], [10], [50]])), 2).ravel()
    array([0. , 0. , 0.4])
    """
    own, other = ratio(hits, trials), ratio(other_hits, other_trials)
    (own_low, own_high), (other_low, other_high) = (
        [end * (2 * rate - end) for end in wilson(*counts)]
        for rate, counts in ((own, (hits, trials)), (other, (other_hits, other_trials)))
    )

    def root(first: Floats, second: Floats) -> Floats:
        return np.asarray(own * other + np.sqrt(np.maximum((own * other) ** 2 - first * second, 0)))

    low = np.where(own == 0, 0 * other, ratio(own_low, root(own_low, other_high)))
    return ratio(own, other), low, ratio(root(own_high, other_low), other_low)
