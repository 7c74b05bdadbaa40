"""Matrix factorisation as a `Model`: its arrays, and the scores and lists that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from fairrec.data.split import Learnable, Rows
from fairrec.models.factors.new_users import NewUsers
from fairrec.models.factors.scorer import Scorer
from fairrec.models.factors.tiles import norms
from fairrec.models.interface import UNKNOWN, Task, TrainableModel
from fairrec.models.top_k import ItemsByUser
from fairrec.progress import OnStep
from fairrec.spec import Objective
from fairrec.types import Floats, Ints, Mask
lazy from fairrec.models.factors import ranking, rating


@dataclass(frozen=True, eq=False)
class FactorModel(TrainableModel):
    """A score is `P_u . Q_i + b_u + b_i`, through a sigmoid for `rating`. Arrays are float32."""

    objectives: ClassVar[tuple[Objective, ...]] = ("rating", "ranking")
    per_user: ClassVar[tuple[str, ...]] = ("user_factors", "user_bias")

    objective: Objective
    user_factors: Floats
    item_factors: Floats
    user_bias: Floats
    item_bias: Floats
    regularisation: float
    """Weight of `|P_u|^2` against a user's summed loss; a new user is fitted with it."""
    confidence: float = 0.0
    """`ranking`: an observed pair weighs `1 + confidence`, any other 1."""
    item_shifts: Floats | None = None
    """Added to `Q` for scoring, but not for fitting a new user."""

    @classmethod
    def fit(
        cls, rows: Learnable, task: Task, on_step: OnStep
    ) -> tuple[FactorModel, dict[str, float]]:
        return (rating.fit if task.objective == "rating" else ranking.fit)(rows, task, on_step)

    @classmethod
    def refit(cls, rows: Rows, task: Task, chosen: dict[str, float]) -> FactorModel:
        return (rating.refit if task.objective == "rating" else ranking.refit)(rows, task, chosen)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_factors), len(self.item_factors)

    @property
    def list_cost(self) -> int:
        return self.item_factors.size

    @property
    def user_vectors(self) -> Floats:
        return self.user_factors

    def with_item_shifts(self, shifts: Floats) -> FactorModel:
        return replace(self, item_shifts=shifts)

    def score(self, users: Ints, items: Ints) -> Floats:
        return self._scorer.pairs(self.user_factors, self.user_bias, users, items)

    def one_list(
        self, user: int, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        factors, bias = self.user_factors[user], float(self.user_bias[user])
        return self._scorer.one_list(factors, bias, k, barred, allowed)

    def history_list(
        self, liked: Ints, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        return self._scorer.one_list(*self._new_users.fit(liked), k, barred, allowed)

    def top_k(
        self, users: Ints, k: int, *, seen: ItemsByUser | None = None, allowed: Mask | None = None
    ) -> tuple[Ints, Floats]:
        return self._scorer.lists(self.user_factors, self.user_bias, users, k, seen, allowed)

    def score_average(self, users: Ints, items: Ints) -> Floats:
        sides = []
        for numbers, factors, bias, average in (
            (users, self.user_factors, self.user_bias, self._averages[0]),
            (items, self.item_factors, self.item_bias, self._averages[1]),
        ):
            known = numbers != UNKNOWN
            side = np.tile(average, (len(numbers), 1))
            side[known] = np.column_stack([factors[numbers[known]], bias[numbers[known]]])
            sides.append(side)
        user, item = sides
        return self._scorer.link(np.vecdot(user[:, :-1], item[:, :-1]) + user[:, -1] + item[:, -1])

    @cached_property
    def _averages(self) -> list[Floats]:
        """The mean user's and the mean item's factors and bias; zero once all are erased."""
        return [
            np.append(factors.sum(axis=0, dtype=float), bias.sum(dtype=float)) / max(len(bias), 1)
            for factors, bias in (
                (self.user_factors, self.user_bias),
                (self.item_factors, self.item_bias),
            )
        ]

    @cached_property
    def _new_users(self) -> NewUsers:
        return NewUsers(self)

    @cached_property
    def _scorer(self) -> Scorer:
        lengths = norms(self.user_factors[:: len(self.user_factors) // 1000 + 1])
        length = float(np.quantile([*lengths, 0], 0.9)) or 1.0  # there may be no user
        factors = self.item_factors
        if self.item_shifts is not None:
            factors = (factors + self.item_shifts).astype(np.float32)
        sigmoid = self.objective == "rating"
        return Scorer(factors, self.item_bias, sigmoid, self.item_factors, length)
