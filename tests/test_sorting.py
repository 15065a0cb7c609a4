import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baserate.sorting import number_keys, order_of, order_of_hashes

BITS = st.integers(0, 2**63 - 1)


@given(st.lists(BITS), BITS, BITS, st.booleans())
def test_keys_sort_and_number_as_numpy_has_them(values, varying, constant, in_stretches):
    keys = np.array(values * 2, np.int64) & varying | constant & ~varying
    assert order_of(keys).tolist() == np.argsort(keys, kind="stable").tolist()
    expected = np.unique(keys, return_inverse=True)
    assert [one.tolist() for one in number_keys(keys, in_stretches)] == [
        one.tolist() for one in expected
    ]


@given(st.lists(st.integers(0, 2**64 - 1)))
def test_hashes_sort_even_when_they_begin_alike(values):
    assert np.array(values, np.uint64)[
        order_of_hashes(np.array(values, np.uint64))
    ].tolist() == sorted(values)


@pytest.mark.parametrize("repeats", [1, 3, 500])
def test_hashes_keep_their_order_of_arrival_however_often_one_repeats(repeats):
    random = np.random.default_rng(0)
    distinct = random.integers(2**64, size=2_000, dtype=np.uint64)
    keys = random.permutation(np.append(distinct, distinct[:5].repeat(repeats)))
    assert order_of_hashes(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize("spread", [1, 50, 10**6])
def test_keys_number_alike_whether_they_lie_close_or_far_apart(spread):
    times, codes = np.random.default_rng(0).integers([[spread], [40]], size=(2, 3_000))
    keys = (times + 2**20 - 9) << 30 | codes << 4
    distinct, places = number_keys(keys)
    assert distinct.tolist() == np.unique(keys).tolist()
    assert distinct[places].tolist() == keys.tolist()
