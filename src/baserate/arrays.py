"""Array types, and the arithmetic that every statistic shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ratio(top: ArrayLike, bottom: ArrayLike, undefined: float = np.nan) -> Floats:
    """Divide. Nothing over nothing is undefined: a zero would page someone about a quiet hour."""
    top, bottom = np.broadcast_arrays(top, bottom)
    quotient: Floats = np.divide(
        top, bottom, out=np.full(top.shape, float(undefined)), where=bottom != 0
    )
    return quotient


def total(index: NDArray[Any], weights: ArrayLike, size: int) -> Floats:
    """Sum weights by index."""
    return np.bincount(index, np.asarray(weights), size).astype(np.float64, copy=False)


def grid_total(index: tuple[NDArray[Any], ...], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Sum weights into a dense array of the given shape."""
    flat = np.asarray(np.ravel_multi_index(index, shape))
    return total(flat, weights, int(np.prod(shape))).reshape(shape)


def expit(log_odds: ArrayLike) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -40, 40)))
    return chance


def logit(chance: ArrayLike) -> Floats:
    inside = np.clip(chance, 1e-15, 1 - 1e-15)
    log_odds: Floats = np.log(inside / (1 - inside))
    return log_odds
