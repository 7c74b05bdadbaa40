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
from fairrec.models.factors.threads import for_each
from fairrec.models.factors.tiles import Tiles, norms
from fairrec.types import Floats, Ints, Mask

_BLOCK_USERS = 512
_BLOCK_PAIRS = 2**11
_MAX_KINDS = 2**14
_BOOST_SLACK = 2.0**-15
"""More than float32 rounding can move a score that is boosted by less than 100."""


@dataclass(frozen=True)
class Scorer:
    factors: Floats
    bias: Floats
    sigmoid: bool
    uncorrected: Floats
    """`factors` before any exposure correction. It and `user_length` only arrange the tiles."""
    user_length: float
    """Of a user's factors that are longer than most: such users reach the most tiles."""

    @classmethod
    def for_users(cls, user_factors: Floats, factors: Floats, bias: Floats) -> "Scorer":
        """A plain scorer, arranged to be quick for users like these."""
        lengths = norms(user_factors[:: len(user_factors) // 1000 + 1])
        length = float(np.quantile(np.append(lengths, 0), 0.9)) or 1.0  # there may be no user
        return cls(factors, bias, False, factors, length)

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
        self,
        user_factors: Floats,
        user_bias: float,
        k: int,
        barred: Ints,
        allowed: Mask | None,
        boosts: tuple[Ints, Floats] | None = None,
    ) -> tuple[Ints, Floats]:
        """Up to k items and their scores, best first."""
        rough = self.factors.dot(user_factors)
        rough += self.bias if allowed is None else np.where(allowed, self.bias, -np.inf)
        rough.put(barred, -np.inf)
        slack = float(self._slack(user_factors))
        if boosts is None:
            items = top_k.shortlist_row(rough, k, slack)
            return top_k.best_of_row(items, self.exact(user_factors, user_bias, items), k)
        added = np.zeros(len(rough) + 1, np.float32)  # `NO_ITEM` goes to the last place.
        added.put(*boosts)
        rough += added[:-1]
        items = top_k.shortlist_row(rough, k, slack + _BOOST_SLACK)
        return top_k.best_of_row(
            items, self.exact(user_factors, user_bias, items) + added[items], k
        )

    def lists(
        self,
        user_factors: Floats,
        user_bias: Floats,
        users: Ints,
        k: int,
        seen: top_k.ItemsByUser | None,
        allowed: Mask | None,
        boosts: top_k.Boosts | None = None,
    ) -> tuple[Ints, Floats]:
        """`one_list` for many users, a block of bounded size at a time."""
        tiles = self._all_tiles if allowed is None else self._tiles(allowed)
        items, scores = np.empty((len(users), k), np.int32), np.empty((len(users), k))

        def fill(rows: Ints) -> None:
            block = users[rows]
            barred = (0 * block, block[:0]) if seen is None else top_k.gather(seen, block)
            own = boosts.of_users(block) if boosts and boosts.items.size else None
            factors = user_factors[block]
            found = self._shortlist(tiles, factors, k, barred, allowed, own)
            if found is None:
                for half in np.array_split(rows, 2):
                    fill(half)
                return
            row, item, added = found
            exact = self.pairs(factors, user_bias[block], row, item) + added
            items[rows], scores[rows] = top_k.best_of_block(row, item, exact, len(block), k)

        # Users of like length skip the same tiles. The longest take the most time, and go first.
        by_length = (-norms(user_factors[users])).argsort()
        for_each(fill, np.array_split(by_length, len(users) // _BLOCK_USERS + 1))
        return items, scores

    def _shortlist(
        self,
        tiles: Tiles,
        factors: Floats,
        k: int,
        barred: tuple[Ints, Ints],
        allowed: Mask | None,
        boosts: top_k.Boosts | None,
    ) -> tuple[Ints, Ints, Floats | float] | None:
        """As `Tiles.shortlist`, with each pair's boost. Boosted items are scored here and barred
        from the tiles, where the floor that they set lets more of the catalogue be skipped."""
        slack, best = self._slack(factors), np.full((len(factors), k), top_k.LOWEST)
        skipped = np.arange(len(factors)).repeat(barred[0]), barred[1]
        if boosts is None:
            found = tiles.shortlist(factors, k, slack, *skipped, best)
            return found and (*found[:2], 0.0)
        items = boosts.items
        rough = (self.factors.take(items, axis=0) @ factors[:, :, None])[:, :, 0]
        rough += self.bias[items] + boosts.values
        real = (items != top_k.NO_ITEM) & ~top_k.is_in(items, *barred)
        real = real if allowed is None else real & allowed[items]
        rough[~real] = -np.inf
        best = np.partition(np.hstack([best, rough]), -k, axis=1)[:, -k:]
        skipped = np.append(skipped[0], real.nonzero()[0]), np.append(skipped[1], items[real])
        if not (found := tiles.shortlist(factors, k, slack + _BOOST_SLACK, *skipped, best)):
            return None
        close = rough >= found[2][:, None]
        row, item = np.append(found[0], close.nonzero()[0]), np.append(found[1], items[close])
        added = np.append(np.zeros(len(found[0])), boosts.values[close])
        order = (row * len(self.bias) + item).argsort()
        return row[order], item[order], added[order]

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
