"""Numbers as the page's JSON holds them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Data = dict[str, Any]

HEADLINE = ["recall", "precision", "positive_rate", "cost_per_1000"]


def rounded(values: ArrayLike, digits: int = 4) -> list[Any]:
    """To a few significant digits, but whole numbers in full, which keeps the page small.

    >>> rounded([0.123456, 123456.7, float("nan")])
    [0.1235, 123457.0, None]
    """
    numbers = np.asarray(values, float)
    size = np.log10(np.abs(numbers), out=np.zeros_like(numbers), where=np.abs(numbers) > 0)
    scale = 10 ** np.clip(digits - 1 - np.floor(size), 0, 15)
    short = (np.rint(numbers * scale) / scale).astype(object)
    short[~np.isfinite(numbers)] = None
    return list(short.tolist())
