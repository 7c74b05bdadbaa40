"""The numbers that training leaves behind, and the scores and lists that they give."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairrec.spec import Objective
from fairrec.top_k import NO_ITEM, Pattern, best_of_block, gather, layers
from fairrec.types import Floats, Ints, Mask

_BLOCK_SCORES = 2**20
_BLOCK_PAIRS = 2**14


@dataclass(frozen=True)
class Weights:
    """A score is `P_u . Q_i + b_u + b_i`, through a sigmoid for `rating`. Arrays are float32."""

    objective: Objective
    user_factors: Floats
    item_factors: Floats
    user_bias: Floats
    item_bias: Floats
    regularisation: float
    """Weight of `|P_u|^2` against a user's summed loss; a new user is fitted with it."""
    confidence: float = 0.0
    """`ranking`: an observed pair weighs `1 + confidence`, any other 1."""
    corrected_item_factors: Floats | None = None
    """With an exposure correction, `Q` for the users in `corrected_users`."""
    corrected_users: Mask | None = None
    """The correction rests on an implicit guess, so users without consent are left out of it."""
    corrects_new_users: bool = False
    """Whether consent is assumed for a user who is known only by a history."""

    def is_corrected(self, users: Ints) -> Mask:
        if self.corrected_item_factors is None or self.corrected_users is None:
            return np.zeros(len(users), bool)
        return self.corrected_users[users]

    def factors_of_items(self, corrected: bool) -> Floats:
        if corrected and self.corrected_item_factors is not None:
            return self.corrected_item_factors
        return self.item_factors

    def link(self, raw: Floats) -> Floats:
        """From `P_u . Q_i + b_u + b_i` to the score."""
        return expit(raw) if self.objective == "rating" else raw

    def all_items(self, factors: Floats, corrected: bool) -> Floats:
        """`P_u . Q_i + b_i` for one user's factors and every item."""
        raw: Floats = self.factors_of_items(corrected) @ factors
        raw += self.item_bias
        return raw

    def score(self, users: Ints, items: Ints) -> Floats:
        """The score of each pair of a user's and an item's number."""
        raw: Floats = self.user_bias[users] + self.item_bias[items]
        for start in range(0, len(users), _BLOCK_PAIRS):
            block = slice(start, start + _BLOCK_PAIRS)
            factors = self.item_factors[items[block]]
            corrected = self.is_corrected(users[block])
            factors[corrected] = self.factors_of_items(True)[items[block][corrected]]
            raw[block] += np.vecdot(self.user_factors[users[block]], factors)
        return self.link(raw)

    def top_k(
        self, users: Ints, k: int, *, seen: Pattern | None = None, allowed: Mask | None = None
    ) -> tuple[Ints, Floats]:
        """The numbers and scores of each user's k best items, both of shape (len(users), k).

        `seen` is indexed by user number and `allowed` by item number. Ties go to the lower item
        number. Where fewer than k items are left, a list ends in `NO_ITEM`, with a score of NaN.
        """
        items = np.empty((len(users), k), np.int32)
        raw = np.empty((len(users), k), np.float32)
        corrected = self.is_corrected(users)
        for side in np.unique(corrected):
            rows = np.flatnonzero(corrected == side)
            items[rows], raw[rows] = self._top_k(users[rows], k, side, seen, allowed)
        scores = self.link(raw + self.user_bias[users, None])
        scores[items == NO_ITEM] = np.nan
        return items, scores

    def _top_k(
        self, users: Ints, k: int, corrected: bool, seen: Pattern | None, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        n_items, n_factors = self.item_factors.shape
        depth = layers(n_items, k)
        padded = -(-n_items // depth) * depth
        # The bias is one more factor, so a single product also bars padding and unwanted items.
        right = np.zeros((n_factors + 1, padded), np.float32)
        right[:-1, :n_items] = self.factors_of_items(corrected).T
        right[-1] = -np.inf
        np.copyto(right[-1, :n_items], self.item_bias, where=True if allowed is None else allowed)

        items = np.empty((len(users), k), np.int32)
        raw = np.empty((len(users), k), np.float32)
        size = min(len(users), max(32, _BLOCK_SCORES // padded))
        left = np.ones((size, n_factors + 1), np.float32)
        buffer = np.empty((size, padded), np.float32)
        for start in range(0, len(users), size):
            rows = slice(start, start + size)
            block = users[rows]
            left[: len(block), :-1] = self.user_factors[block]
            with np.errstate(invalid="ignore"):
                scores = np.matmul(left[: len(block)], right, out=buffer[: len(block)])
            if seen is not None:
                counts, item = gather(seen, block)
                scores.ravel()[np.repeat(np.arange(len(block)) * padded, counts) + item] = -np.inf
            items[rows], raw[rows] = best_of_block(scores.reshape(len(block), depth, -1), k)
        return items, raw
