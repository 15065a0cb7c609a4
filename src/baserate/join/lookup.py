"""Finding keys among a run's sorted ones, with a Bloom filter in front."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

# Four keys to a 64-bit filter word, with four bits each, lets under 1% of absent keys through.
_KEYS_PER_WORD = 4
_HALF, _ONE, _BIT_IN_WORD = np.uint64(32), np.uint64(1), np.uint64(63)
_BIT_FIELDS = tuple(np.uint64(shift) for shift in (0, 6, 12, 18))
# Keys are evenly spread, so each guess at a place is off by about the root of the last one's error.
_GUESSES = 4


class Probe:
    """Distinct keys to look for. Sorted, so that filters and files are read front to back."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.bits = _filter_bits(keys)


def build_filter(keys: Keys) -> Keys:
    words = np.zeros(len(keys) // _KEYS_PER_WORD + 1, np.uint64)
    _set_bits(words, keys, _filter_bits(keys))
    return words


def find_rows(keys: Keys, words: Keys, probe: Probe) -> NDArray[np.intp]:
    """The rows of `keys`, whose filter is `words`, that hold any of the probe's."""
    spans = np.empty((2, len(probe.keys)), np.intp)
    first, counts = spans[:, : _find(keys, words, probe.keys, probe.bits, spans)]
    rows: NDArray[np.intp] = np.repeat(first - np.cumsum(counts) + counts, counts)
    return rows + np.arange(len(rows))


@njit(cache=True)  # type: ignore[untyped-decorator]
def _filter_bits(keys: Keys) -> Keys:
    bits = np.zeros_like(keys)
    for row, key in enumerate(keys):
        for shift in _BIT_FIELDS:
            bits[row] |= _ONE << (key >> shift & _BIT_IN_WORD)
    return bits


@njit(cache=True)  # type: ignore[untyped-decorator]
def _place(key: np.uint64, places: int) -> np.int64:
    """Where the key falls, if all possible keys are spread evenly over so many places."""
    return np.int64((key >> _HALF) * np.uint64(places) >> _HALF)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _set_bits(words: Keys, keys: Keys, bits: Keys) -> None:
    for row, key in enumerate(keys):
        words[_place(key, len(words))] |= bits[row]


@njit(cache=True)  # type: ignore[untyped-decorator]
def _find(keys: Keys, words: Keys, wanted: Keys, bits: Keys, spans: NDArray[np.intp]) -> int:
    # The filter first and alone: without a branch, its reads of memory overlap.
    likely, passed = np.empty(len(wanted), np.uint64), 0
    for index, key in enumerate(wanted):
        likely[passed] = key
        passed += words[_place(key, len(words))] & bits[index] == bits[index]
    # Likewise each round of guesses, for all the keys at once.
    size, guesses = len(keys), spans[0]
    for index in range(passed):
        guesses[index] = _place(likely[index], size)
    for _ in range(_GUESSES):
        for index in range(passed):
            error = _place(likely[index], size) - _place(keys[guesses[index]], size)
            guesses[index] = min(max(guesses[index] + error, 0), size - 1)
    for index, key in enumerate(likely[:passed]):
        row = guesses[index]
        low, high, reach = row, row, 1
        # Usually a step or two, but many rows of one id can lead the guesses far astray.
        while low > 0 and keys[low] >= key:
            low, reach = max(low - reach, 0), 2 * reach
        while high < size and keys[high] < key:
            high, reach = min(high + reach, size), 2 * reach
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
        while high < size and keys[high] == key:
            high += 1
        spans[0, index], spans[1, index] = low, high - low
    return passed
