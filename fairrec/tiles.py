"""A catalogue cut into tiles that fit the CPU's cache, to shortlist items for a block of users.

Items that can score highest come first. They set a floor that k items reach, and a user skips
each tile in which nothing could reach it (the Cauchy-Schwarz inequality): most of a long tail.
"""

import math
from dataclasses import dataclass

import numpy as np

from fairrec.top_k import LOWEST
from fairrec.types import Floats, Ints

TILE_ITEMS = 1024
_MAX_DEPTH = 16
_MAX_FOUND = 2**20


@dataclass(frozen=True)
class _Tile:
    columns: Floats
    """One column an item: its factors, then its bias. Padding has a bias of -inf."""
    longest: float
    highest_bias: float

    @classmethod
    def of(cls, factors: Floats, bias: Floats) -> "_Tile":
        size = len(bias)
        columns = np.zeros((factors.shape[1] + 1, size + -size % _MAX_DEPTH), np.float32)
        columns[:-1, :size], columns[-1, :size], columns[-1, size:] = factors.T, bias, -np.inf
        return cls(columns, float(norms(factors).max()), float(bias.max()))


def norms(factors: Floats) -> Floats:
    lengths: Floats = np.vecdot(factors, factors) ** 0.5
    return lengths


class Tiles:
    def __init__(self, factors: Floats, bias: Floats, items: Ints) -> None:
        """`items` are the ones to choose among, the most promising first."""
        self._items = items
        parts = (items[start : start + TILE_ITEMS] for start in range(0, len(items), TILE_ITEMS))
        self._tiles = [_Tile.of(factors[part], bias[part]) for part in parts]
        self._place = np.full(len(bias), len(self._tiles) * TILE_ITEMS, np.int32)
        self._place[items] = np.arange(len(items))

    def shortlist(
        self, users: Floats, k: int, slack: Floats, seen_row: Ints, seen_item: Ints
    ) -> tuple[Ints, Ints] | None:
        """Sorted rows and items: all within `slack` of a row's k-th best unseen, and few others.

        None if so many items tie that fewer users must be asked for at once.
        """
        left = np.column_stack([users, np.ones(len(users), np.float32)])
        length, seen_place = norms(users), self._place[seen_item]
        depth = min(2 ** max(0, int(math.log2(TILE_ITEMS / k) / 2)), _MAX_DEPTH)
        best, floor = np.full((len(users), k), LOWEST), np.full(len(users), LOWEST)
        found = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]
        seen_tile, n_found = seen_place // TILE_ITEMS, 0
        for number, tile in enumerate(self._tiles):
            reaches = length * tile.longest + tile.highest_bias + slack >= floor
            if not len(rows := reaches.nonzero()[0]):
                continue
            with np.errstate(invalid="ignore"):  # BLAS multiplies -inf by its own zero padding.
                scores = left[rows] @ tile.columns
            start = number * TILE_ITEMS
            here = (seen_tile == number).nonzero()[0]
            here = here[reaches[seen_row[here]]]
            scores[(reaches.cumsum() - 1)[seen_row[here]], seen_place[here] - start] = -np.inf

            # One vectorised pass takes the top of each stack of `depth` scores. The k-th highest
            # top is a floor that k scores reach, so only a few stacks need a closer look.
            stacks = scores.reshape(len(rows), depth, -1)
            tops, width = stacks.max(axis=1), stacks.shape[2]
            best[rows] = np.partition(np.hstack([best[rows], tops]), -k, axis=1)[:, -k:]
            floor[rows] = limit = np.maximum(best[rows, 0] - slack[rows], LOWEST)
            row, stack = np.divmod(np.flatnonzero(tops >= limit[:, None]), width)
            close = stacks[row, :, stack]
            hit, layer = np.divmod(np.flatnonzero(close >= limit[row, None]), depth)
            found.append((rows[row[hit]], start + layer * width + stack[hit], close[hit, layer]))
            n_found += len(hit)
            if n_found > _MAX_FOUND and len(users) > 1:
                return None

        row, place, score = map(np.concatenate, zip(*found, strict=True))
        kept = score >= floor[row]
        pairs = np.sort(row[kept] * len(self._place) + self._items[place[kept]])
        return np.divmod(pairs, len(self._place))
