"""Numbers as the page's JSON holds them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Data = dict[str, Any]

HEADLINE = ["recall", "precision", "positive_rate", "cost_per_1000"]
SHOWN = [f"{name}_{part}" for name in HEADLINE for part in ("estimate", "shown_low", "shown_high")]
_DIGITS = 4


def columns(table: pd.DataFrame, names: list[str]) -> Data:
    return dict(zip(names, rounded(table[names].to_numpy(float).T), strict=True))


def shown_estimates(table: pd.DataFrame) -> Data:
    """The headline figures of rows that have been through `with_shown_intervals`."""
    about = {f"{name}_about": table[f"{name}_about"].tolist() for name in HEADLINE}
    return columns(table, SHOWN) | about


def rounded(values: ArrayLike) -> list[Any]:
    """To a few significant digits, but whole numbers in full, which keeps the page small."""
    numbers = np.asarray(values, float)
    size = np.log10(np.abs(numbers), out=np.zeros_like(numbers), where=np.abs(numbers) > 0)
    scale = 10 ** np.clip(_DIGITS - 1 - np.floor(size), 0, 15)
    return list((np.rint(numbers * scale) / scale).tolist())
