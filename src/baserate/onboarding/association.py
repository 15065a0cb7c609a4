"""Whether one group of decisions has higher scores than another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from baserate.arrays import Floats

# Several columns are tried, so two standard errors would often be passed by chance.
_STANDARD_ERRORS = 3
# With this many on each side, no real outcome is split exactly by a score.
_TELLING_SIZE = 20


@dataclass(frozen=True)
class Association:
    """The Mann-Whitney statistic as an area under the ROC curve, and how far chance may move it."""

    area: float = 0.5
    margin: float = 1.0
    is_exact: bool = False

    @property
    def is_higher(self) -> bool:
        return self.area - self.margin > 0.5

    @property
    def is_lower(self) -> bool:
        return self.area + self.margin < 0.5


def compare(scores: Floats, others: Floats) -> Association:
    """NaN stands for a decision that was not seen.

    >>> compare(np.array([0.9, 0.4, np.nan]), np.array([0.1, 0.5])).area
    0.75
    """
    scores, others = scores[~np.isnan(scores)], others[~np.isnan(others)]
    size, pairs = len(scores), len(scores) * len(others)
    if not pairs:
        return Association()
    ranks = pd.Series(np.concatenate([scores, others])).rank().to_numpy()
    area = float(ranks[:size].sum() - size * (size + 1) / 2) / pairs
    margin = _STANDARD_ERRORS * float(np.sqrt((len(ranks) + 1) / 12 / pairs))
    return Association(area, margin, area in (0, 1) and min(size, len(others)) >= _TELLING_SIZE)
