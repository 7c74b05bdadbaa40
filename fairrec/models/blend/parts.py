"""The parts of a blended score, and the weights that mix them.

    score = freshness_i * (taste_u . Q_i + neighbours_ui) + trend_i + repeat_ui

A user's `taste` and sparse `Boosts` (neighbours and repeats) follow from their timeline alone. The
same functions make them for everyone in training, and for one user in a request.
"""

from dataclasses import dataclass

import numpy as np

from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.timelines import Timelines
from fairrec.models.top_k import NO_ITEM, Boosts, gather, is_in
from fairrec.stored import Stored
from fairrec.threads import for_each
from fairrec.types import Floats, Ints

LATEST_ITEMS = 24
"""At most so many of a user's latest items lead to neighbours."""
LEAST_WEIGHT = 0.03
NEIGHBOUR_BOOSTS = 64
REPEAT_BOOSTS = 200
_BLOCK_ITEMS = 2**11


@dataclass(frozen=True, eq=False)
class Mix(Stored):
    """Each weight is relative to least squares. Each part's scores have a length of about 1."""

    neighbours: float = 0.0
    latest: float = 0.0
    """The weight of items whose factors resemble those of the user's latest."""
    decay: float = 1.0
    """What an item keeps of its weight in those two parts, for each item that came after it."""
    trend: float = 0.0
    freshness: float = 0.0
    """Scores are multiplied by this power of how far an item's popularity has risen or fallen."""
    trend_half_life: float = 1.0
    """As a share of the time that the events span."""
    repeats: float = 0.0


def unit(vectors: Floats, gram: Floats) -> Floats:
    """Scaled so that each one's scores of all items have a length of 1."""
    lengths = np.sqrt(np.abs(np.vecdot(vectors @ gram, vectors)) + 1e-30)
    scaled: Floats = (vectors / lengths[:, None]).astype(np.float32)
    return scaled


class Latest:
    """Users' latest items, in blocks of users who have equally many that still count."""

    def __init__(self, timelines: Timelines, decay: float) -> None:
        self.timelines, active = timelines, timelines.counts.nonzero()[0]
        place = np.arange(LATEST_ITEMS)
        at = timelines.offsets[active, None] + place
        ages = timelines.age.take(at, mode="clip")
        left = np.float32(decay) ** np.abs(ages - ages[:, :1])
        depths = ((left >= LEAST_WEIGHT) & (place < timelines.counts[active, None])).sum(axis=1)
        self.blocks: list[tuple[Ints, Ints, Floats]] = []
        """The users, their items and the items' weights."""
        for depth in np.bincount(depths).nonzero()[0].tolist():
            alike, size = (depths == depth).nonzero()[0], _BLOCK_ITEMS // depth
            for rows in (alike[start : start + size] for start in range(0, len(alike), size)):
                own = at[rows, :depth]
                weights = left[rows, :depth] * np.log1p(timelines.weight[own])
                weights /= np.sqrt(np.vecdot(weights, weights) + 1e-30)[:, None]
                self.blocks.append((active[rows], timelines.item[own], weights))

    def tastes(self, factors: Floats, gram: Floats, inverse: Floats) -> Floats:
        """The vector whose scores come nearest to each user's latest items."""
        sums = np.zeros((len(self.timelines.counts), factors.shape[1]), np.float32)
        for users, items, weights in self.blocks:
            sums[users] = (weights[:, None] @ factors.take(items, axis=0))[:, 0]
        return unit(sums @ inverse, gram)

    def near_items(self, neighbours: Neighbours) -> Boosts:
        """For each user, the best neighbours of their latest items that they have not had."""
        timelines = self.timelines
        shape = len(timelines.counts), min(NEIGHBOUR_BOOSTS, len(neighbours.items))
        items, values = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.float32)

        def fill(block: tuple[Ints, Ints, Floats]) -> None:
            users = block[0]
            found, sums = _largest(*neighbours.sums(*block[1:]), 2 * shape[1])
            sums[is_in(found, *gather(timelines, users))] = 0
            found, sums = _largest(found, sums, shape[1])
            items[users, : found.shape[1]] = np.where(sums > 0, found, NO_ITEM)
            values[users, : found.shape[1]] = sums

        for_each(fill, self.blocks)
        return Boosts(items, values)


def damped_inverse(gram: Floats) -> Floats:
    """As `Latest.tastes` takes it. The damping keeps weak factors from being blown up."""
    ridge = (0.1 * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    return np.linalg.inv(gram + ridge).astype(np.float32)


def repeated_items(timelines: Timelines) -> Boosts:
    """For each user, the items that they are likeliest to come back to, with that chance."""
    assert timelines.habit is not None
    user, habit = timelines.user, timelines.habit
    order = (user.astype(np.int64) << 32 | ~habit.view(np.int32) & 0x7FFFFFFF).argsort(
        kind="stable"
    )
    place = np.arange(len(user)) - timelines.offsets[user]
    shape = len(timelines.counts), min(REPEAT_BOOSTS, int(timelines.counts.max(initial=0)))
    items, values = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.float32)
    kept = place < shape[1]
    items[user[kept], place[kept]] = timelines.item[order[kept]]
    values[user[kept], place[kept]] = habit[order[kept]]
    return Boosts(items, values)


def _largest(items: Ints, values: Floats, count: int) -> tuple[Ints, Floats]:
    """The `count` highest values of each row, in any order. No value is negative."""
    if values.shape[1] <= count:
        return items, values
    key = values.view(np.int32).astype(np.int64) << 32 | items.view(np.uint32)
    key.partition(-count, axis=1)
    best = np.ascontiguousarray(key[:, -count:]).view(np.int32)
    return best[:, ::2].copy(), best[:, 1::2].copy().view(np.float32)
