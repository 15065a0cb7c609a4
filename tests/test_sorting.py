import numpy as np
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
