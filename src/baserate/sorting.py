"""A radix sort, for keys that are not negative. With few bits that vary, it needs few passes."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Ints

Order = NDArray[np.int32]

# A pass's counters then fit the processor's nearest cache.
_DIGIT_BITS = 12
_BELOW_TWO_DIGITS = np.uint64(64 - 2 * _DIGIT_BITS)


def order_of(keys: Ints) -> Order:
    """A stable `argsort`."""
    squeezed, bits = _squeeze(keys)
    order: Order = np.arange(len(keys), dtype=np.int32)
    for shift in range(0, bits, _DIGIT_BITS):
        squeezed, order = _sort_by_digit(squeezed, order, shift)
    return order


def order_of_hashes(keys: NDArray[np.uint64]) -> Ints:
    """Their first digits nearly sort them, and numpy's stable sort is quick on what nearly is."""
    nearly = order_of((keys >> _BELOW_TWO_DIGITS).view(np.int64)).astype(np.int64)
    return nearly[np.argsort(keys[nearly], kind="stable")]


def number_keys(keys: Ints, in_stretches: bool = False) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them.

    Keys that come in sorted stretches merge faster than they sort.

    >>> number_keys(np.array([70, 3, 70]))
    (array([ 3, 70]), array([1, 0, 1]))
    """
    order = np.argsort(keys, kind="stable").astype(np.int32) if in_stretches else order_of(keys)
    distinct, places = np.empty_like(keys), np.empty_like(keys)
    return distinct[: _number(keys, order, distinct, places)].copy(), places


def _squeeze(keys: Ints) -> tuple[Ints, int]:
    """The keys without the bits in which they all agree, and how many bits that leaves."""
    varying = int(np.bitwise_or.reduce(keys) & ~np.bitwise_and.reduce(keys))
    squeezed, bits = np.zeros_like(keys), 0
    while varying:
        # Adding the lowest bit carries through the lowest stretch of ones, and clears it.
        lowest = varying & -varying
        stretch = varying & ~(varying + lowest)
        _move_bits(keys, stretch, lowest.bit_length() - 1 - bits, squeezed)
        varying, bits = varying - stretch, bits + stretch.bit_count()
    return squeezed, bits


@njit(cache=True)  # type: ignore[untyped-decorator]
def _move_bits(keys: Ints, mask: int, shift: int, squeezed: Ints) -> None:
    for row in range(len(keys)):
        squeezed[row] |= (keys[row] & mask) >> shift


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
def _number(keys: Ints, order: Order, distinct: Ints, places: Ints) -> int:
    count, previous = 0, -1
    for row in order:
        count += keys[row] != previous
        previous = distinct[count - 1] = keys[row]
        places[row] = count - 1
    return count
