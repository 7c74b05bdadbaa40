"""The blend as a `Model`: its arrays, and the scores and lists that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
lazy import pyarrow as pa

from fairrec.data.split import Learnable, Rows
from fairrec.models.blend import new_items, parts
from fairrec.models.blend.content import Content
from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.parts import Mix
from fairrec.models.blend.ranker import Ranker, user_vectors
from fairrec.models.blend.timelines import Timelines
from fairrec.models.factors.new_users import least_squares_user
from fairrec.models.history import Recent
from fairrec.models.interface import UNKNOWN, Task, TrainableModel
from fairrec.models.top_k import NO_ITEM, Boosts, ItemsByUser
from fairrec.progress import OnStep
from fairrec.spec import Objective
from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask
lazy from fairrec.models.blend import training

_BLOCK_PAIRS = 2**11


def pair_weights(weight: Floats, usual: float = 1.0) -> Floats:
    """What a pair weighs in least squares. Each further event with an item adds less."""
    weights: Floats = np.log2(1 + weight) / np.float32(usual)
    return weights


@dataclass(frozen=True, eq=False)
class ItemSide(Stored):
    """All that the blend has learned. It holds nothing about any one user."""

    mix: Mix
    factors: Floats
    """From least squares, or from `content` for an item without rows."""
    gram: Floats
    """Of the factors from least squares."""
    regularisation: float
    confidence: float
    usual_weight: float
    """The mean of `pair_weights` in training."""
    freshness: Floats
    bias: Floats
    """The trend, or the lift of an item without rows."""
    neighbours: Neighbours
    content: Content

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.factors * self.freshness[:, None], self.bias, self.gram)

    @cached_property
    def _inverse(self) -> Floats:
        return parts.damped_inverse(self.gram)

    def profiles(self, timelines: Timelines, user_factors: Floats) -> tuple[Floats, Boosts]:
        """The tastes and boosts of users with these timelines and least-squares factors."""
        mix, tastes = self.mix, parts.unit(user_factors, self.gram)
        latest = parts.Latest(timelines, mix.decay)
        if mix.latest:
            tastes += mix.latest * latest.tastes(self.factors, self.gram, self._inverse)
        items: list[Ints] = [np.zeros((len(tastes), 0), np.int32)]
        values = [tastes[:, :0]]
        if mix.neighbours:
            near = latest.near_items(self.neighbours)
            items.append(near.items)
            values.append(mix.neighbours * near.values * self.freshness[near.items])
        if timelines.habit is not None:
            repeated = parts.repeated_items(timelines)
            items.append(repeated.items)
            values.append(mix.repeats * repeated.values)
        return user_vectors(tastes, self.gram), Boosts(np.hstack(items), np.hstack(values))

    def user_factors(self, timeline: Timelines) -> Floats:
        """What least squares gives the timeline's only user."""
        factors = self.factors[timeline.item].astype(np.float64)
        confidence = self.confidence * pair_weights(timeline.weight, self.usual_weight)
        return least_squares_user(self.gram, factors, confidence, self.regularisation)[None]


@dataclass(frozen=True, eq=False)
class Blend(TrainableModel):
    """`parts.py` has the formula. A user's taste and boosts are stored, so that a list costs little
    more than one from least squares alone."""

    objectives: ClassVar[tuple[Objective, ...]] = ("ranking",)
    per_user: ClassVar[tuple[str, ...]] = ("timelines", "tastes", "boosts")
    scores_new_items: ClassVar[bool] = True

    items: ItemSide
    timelines: Timelines
    tastes: Floats
    boosts: Boosts

    @classmethod
    def fit(cls, rows: Learnable, task: Task, on_step: OnStep) -> tuple[Blend, dict[str, float]]:
        return training.fit(rows, task, on_step)

    @classmethod
    def refit(cls, rows: Rows, task: Task, chosen: dict[str, float]) -> Blend:
        return training.refit(rows, task, chosen)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tastes), len(self.items.factors)

    @property
    def list_cost(self) -> int:
        return self.items.factors.size

    def score(self, users: Ints, items: Ints) -> Floats:
        scores = np.empty(len(users))
        for start in range(0, len(users), _BLOCK_PAIRS):
            block = slice(start, start + _BLOCK_PAIRS)
            boosts, asked = self.boosts.of_users(users[block]), items[block, None]
            added = (boosts.values * (boosts.items == asked)).sum(axis=1)
            scores[block] = self.items.ranker.pairs(self.tastes[users[block]], asked)[:, 0] + added
        return scores

    def one_list(
        self, user: int, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        profile = self.tastes[user], self.boosts.items[user], self.boosts.values[user]
        return self.items.ranker.one_list(*profile, k, barred, allowed)

    def history_list(
        self, liked: Ints, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        return self.recent_list(UNKNOWN, Recent(liked, np.ones(len(liked))), k, barred, allowed)

    def recent_list(
        self, user: int, recent: Recent, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        timeline = Timelines.empty(repeats=self.timelines.habit is not None)
        if user != UNKNOWN:
            timeline = self.timelines.of_users(np.array([user]))
        timeline = timeline.followed_by(recent)
        [taste], boosts = self.items.profiles(timeline, self.items.user_factors(timeline))
        profile = taste, boosts.items[0], boosts.values[0]
        return self.items.ranker.one_list(*profile, k, barred, allowed)

    def top_k(
        self, users: Ints, k: int, *, seen: ItemsByUser | None = None, allowed: Mask | None = None
    ) -> tuple[Ints, Floats]:
        return self.items.ranker.lists(self.tastes, self.boosts, users, k, seen, allowed)

    def with_new_items(self, items: pa.Table, k: int, available: Mask | None) -> Self:
        side, factors = self.items, self.items.content.factors(items)
        margins = new_items.Audience(self, k, available).margins(factors)
        rivals = self.shape[1] if available is None else np.count_nonzero(available)
        lifts = new_items.equal_lifts(margins, k / (rivals + len(items)))
        padding = (0, len(items)), (0, 0)
        neighbours = Neighbours(
            np.pad(side.neighbours.items, padding, constant_values=NO_ITEM),
            np.pad(side.neighbours.values, padding),
        )
        side = replace(
            side,
            factors=np.vstack([side.factors, factors]),
            freshness=np.append(side.freshness, np.ones(len(items), np.float32)),
            bias=np.append(side.bias, lifts),
            neighbours=neighbours,
        )
        return replace(self, items=side)
