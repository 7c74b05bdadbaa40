"""What the rest of fairrec asks of a model. Users and items are numbers here, not ids."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
lazy import pyarrow as pa

from fairrec.data.split import Learnable, Rows
from fairrec.models import top_k
from fairrec.models.history import Recent
from fairrec.progress import OnStep
from fairrec.spec import ModelSpec, Objective
from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask

UNKNOWN = -1
"""The number of a user or an item that the model was not trained on."""
_AVERAGED = 1000


class Model(ABC):
    """Scores items for users. The methods that are not abstract work for any model, if slowly."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""

    @abstractmethod
    def score(self, users: Ints, items: Ints) -> Floats:
        """The score of each pair of a user and an item."""

    @abstractmethod
    def history_list(
        self, liked: Ints, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        """As `one_list`, for a user who is known only by the distinct items that they liked."""

    def one_list(
        self, user: int, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        """Up to k items with their scores, best first. Ties go to the lower item number."""
        items = np.arange(self.shape[1])
        return top_k.best_of(self.score(np.full_like(items, user), items), k, barred, allowed)

    def recent_list(
        self, user: int, recent: Recent, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        """`one_list` after events that the model was not trained on. `user` may be `UNKNOWN`.

        A model that does not override this lets the events change only a new user's list.
        """
        if user == UNKNOWN:
            return self.history_list(np.unique(recent.item), k, barred, allowed)
        return self.one_list(user, k, barred, allowed)

    def top_k(
        self,
        users: Ints,
        k: int,
        *,
        seen: top_k.ItemsByUser | None = None,
        allowed: Mask | None = None,
    ) -> tuple[Ints, Floats]:
        """`one_list` for many users. A short list ends in `NO_ITEM`, with a score of NaN."""
        items, scores = top_k.empty_lists(len(users), k)
        for row, user in enumerate(users):
            barred = users[:0] if seen is None else top_k.gather(seen, users[row : row + 1])[1]
            best, best_scores = self.one_list(user, k, barred, allowed)
            items[row, : len(best)], scores[row, : len(best)] = best, best_scores
        return items, scores

    def score_average(self, users: Ints, items: Ints) -> Floats:
        """As `score`, with the average user or item standing in for each that is `UNKNOWN`."""

        def stand_ins(number: int, count: int) -> Ints:
            everyone = np.arange(0, count, count // _AVERAGED + 1)
            return everyone if number == UNKNOWN else np.array([number])

        def average(user: int, item: int) -> float:
            grid = np.meshgrid(*map(stand_ins, (user, item), self.shape, strict=True))
            scores = self.score(*(side.ravel() for side in grid))
            return float(scores.sum() / max(len(scores), 1))

        return np.array(list(map(average, users, items, strict=True)), np.float64)

    def reranked(self, users: Ints) -> Mask:
        """The users whose lists can change when an item that is not in them is left out."""
        return np.zeros(len(users), bool)

    @property
    def list_cost(self) -> int:
        """About how many multiplications one list takes."""
        return 100 * self.shape[1]


@dataclass(frozen=True)
class Start:
    """A model that was trained on much the same rows, from which training can carry on."""

    model: TrainableModel
    chosen: dict[str, float]
    """The settings that its search chose."""
    items: Ints | None = None
    """For each item, the number that `model` has for it, or `UNKNOWN`. None: the same number."""

    def by_item(self, rows: Floats) -> Floats:
        """An array of `model`'s with a row for each item, by the new numbers. New items get 0."""
        return rows if self.items is None else rows[self.items] * (self.items != UNKNOWN)[:, None]


type ItemTable = pa.Table
"""An alias, since a dataclass would import pyarrow to read the annotation of its field."""


@dataclass(frozen=True)
class Task:
    """How to train, with every default filled in."""

    objective: Objective
    settings: ModelSpec
    k: int
    seed: int
    device: str
    items: ItemTable | None = None
    """A row for each item number, as in `Dataset.item_table`."""
    repeats: bool | None = None
    """Whether lists should hold items that the user has had. None learns it from the rows."""
    split_by_time: bool = True
    """Whether the validation rows are later than the training rows, if rows have times."""
    start: Start | None = None
    """With it, `fit` searches nothing, and both `fit` and `refit` may take fewer steps."""


@dataclass(frozen=True, eq=False)
class TrainableModel(Stored, Model):
    """A model that fairrec trains and stores. It never sees test rows or anyone's group.

    Under the `rating` objective, a score is the probability that the user likes the item.
    """

    objectives: ClassVar[tuple[Objective, ...]]
    scores_new_items: ClassVar[bool] = False
    """Whether it can score an item that has no rows, from the item's text and categories."""

    @classmethod
    @abstractmethod
    def fit(cls, rows: Learnable, task: Task, on_step: OnStep) -> tuple[Self, dict[str, float]]:
        """Train on `rows.train`. Also gives the settings that were chosen on `rows.validation`."""

    @classmethod
    @abstractmethod
    def refit(cls, rows: Rows, task: Task, chosen: dict[str, float]) -> Self:
        """Train on all of `rows`, with the settings that `fit` chose."""

    def with_new_items(self, items: pa.Table, k: int, available: Mask | None) -> Self:
        """The model with more items after its own, if it `scores_new_items`.

        `items` has their columns of `Dataset.item_table`. They get a fair chance of a place in
        lists of length `k`, against the `available` items.
        """
        raise NotImplementedError

    @property
    def user_vectors(self) -> Floats | None:
        """A few numbers for each user, if the model can apply `with_item_shifts` to them. A
        correction of lists then costs nothing when serving; otherwise it re-ranks candidates."""
        return None

    def with_item_shifts(self, shifts: Floats) -> Self:
        """The model whose score of a pair is higher by `user_vectors[user] . shifts[item]`."""
        raise NotImplementedError
