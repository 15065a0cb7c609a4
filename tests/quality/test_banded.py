import numpy as np
import pytest
from scipy.linalg import cholesky_banded

from baserate.quality.banded import inverse_in_band


@pytest.mark.parametrize("size", [3, 4, 40])
def test_the_band_is_that_of_the_whole_inverse(size):
    root = np.triu(np.tril(np.random.default_rng(0).normal(size=(size, size))), -3)
    matrix = root @ root.T + np.eye(size)

    def band(whole):
        return np.array([np.pad(np.diag(whole, -below), (0, below)) for below in range(4)])

    found = inverse_in_band(cholesky_banded(band(matrix), lower=True))
    assert found == pytest.approx(band(np.linalg.inv(matrix)))
