"""Whole numbers as both Kafka's records and Avro write them."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(inline="always", boundscheck=True)  # type: ignore[untyped-decorator]
def varint(data: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """A zigzag integer, seven bits to a byte, and the position after it."""
    value = shift = 0
    while True:
        byte = int(data[position])
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return (value >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(value & 1), position
