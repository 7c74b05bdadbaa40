"""Scores and lists from one set of item factors.

A float32 product rounds differently from one shape to another, so here it only draws up a
shortlist. Every score that leaves is summed in float64 by `exact`: a user's list is the same,
to the last digit and tie, alone, in a batch and in an export.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec import logistic
from fairrec.models import top_k
from fairrec.models.factors.tiles import Tiles, norms
from fairrec.threads import for_each
from fairrec.types import Floats, Ints, Mask

_BLOCK_USERS = 512
_BLOCK_PAIRS = 2**11
_MAX_KINDS = 2**14


@dataclass(frozen=True)
class Scorer:
    factors: Floats
    bias: Floats
    sigmoid: bool
    uncorrected: Floats
    """`factors` before any exposure correction. It and `user_length` only arrange the tiles."""
    user_length: float
    """Of a user's factors that are longer than most: such users reach the most tiles."""

    def exact(self, user_factors: Floats, user_bias: Floats | float, items: Ints) -> Floats:
        """The scores of `items`, for one user or for one user each."""
        factors = self.factors.take(items, axis=0).astype(np.float64)
        raw: Floats = np.vecdot(user_factors.astype(np.float64), factors)
        raw += self.bias[items]
        raw += user_bias
        return self.link(raw)

    def link(self, raw: Floats) -> Floats:
        return logistic.sigmoid(raw) if self.sigmoid else raw

    def pairs(self, user_factors: Floats, user_bias: Floats, users: Ints, items: Ints) -> Floats:
        scores = np.empty(len(users))
        for start in range(0, len(users), _BLOCK_PAIRS):
            block = slice(start, start + _BLOCK_PAIRS)
            factors = user_factors.take(users[block], axis=0)
            scores[block] = self.exact(factors, user_bias[users[block]], items[block])
        return scores

    def one_list(
        self, user_factors: Floats, user_bias: float, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        """Up to k items and their scores, best first."""
        rough = self.factors.dot(user_factors)
        rough += self.bias if allowed is None else np.where(allowed, self.bias, -np.inf)
        rough.put(barred, -np.inf)
        items = top_k.shortlist_row(rough, k, float(self._slack(user_factors)))
        return top_k.best_of_row(items, self.exact(user_factors, user_bias, items), k)

    def lists(
        self,
        user_factors: Floats,
        user_bias: Floats,
        users: Ints,
        k: int,
        seen: top_k.ItemsByUser | None,
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        """`one_list` for many users, a block of bounded size at a time."""
        tiles = self._all_tiles if allowed is None else self._tiles(allowed)
        items, scores = np.empty((len(users), k), np.int32), np.empty((len(users), k))

        def fill(rows: Ints) -> None:
            block = users[rows]
            factors, seen_row, seen_item = user_factors[block], block[:0], block[:0]
            if seen is not None:
                counts, seen_item = top_k.gather(seen, block)
                seen_row = np.arange(len(block)).repeat(counts)
            pairs = tiles.shortlist(factors, k, self._slack(factors), seen_row, seen_item)
            if pairs is None:
                for half in np.array_split(rows, 2):
                    fill(half)
                return
            exact = self.pairs(factors, user_bias[block], *pairs)
            items[rows], scores[rows] = top_k.best_of_block(*pairs, exact, len(block), k)

        # Users of like length skip the same tiles. The longest take the most time, and go first.
        by_length = (-norms(user_factors[users])).argsort()
        for_each(fill, np.array_split(by_length, len(users) // _BLOCK_USERS + 1))
        return items, scores

    @cached_property
    def _items_by_upper_bound(self) -> Ints:
        """The items by what they could score for a user of `user_length`."""
        upper_bound: Floats = self.user_length * norms(self.uncorrected) + self.bias
        return (-upper_bound).argsort()

    @cached_property
    def _kind(self) -> Ints:
        """One number for the items that a correction moved alike, as they share categories."""
        probe = np.sqrt(np.arange(1, self.factors.shape[1] + 1, dtype=np.float32))
        moved = (self.factors - self.uncorrected) @ probe
        kind: Ints = np.digitize(moved, np.linspace(moved.min(), moved.max(), _MAX_KINDS))
        return kind

    @cached_property
    def _all_tiles(self) -> Tiles:
        return self._tiles(np.ones(len(self.bias), bool))

    def _tiles(self, allowed: Mask) -> Tiles:
        items = self._items_by_upper_bound[allowed[self._items_by_upper_bound]]
        return Tiles(self.factors, self.bias, items, self._kind, self.user_length)

    def _slack(self, user_factors: Floats) -> Floats:
        """A bound on how far float32 rounding can move two of a user's scores past each other."""
        of_norm, of_bias = self._rounding
        return norms(user_factors) * of_norm + of_bias

    @cached_property
    def _rounding(self) -> tuple[float, float]:
        relative = (self.factors.shape[1] + 2) * float(np.finfo(np.float32).eps)
        longest = float(norms(self.factors).max())
        return relative * longest, relative * float(np.abs(self.bias).max())
