"""Sorts and numbers keys that are not negative. The fewer of their bits vary, the quicker."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Ints

Order = NDArray[np.int32]

# A pass's counters then fit the processor's nearest cache.
_DIGIT_BITS = 12
# With up to this many possible keys for each real one, a bit for each is quicker than a sort.
_SPARSEST = 256
# Only the repeats of one id come to so many in a pile. Sorting by insertion could then take long.
_CROWDED = 100
_HALF = np.uint64(32)


def order_of(keys: Ints) -> Order:
    """A stable `argsort`."""
    return _radix_order(*_squeeze(keys))


def order_of_hashes(keys: NDArray[np.uint64]) -> Ints:
    """A stable `argsort`. Hashes spread evenly, so their first bits all but place them."""
    order = np.empty(len(keys), np.intp)
    return order if _sort_spread(keys.astype(np.uint64), order) else np.argsort(keys, kind="stable")


def number_keys(keys: Ints, in_stretches: bool = False) -> tuple[Ints, Order]:
    """The distinct keys in order, and each key's place among them.

    Keys that come in sorted stretches merge faster than they sort.

    >>> number_keys(np.array([70, 3, 70]))
    (array([ 3, 70]), array([1, 0, 1], dtype=int32))
    """
    squeezed, largest = _squeeze(keys)
    places = np.empty(len(keys), np.int32)
    if largest < _SPARSEST * len(keys):
        return _number_by_bitmap(keys, squeezed, largest, places), places
    if in_stretches:
        order = np.argsort(keys, kind="stable").astype(np.int32)
    else:
        order = _radix_order(squeezed, largest)
    return _number_in_order(keys, order, places), places


def _radix_order(keys: Ints, largest: int) -> Order:
    order: Order = np.arange(len(keys), dtype=np.int32)
    for shift in range(0, largest.bit_length(), _DIGIT_BITS):
        keys, order = _sort_by_digit(keys, order, shift)
    return order


@njit(cache=True)  # type: ignore[untyped-decorator]
def _squeeze(keys: Ints) -> tuple[Ints, int]:
    """The keys in the same order, from 0 and without the bits that they share; and the largest."""
    varying = 0
    for row in range(len(keys)):
        varying |= keys[row] ^ keys[0]
    squeezed, shared, stretch = np.zeros(len(keys), np.int64), 0, 0
    for bit in range(64):
        if varying >> bit & 1:
            stretch |= 1 << bit
            continue
        if stretch:
            for row in range(len(keys)):
                squeezed[row] |= (keys[row] & stretch) >> shared
        shared, stretch = shared + 1, 0
    least, largest = np.iinfo(np.int64).max, 0
    for row in range(len(keys)):
        least, largest = min(least, squeezed[row]), max(largest, squeezed[row])
    for row in range(len(keys)):
        squeezed[row] -= least
    return squeezed, max(largest - least, 0)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _sort_by_digit(keys: Ints, order: Order, shift: int) -> tuple[Ints, Order]:
    mask = (1 << _DIGIT_BITS) - 1
    starts = np.zeros(mask + 2, np.uint32)
    for key in keys:
        starts[(key >> shift & mask) + 1] += 1
    for digit in range(mask):
        starts[digit + 1] += starts[digit]
    sorted_keys, sorted_order = np.empty_like(keys), np.empty_like(order)
    for row in range(len(keys)):
        digit = keys[row] >> shift & mask
        place = starts[digit]
        sorted_keys[place], sorted_order[place] = keys[row], order[row]
        starts[digit] = place + 1
    return sorted_keys, sorted_order


@njit(cache=True)  # type: ignore[untyped-decorator]
def _sort_spread(keys: NDArray[np.uint64], order: Ints) -> bool:
    """Deals the rows into as many piles, and sorts each by insertion. False if one is crowded."""
    piles = (keys >> _HALF) * np.uint64(len(keys)) >> _HALF
    starts = np.zeros(len(keys) + 1, np.uint32)
    for row in range(len(keys)):
        starts[piles[row] + np.uint64(1)] += 1
    if starts.max() > _CROWDED:
        return False
    for pile in range(len(keys)):
        starts[pile + 1] += starts[pile]
    for row in range(len(keys)):
        order[starts[piles[row]]] = row
        starts[piles[row]] += 1
    for place in range(1, len(keys)):
        row = order[place]
        while place and keys[order[place - 1]] > keys[row]:
            order[place], place = order[place - 1], place - 1
        order[place] = row
    return True


@njit(cache=True)  # type: ignore[untyped-decorator]
def _number_in_order(keys: Ints, order: Order, places: Order) -> Ints:
    distinct, count, previous = np.empty_like(keys), 0, -1
    for row in order:
        count += keys[row] != previous
        previous = distinct[count - 1] = keys[row]
        places[row] = count - 1
    return distinct[:count].copy()


@njit(cache=True)  # type: ignore[untyped-decorator]
def _number_by_bitmap(keys: Ints, squeezed: Ints, largest: int, places: Order) -> Ints:
    """With a bit set for each key that occurs, a key's place is the number of bits before it."""
    words = np.zeros(largest // 32 + 1, np.uint32)
    for key in squeezed:
        words[np.uint64(key >> 5)] |= 1 << (key & 31)
    before, count = np.empty(len(words), np.int32), 0
    for word in range(len(words)):
        before[word] = count
        count += _ones(words[word])
    distinct = np.empty(count, np.int64)
    for row in range(len(keys)):
        own, lower = np.uint64(squeezed[row] >> 5), (1 << (squeezed[row] & 31)) - 1
        place = places[row] = before[own] + _ones(words[own] & lower)
        distinct[np.uint64(place)] = keys[row]
    return distinct


@njit(inline="always")  # type: ignore[untyped-decorator]
def _ones(word: int) -> int:
    """The compiler knows this loop, and makes one instruction of it."""
    left, count = np.int64(word), 0
    while left:
        left &= left - 1
        count += 1
    return count
