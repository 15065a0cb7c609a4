"""Array types, and the arithmetic that every statistic shares."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ratio(top: ArrayLike, bottom: ArrayLike, undefined: float = np.nan) -> Floats:
    """Divide. Nothing over nothing is undefined: a zero would page someone about a quiet hour."""
    quotient = np.full(np.broadcast(top, bottom).shape, float(undefined))
    np.divide(top, bottom, out=quotient, where=np.not_equal(bottom, 0))
    return quotient


def total(index: NDArray[Any], weights: ArrayLike, size: int) -> Floats:
    """Sum weights by index."""
    return np.bincount(index, np.asarray(weights), size).astype(np.float64, copy=False)


def grid_total(index: tuple[NDArray[Any], ...], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Sum weights into a dense array of the given shape."""
    flat = index[0].astype(np.intp)
    for inner, size in zip(index[1:], shape[1:], strict=True):
        flat *= size
        flat += inner
    return total(flat, weights, math.prod(shape)).reshape(shape)


def expit(log_odds: ArrayLike) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -40, 40)))
    return chance


def logit(chance: ArrayLike) -> Floats:
    inside = np.clip(chance, 1e-15, 1 - 1e-15)
    log_odds: Floats = np.log(inside / (1 - inside))
    return log_odds
