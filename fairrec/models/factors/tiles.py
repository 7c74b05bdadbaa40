"""A catalogue cut into tiles that fit the CPU's cache, to shortlist items for a block of users.

Items that can score highest come first. They set a floor that k items reach, and a user skips
each tile whose ceiling is below it: most of a long tail. By the Cauchy-Schwarz inequality, for any
centre c,

    P_u . Q_i + b_i <= P_u . c + |P_u| |Q_i - c| + b_i

A tile's ceiling is the highest of these. That is convex in `|P_u|`, so it stays below the straight
lines between its values at a few lengths, the knots.
"""

import math
from dataclasses import dataclass

import numpy as np

from fairrec.models.top_k import LOWEST
from fairrec.types import Floats, Ints

TILE_ITEMS = 1024
_KNOTS = np.array([0, 1 / 3, 2 / 3, 1, 2], np.float32)
"""As multiples of `user_length`."""
_MAX_DEPTH = 16
_MAX_FOUND = 2**20


def norms(factors: Floats) -> Floats:
    lengths: Floats = np.vecdot(factors, factors) ** 0.5
    return lengths


@dataclass(frozen=True)
class _Tile:
    columns: Floats
    """One column an item: its factors, then its bias. Padding has a bias of -inf."""
    ceiling: Floats
    """The centre, the highest bias, and the slope from each knot on."""

    @classmethod
    def of(cls, factors: Floats, bias: Floats, knots: Floats) -> _Tile:
        size = len(bias)
        columns = np.zeros((factors.shape[1] + 1, size + -size % _MAX_DEPTH), np.float32)
        columns[:-1, :size], columns[-1, :size], columns[-1, size:] = factors.T, bias, -np.inf
        centre = columns[:-1, :size].mean(axis=1)
        radii = norms(factors - centre)
        heights = (knots[:, None] * radii + bias).max(axis=1)
        slopes = np.diff(heights) / np.diff(knots)
        return cls(columns, np.concatenate([centre, heights[:1], slopes, [radii.max()]]))


def _cut(items: Ints, kind: Ints) -> list[Ints]:
    """Tiles in the order of `items`. After the first, a kind that fills a tile gets its own."""
    kinds = kind[items]
    kinds[np.bincount(kinds)[kinds] < TILE_ITEMS] = kinds[:TILE_ITEMS] = -1
    groups = (np.flatnonzero(kinds == each) for each in np.unique(kinds))
    parts = [g[at : at + TILE_ITEMS] for g in groups for at in range(0, len(g), TILE_ITEMS)]
    return [items[part] for part in sorted(parts, key=lambda part: part[0])]


class Tiles:
    def __init__(
        self, factors: Floats, bias: Floats, items: Ints, kind: Ints, user_length: float
    ) -> None:
        """`items` are the ones to choose among, the most promising first. Items of one `kind`
        lie close together."""
        parts = _cut(items, kind)
        self._knots = user_length * _KNOTS
        self._tiles = [_Tile.of(factors[part], bias[part], self._knots) for part in parts]
        width = factors.shape[1] + 1 + len(_KNOTS)
        self._ceilings = np.reshape([tile.ceiling for tile in self._tiles], (-1, width))
        self._items = np.empty(len(parts) * TILE_ITEMS, int)
        self._place = np.full(len(bias), len(self._items), np.int32)
        for number, part in enumerate(parts):
            self._place[part] = number * TILE_ITEMS + np.arange(len(part))
        self._items[self._place[items]] = items

    def _reach(self, left: Floats, slack: Floats) -> Floats:
        """Tiles by users: what no score of the user's exceeds there, however it is rounded."""
        spans = np.diff(self._knots, append=np.inf)
        past_knots = (norms(left[:, :-1])[:, None] - self._knots).clip(0, spans)
        reach: Floats = self._ceilings @ np.hstack([left, past_knots], dtype=np.float32).T
        return reach + 3 * slack

    def shortlist(
        self, users: Floats, k: int, slack: Floats, seen_row: Ints, seen_item: Ints
    ) -> tuple[Ints, Ints] | None:
        """Sorted rows and items: all within `slack` of a row's k-th best unseen, and few others.

        None if so many items tie that fewer users must be asked for at once.
        """
        left = np.column_stack([users, np.ones(len(users), np.float32)])
        reach, seen_place = self._reach(left, slack), self._place[seen_item]
        depth = min(2 ** max(0, int(math.log2(TILE_ITEMS / k) / 2)), _MAX_DEPTH)
        best, floor = np.full((len(users), k), LOWEST), np.full(len(users), LOWEST)
        found = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]
        seen_tile, n_found = seen_place // TILE_ITEMS, 0
        ahead = np.arange(len(self._tiles))
        while len(ahead):
            number, ahead = ahead[0], ahead[1:]
            reaches = reach[number] >= floor
            if not len(rows := reaches.nonzero()[0]):
                ahead = ahead[(reach[ahead] >= floor).any(axis=1)]
                continue
            with np.errstate(invalid="ignore"):  # BLAS multiplies -inf by its own zero padding.
                scores = left[rows] @ self._tiles[number].columns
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
        row, item = np.divmod(pairs, len(self._place))
        return row, item
