"""Sorting a hundred million rows quickly, and with little memory beside the rows themselves."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fairrec.types import Ints, Mask

BLOCK_ROWS = 2**16
"""Few enough that a block is sorted within the processor's cache."""


def stable_order(*keys: Ints) -> Ints:
    """The order that sorts rows by the first key, then the second, and leaves ties as they are."""
    order = _order_by(keys[-1])
    for key in reversed(keys[:-1]):
        order = order[_order_by(key[order])]
    return order


def user_blocks(user: Ints) -> Iterator[slice]:
    """Slices of a sorted column, each of which holds whole users."""
    starts = np.unique(np.searchsorted(user, user[::BLOCK_ROWS])).tolist()
    return (slice(start, stop) for start, stop in pairwise([*starts, len(user)]))


def renumber(numbers: Ints, count: int, dtype: str = "i4") -> tuple[Ints, Mask]:
    """Close the gaps that absent numbers leave, and mark those that are present."""
    present = np.zeros(count, bool)
    present[numbers] = True
    return (np.cumsum(present, dtype=dtype) - 1)[numbers], present


def _order_by(key: Ints) -> Ints:
    """With each row's place packed below its key, this is a plain sort of integers, which NumPy
    does several times faster than `argsort`."""
    row_bits, low = len(key).bit_length(), int(key.min()) if len(key) else 0
    if (int(key.max(initial=low)) - low).bit_length() + row_bits > 63:
        return np.argsort(key, kind="stable")
    order = np.arange(len(key), dtype=np.int32)
    packed = np.subtract(key, low, dtype=np.int64)
    packed <<= row_bits
    packed |= order
    packed.sort()
    np.bitwise_and(packed, (1 << row_bits) - 1, out=order, casting="unsafe")
    return order
