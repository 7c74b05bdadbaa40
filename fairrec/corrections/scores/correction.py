"""The correction of scores, as it is stored and served.

On the scale of log odds, each user's scores get a shift and are stretched about the user's level.
Both are weighted sums of a few `history_terms`. No user's order of items changes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fairrec.corrections.interface import Candidates, Correction, by_fold
from fairrec.logistic import logit, sigmoid
from fairrec.models.interface import UNKNOWN, Model
from fairrec.models.top_k import ItemsByUser, best_places
from fairrec.types import Floats, Ints, Mask

MAX_SHIFT, MAX_LOG_STRETCH = 6.0, 1.5


def history_terms(level: Floats, activity: Floats, chances: list[Floats], consent: Mask) -> Floats:
    """The few functions of a user's history that a shift may be made of, as users by terms.

    A freely chosen shift would be one constant for each disclosed group, and would reveal every
    user's answer. `level` is the centred mean score. `chances` has the groups' probabilities for
    each attribute, which never depend on the user's own answer. The first four terms use no
    estimate of the group, so they also serve users who refused inference.
    """
    c, size = level[:, None], activity[:, None]
    terms = [np.ones_like(c), c, c * size, c * size**2]
    for chance in chances:
        unsure = (chance * (1 - chance)).sum(axis=1, keepdims=True)
        guessed = chance[:, 1:], chance[:, 1:] * size, c * unsure, c * unsure * size
        terms += [term * consent[:, None] for term in guessed]
    return np.hstack(terms)


@dataclass(frozen=True, eq=False)
class ScoreCorrection(Correction):
    per_user: ClassVar[tuple[str, ...]] = (
        "consent",
        "strata",
        "level",
        "activity",
        "user_vectors",
        "fold",
    )

    strata: Mask
    """Users by sets of users with terms of their own, such as those who gave any answer."""
    level: Floats
    """The log odds of each user's mean score, less `centre`."""
    centre: float
    activity: Floats
    user_vectors: Floats
    """Summaries of the histories, each ending in 1."""
    fold: Ints
    group_weights: Floats
    """For each fold, from a summary to the probabilities of every attribute's groups."""
    group_counts: list[int]
    low: float
    high: float
    """The scores that stand for probabilities of 0 and 1. Any beyond them are left as they are."""
    shift_weights: Floats
    stretch_weights: Floats

    def terms(self) -> tuple[Floats, Floats]:
        """Users by terms, for the shift and for the logarithm of the stretch."""
        linear = by_fold(self.user_vectors, self.group_weights, self.fold).clip(1e-3)
        parts = np.split(linear, np.cumsum(self.group_counts)[:-1], axis=1)
        chances = [each / each.sum(axis=1, keepdims=True) for each in parts]
        terms = history_terms(self.level, self.activity, chances, self.consent)
        shift = np.hstack([terms, *(terms * users[:, None] for users in self.strata.T)])
        guessed = [chance[:, 1:] * self.consent[:, None] for chance in chances]
        return shift, np.column_stack([terms[:, :2], self.activity, *guessed])

    def log_odds(self, scores: Floats) -> Floats:
        return logit((scores - self.low) / (self.high - self.low))

    def correct(
        self, users: Ints, scores: Floats, lines: tuple[Floats, Floats] | None = None
    ) -> Floats:
        slope, intercept = lines or self._lines
        moved = sigmoid(slope[users] * self.log_odds(scores) + intercept[users])
        inside = (self.low < scores) & (scores < self.high)
        return np.where(inside, self.low + (self.high - self.low) * moved, scores)

    def lines(self, shift: Floats, log_stretch: Floats) -> tuple[Floats, Floats]:
        """Each user's slope and intercept, from the old log odds to the new."""
        slope = np.exp(log_stretch.clip(-MAX_LOG_STRETCH, MAX_LOG_STRETCH))
        return slope, shift.clip(-MAX_SHIFT, MAX_SHIFT) + (1 - slope) * (self.level + self.centre)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        shift, stretch = self.terms()
        return self.lines(
            np.vecdot(shift, self.shift_weights), np.vecdot(stretch, self.stretch_weights)
        )

    def rerank(self, candidates: Candidates, k: int) -> tuple[Ints, Floats]:
        corrected = self.correct(candidates.user[:, None], candidates.scores)
        scores = np.where(candidates.items == UNKNOWN, candidates.scores, corrected)
        places = best_places(scores, k)
        return places, np.take_along_axis(scores, places, axis=1)

    def applied_to(self, model: Model) -> Model:
        return _CorrectedModel(model, self)

    def without_consent(self, users: Ints | slice) -> Self:
        strata = self.strata.copy()
        strata[users] = False
        return replace(super().without_consent(users), strata=strata)


class _CorrectedModel(Model):
    def __init__(self, model: Model, correction: ScoreCorrection) -> None:
        self.model, self.correct = model, correction.correct

    @property
    def shape(self) -> tuple[int, int]:
        return self.model.shape

    @property
    def list_cost(self) -> int:
        return self.model.list_cost

    def score(self, users: Ints, items: Ints) -> Floats:
        return self.correct(users, self.model.score(users, items))

    def score_average(self, users: Ints, items: Ints) -> Floats:
        scores, known = self.model.score_average(users, items), users != UNKNOWN
        scores[known] = self.correct(users[known], scores[known])
        return scores

    def one_list(
        self, user: int, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        items, scores = self.model.one_list(user, k, barred, allowed)
        return items, self.correct(np.array([user]), scores)

    def history_list(
        self, liked: Ints, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        return self.model.history_list(liked, k, barred, allowed)

    def top_k(
        self, users: Ints, k: int, *, seen: ItemsByUser | None = None, allowed: Mask | None = None
    ) -> tuple[Ints, Floats]:
        items, scores = self.model.top_k(users, k, seen=seen, allowed=allowed)
        return items, self.correct(users[:, None], scores)
