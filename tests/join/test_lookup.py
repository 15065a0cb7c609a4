import numpy as np
import pytest

from baserate.join.lookup import Probe, build_filter, find_rows


@pytest.mark.parametrize("size", [1, 2, 40, 50_000])
@pytest.mark.parametrize("repeats", [0, 20_000])
def test_every_row_of_a_key_is_found_however_lopsided_the_run(size, repeats):
    distinct, absent = np.random.default_rng(size).integers(2**64, size=(2, size), dtype=np.uint64)
    keys = np.sort(np.append(distinct, distinct[:1].repeat(repeats)))
    ends = np.array([0, 2**64 - 1], np.uint64)
    wanted = np.unique(np.concatenate([distinct[::2], absent, ends]))

    found = find_rows(keys, build_filter(keys), Probe(wanted))

    assert found.tolist() == np.flatnonzero(np.isin(keys, wanted)).tolist()
