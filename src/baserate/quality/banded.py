"""The part of a banded matrix's inverse that lies in its band, in time linear in its size."""

import numpy as np
from numba import njit

from baserate.arrays import Floats


@njit(cache=True)  # type: ignore[untyped-decorator]
def inverse_in_band(factor: Floats) -> Floats:
    """Takahashi's recurrence. Like the Cholesky `factor`, it has a row for each lower diagonal."""
    diagonals, size = factor.shape
    inverse = np.zeros((diagonals, size))
    for column in range(size - 1, -1, -1):
        reach = min(diagonals, size - column)
        for below in range(reach - 1, -1, -1):
            rest = 0.0 if below else 1 / factor[0, column]
            for other in range(1, reach):
                known = inverse[abs(below - other), column + min(below, other)]
                rest -= factor[other, column] * known
            inverse[below, column] = rest / factor[0, column]
    return inverse
