"""Item neighbours that know about order: which items tend to follow which.

Two items of one user count as a pair if few others came between them. Only each item's best
neighbours are kept, so memory is linear in the catalogue.

Sums over pairs are made by packing a key and a value into one 64-bit number and sorting. NumPy
sorts those with vector instructions, several times faster than a sparse matrix adds duplicates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fairrec.models.blend.ranker import MAX_ITEMS
from fairrec.models.blend.timelines import Timelines
from fairrec.models.top_k import NO_ITEM
from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask

WIDTH = 64
WINDOW = 15
MAX_PAIRS = 2**23
"""The window narrows on large data, where near pairs alone are plenty."""
SOURCE_DAMPING, TARGET_DAMPING, PRIOR_COUNT = 0.7, 0.3, 10
"""A sum is divided by these powers of the two items' numbers of users, plus the prior count."""

_ITEM_BITS = MAX_ITEMS - 1
_LEVELS = 2**13 - 1
_EARLIER_FIRST, _LATER_FIRST, _TIED = range(3)


@dataclass(frozen=True, eq=False)
class Neighbours(Stored):
    items: Ints
    """For each item its best neighbours, filled up with `NO_ITEM`."""
    values: Floats
    """The usual item's row has a length of 1. That of an item with few users is shorter."""

    @classmethod
    def none(cls, n_items: int) -> Self:
        return cls(np.zeros((n_items, 0), np.int32), np.zeros((n_items, 0), np.float32))

    @classmethod
    def count(cls, timelines: Timelines, targets: Mask, decay: float) -> Self:
        """Only the items marked in `targets` can be neighbours.

        Doubling the distance multiplies a pair's weight by `decay`. A pair also counts backward,
        from the later item to the earlier, at `decay` cubed. So the lower the decay, the more
        order matters.
        """
        low, high, upward, downward = _pair_sums(timelines, decay)
        users = np.bincount(timelines.item, minlength=len(targets)).astype(np.float32) + PRIOR_COUNT
        of_source, of_target = users**-SOURCE_DAMPING, users**-TARGET_DAMPING * targets
        keys = []
        for source, target, sums in (low, high, upward), (high, low, downward):
            # The leading bits of a positive float sort as the float does.
            level = (sums * of_target[target]).view(np.int32) >> 16
            keys.append(source << 39 | (0x7FFF - level).astype(np.int64) << 24 | target)
        key = np.concatenate(keys)
        key.sort()
        starts = key.searchsorted(np.arange(len(targets), dtype=np.int64) << 39)
        counts = np.diff(starts, append=len(key))
        place = np.arange(np.clip(counts.max(), 1, WIDTH))
        best = np.append(key, 0).take(starts[:, None] + place, mode="clip")
        values = ((0x7FFF - (best >> 24 & 0x7FFF)) << 16).astype(np.int32).view(np.float32)
        values = np.where(place < counts[:, None], values, 0) * of_source[:, None]
        values /= np.average(np.linalg.norm(values, axis=1), weights=users) + 1e-30
        return cls(np.where(values > 0, best & _ITEM_BITS, NO_ITEM).astype(np.int32), values)

    def sums(self, sources: Ints, weights: Floats) -> tuple[Ints, Floats]:
        """For each row of `sources`, the weighted sum of their neighbours' values. An item's sum
        stands in one of its columns, and 0 in any other."""
        values = self.values.take(sources, axis=0) * weights[:, :, None].astype(np.float32)
        key = self.items.take(sources, axis=0).astype(np.int64)
        key <<= 32
        key |= values.view(np.int32)
        key = key.reshape(len(sources), -1)
        key.sort(axis=1)
        halves = key.view(np.int32).ravel()
        items = halves[1::2].copy()
        first = np.append(True, items[1:] != items[:-1])
        first[:: key.shape[1]] = True
        starts, sums = np.flatnonzero(first), np.zeros(len(items), np.float32)
        sums[starts] = np.bincount(first.cumsum() - 1, halves[::2].view(np.float32))
        return items.reshape(key.shape), sums.reshape(key.shape)


def _pair_sums(timelines: Timelines, decay: float) -> tuple[Ints, Ints, Floats, Floats]:
    """Each pair of items that occurs, lower number first, and its weight in either direction."""
    user, age, item = timelines.user, timelines.age, timelines.item.astype(np.int64)
    moment = np.append(0, (np.diff(age) != 0) | (np.diff(user) != 0)).cumsum()
    # The order within a moment is unknown, and the more items it has, the less they are related.
    tied_level = (_LEVELS * (np.bincount(moment) - 1).clip(1) ** -0.4).astype(np.int64)[moment]
    keys = [np.zeros(0, np.int64)]
    for lag in range(1, np.clip(MAX_PAIRS // len(item), 2, WINDOW) + 1):
        later, earlier, tied = item[:-lag], item[lag:], moment[:-lag] == moment[lag:]
        ordered = round(_LEVELS * decay ** np.log2(lag)) << 2 | (later < earlier) * _LATER_FIRST
        key = np.minimum(later, earlier) << 39 | np.maximum(later, earlier) << 15
        key |= np.where(tied, tied_level[lag:] << 2 | _TIED, ordered)
        keys.append(key[user[:-lag] == user[lag:]])
    key = np.concatenate(keys)
    key.sort()
    pair, code = key >> 15, (key & 0x7FFF).astype(np.int16)
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    codes = np.arange(2**15)
    backward, tie = decay**3, (1 + decay**3) / 2
    upward, downward = (
        np.add.reduceat(((codes >> 2) / _LEVELS * by_order[codes & 3]).astype("f4")[code], starts)
        for by_order in np.array([[1, backward, tie, 0], [backward, 1, tie, 0]])
    )
    return pair[starts] >> 24, pair[starts] & _ITEM_BITS, upward, downward
