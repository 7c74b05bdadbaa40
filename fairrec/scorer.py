"""Scores and lists from one set of item factors.

A float32 product rounds differently from one shape to another, so here it only draws up a
shortlist. Every score that leaves is summed in float64 by `exact`: a user's list is the same,
to the last digit and tie, alone, in a batch and in an export.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fairrec import top_k
from fairrec.types import Floats, Ints, Mask

_BLOCK_SCORES = 2**20
_BLOCK_PAIRS = 2**11


@dataclass(frozen=True)
class Scorer:
    factors: Floats
    bias: Floats
    sigmoid: bool

    def exact(self, user_factors: Floats, user_bias: Floats | float, items: Ints) -> Floats:
        """The scores of `items`, for one user or for one user each."""
        factors = self.factors.take(items, axis=0).astype(np.float64)
        raw: Floats = np.vecdot(user_factors.astype(np.float64), factors)
        raw += self.bias[items]
        raw += user_bias
        return expit(raw) if self.sigmoid else raw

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
        seen: top_k.Pattern | None,
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        """`one_list` for many users, a block of bounded size at a time."""
        n_items, n_factors = self.factors.shape
        depth = top_k.layers(n_items, k)
        padded = -(-n_items // depth) * depth
        # The bias is one more factor, so a single product also bars padding and unwanted items.
        right = np.zeros((padded, n_factors + 1), np.float32)
        right[:n_items, :-1] = self.factors
        right[:, -1] = -np.inf
        np.copyto(right[:n_items, -1], self.bias, where=True if allowed is None else allowed)

        items, scores = np.empty((len(users), k), np.int32), np.empty((len(users), k))
        size = min(len(users), max(32, _BLOCK_SCORES // padded))
        left = np.ones((size, n_factors + 1), np.float32)
        buffer = np.empty((size, padded), np.float32)
        for start in range(0, len(users), size):
            rows = slice(start, start + size)
            block = users[rows]
            n = len(block)
            left[:n, :-1] = factors = user_factors[block]
            with np.errstate(invalid="ignore"):  # BLAS multiplies -inf by its own zero padding.
                rough = np.matmul(left[:n], right.T, out=buffer[:n])
            if seen is not None:
                counts, item = top_k.gather(seen, block)
                rough.ravel()[np.repeat(np.arange(n) * padded, counts) + item] = -np.inf
            row, item = top_k.shortlist_block(rough.reshape(n, depth, -1), k, self._slack(factors))
            exact = self.pairs(factors, user_bias[block], row, item)
            items[rows], scores[rows] = top_k.best_of_block(row, item, exact, n, k)
        return items, scores

    def _slack(self, user_factors: Floats) -> Floats:
        """A bound on how far float32 rounding can move two of a user's scores past each other."""
        of_norm, of_bias = self._rounding
        slack: Floats = np.vecdot(user_factors, user_factors) ** 0.5 * of_norm + of_bias
        return slack

    @cached_property
    def _rounding(self) -> tuple[float, float]:
        relative = (self.factors.shape[1] + 2) * float(np.finfo(np.float32).eps)
        longest = float(np.vecdot(self.factors, self.factors).max()) ** 0.5
        return relative * longest, relative * float(np.abs(self.bias).max())
