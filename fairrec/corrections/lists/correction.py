"""The correction of lists, as it is stored and served.

A user with consent has a *lean* toward each group, which is linear in a summary of their history.
An item's score moves by `lean . item_weights[item]`, so two users with one history get the same
list whatever they disclosed. For a user without consent, see `no_guess`.

The unit of that move is how steeply the user's own scores fall about the k-th place. Of another
system's candidates only the order is read, which suits any scores on any scale.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
lazy import pyarrow as pa

from fairrec.corrections.interface import Candidates, Correction, by_fold
from fairrec.corrections.lists import new_items, no_guess
from fairrec.models import top_k
from fairrec.models.history import Recent
from fairrec.models.interface import UNKNOWN, Model, TrainableModel
from fairrec.threads import for_each
from fairrec.types import Floats, Ints, Mask

_BLOCK_USERS, _BLOCK_PAIRS = 2**12, 2**15
_RERANKED_USERS = 2**10
"""At a time on each thread, so that their candidates stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class ListCorrection(Correction):
    per_user: ClassVar[tuple[str, ...]] = ("consent", "user_vectors", "fold")

    k: int
    """The length of the lists that it was fitted for."""
    directions: Floats
    """For each fold of users, from a user's vector to the leans."""
    item_weights: Floats
    user_vectors: Floats | None = None
    """Summaries of the histories, each ending in 1. None where the model has vectors of its own."""
    fold: Ints | None = None
    item_vectors: Floats | None = None
    """What a liked item adds to a summary, followed by the item's weight in a history."""
    pull_features: Floats | None = None
    pull_targets: Floats | None = None
    pull_strengths: Floats | None = None
    """As `no_guess.shifts` takes them. None leaves users without consent uncorrected."""
    effects: new_items.Effects | None = None
    item_values: Floats | None = None
    """How `item_weights` and then `pull_features` follow from an item's categories and values."""
    usual_fall: float | None = None
    """The mean of `falls`, if re-ranking shifts the scores themselves and not their `relevance`."""

    def applied_to(self, model: Model) -> Model:
        return _CorrectedModel(model, self)

    def with_items(self, table: pa.Table, numbers: Ints) -> Self:
        pulled, n_leans = self.pull_features, self.item_weights.shape[1]
        rows = self.item_weights if pulled is None else np.hstack([self.item_weights, pulled])
        if self.effects is None or self.item_values is None:  # stored before they were kept
            rows, values = new_items.extended(rows, numbers), None
        else:
            rows, values = new_items.changed_rows(
                rows, self.item_values, self.effects, table, numbers
            )
        vectors = self.item_vectors
        return replace(
            self,
            item_weights=np.ascontiguousarray(rows[:, :n_leans]),
            pull_features=None if pulled is None else np.ascontiguousarray(rows[:, n_leans:]),
            item_values=values,
            item_vectors=None if vectors is None else new_items.extended(vectors, numbers),
        )

    def best_of(self, users: Ints, items: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
        """Each user's corrected list, from the model's own list of `depth` items."""
        best, best_scores = top_k.empty_lists(len(users), k)

        def fill(start: int) -> None:
            rows = slice(start, start + _RERANKED_USERS)
            places, found = self.rerank(Candidates(users[rows], items[rows], scores[rows]), k)
            best[rows], best_scores[rows] = np.take_along_axis(items[rows], places, axis=1), found

        for_each(fill, range(0, len(users), _RERANKED_USERS))
        return best, best_scores

    def for_history(self, liked: Ints) -> Self:
        vectors = None
        if self.item_vectors is not None:
            parts = self.item_vectors[liked]
            summary = parts[:, :-1].sum(axis=0) / max(float(np.linalg.norm(parts[:, -1])), 1e-9)
            vectors = np.append(summary, np.float64(1))[None]
        consent, fold = np.array([self.assumes_consent]), np.zeros(1, np.int8)
        return replace(self, consent=consent, user_vectors=vectors, fold=fold)

    def rerank(self, candidates: Candidates, k: int) -> tuple[Ints, Floats]:
        user, items, given = candidates.user, candidates.items, candidates.scores
        rows = np.arange(len(user))[:, None]
        if self.usual_fall is None:
            ladder = relevance(items.shape[1], self.k)
            after = self._shifted(user, items, ladder + 0 * given)
            places = top_k.best_places(after, k)
            return places, _on_scale_of(given, ladder, after[rows, places])
        given = given.astype(np.float32).astype(np.float64)  # as a run keeps those that it judges
        fall = falls(given, self.k)[:, None]
        fall = np.where(fall > 0, fall, self.usual_fall)  # for a short list, or one of ties
        after = self._shifted(user, items, given / fall)
        places = top_k.best_places(after, k)
        return places, after[rows, places] * fall

    def lean_shifts(self, users: Ints, items: Ints) -> Floats:
        """Users by places: how far each user's leans move these items."""
        if self.user_vectors is None or self.fold is None:
            return np.zeros(items.shape)
        leans = by_fold(self.user_vectors[users], self.directions, self.fold[users])
        leans *= self.consent[users, None]
        shifts: Floats = np.einsum("upg,ug->up", self.item_weights.take(items, axis=0), leans)
        shifts[items == UNKNOWN] = 0
        return shifts

    def _shifted(self, users: Ints, items: Ints, worth: Floats) -> Floats:
        shifts = self.lean_shifts(users, items)
        if self.pull_features is not None and not (consent := self.consent[users]).all():
            near = np.flatnonzero(~consent), slice(no_guess.reach(self.k))
            features = self.pull_features[items[near]] * (items[near] != UNKNOWN)[:, :, None]
            pull = np.asarray(self.pull_targets), np.asarray(self.pull_strengths)
            shifts[near] = no_guess.shifts(worth[near], features, *pull, self.k)
        return worth + shifts

    def rerank_one(self, user: int, items: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
        """Gives what `rerank` gives, to within rounding, in a quarter of the NumPy calls."""
        if self.user_vectors is None or self.fold is None or not self.consent[user]:
            return super().rerank_one(user, items, scores, k)
        # The sums of `lean_shifts`, in its order, so that a list is the same as in a batch.
        leans = np.einsum(
            "ud,dg->ug", self.user_vectors[user, None], self.directions[self.fold[user]]
        )
        weights = self.item_weights.take(items, axis=0)
        shifts = np.einsum("upg,ug->up", weights[None], leans.astype(np.float64))[0]
        shifts[items == UNKNOWN] = 0
        if self.usual_fall is not None:
            given = scores.astype(np.float32).astype(np.float64)
            fall = own if (own := float(falls(given[None], self.k)[0])) > 0 else self.usual_fall
            after = given / fall + shifts
            places = (-after).argsort(kind="stable")[:k]
            return places, after[places] * fall
        ladder = relevance(len(items), self.k)
        after = ladder + shifts
        places = (-after).argsort(kind="stable")[:k]
        return places, np.interp(after[places], ladder[::-1], scores[::-1])


def depth(fitted_k: int, k: int = 0) -> int:
    """How many of a model's best items are re-ranked into a list of `k`."""
    return max(6 * fitted_k, 2 * k) + 40


def falls(scores: Floats, k: int) -> Floats:
    """For each list, the fall in score about the k-th place that multiplies a rank by e. NaN for a
    list that is too short to tell."""
    first, last = k // 2, 2 * k
    if scores.shape[1] <= last:
        return np.full(len(scores), np.nan)
    return (scores[:, first] - scores[:, last]) / math.log((last + 1) / (first + 1))


@lru_cache(64)
def relevance(width: int, k: int) -> Floats:
    """What a candidate in each place is taken to be worth: 1 about the k-th, and more above it.

    It rises steeply toward the top, as the chance of a click does. So shifts mostly exchange items
    near the edge of the list. That costs a third less NDCG than shifting the scores themselves,
    but evens out only the top k as a whole.
    """
    ladder: Floats = 1.2 * k / (np.arange(width) + 0.2 * k)
    return ladder


def _on_scale_of(given: Floats, ladder: Floats, worth: Floats) -> Floats:
    """The scores that candidates of this worth would have among the `given` ones, within their
    range. A candidate that was not shifted gets its own back."""
    rows, last = np.arange(len(given))[:, None], (given == given).sum(axis=1, keepdims=True) - 1
    place = np.interp(np.fmax(worth, 0), ladder[::-1], np.arange(len(ladder))[::-1])
    above = np.minimum(place.astype(int), last)
    upper, lower = given[rows, above], given[rows, np.minimum(above + 1, last)]
    scores: Floats = upper + (place - above) * (lower - upper) + 0 * worth
    return scores


class _CorrectedModel(Model):
    """A model with its correction. If the model has vectors of its own, the leans are folded
    into them. Otherwise the correction re-ranks the model's best items."""

    def __init__(self, model: Model, correction: ListCorrection) -> None:
        self.model, self.correction = model, correction
        self.shifted: Model | None = None
        if correction.user_vectors is None and isinstance(model, TrainableModel):
            self.shifted = model.with_item_shifts(
                correction.item_weights @ correction.directions[0].T
            )
        self._reranks = correction.pull_features is not None or self.shifted is None

    @property
    def shape(self) -> tuple[int, int]:
        return self.model.shape

    @property
    def list_cost(self) -> int:
        return self.model.list_cost

    def score(self, users: Ints, items: Ints) -> Floats:
        """Re-ranking depends on the other candidates. A single pair moves as it would in a usual
        list or, where only the order counts, not at all."""
        scores = np.empty(len(users))
        consent = self.correction.consent[users]
        for model, rows in (self.model, ~consent), (self.shifted or self.model, consent):
            scores[rows] = model.score(users[rows], items[rows])
        if fall := self.correction.usual_fall:
            for start in range(0, len(users), _BLOCK_PAIRS):
                block = slice(start, start + _BLOCK_PAIRS)
                shifts = self.correction.lean_shifts(users[block], items[block, None])
                scores[block] += fall * shifts[:, 0]
        return scores

    def score_average(self, users: Ints, items: Ints) -> Floats:
        return self.model.score_average(users, items)

    def one_list(
        self, user: int, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        if direct := self._direct(self.correction.consent[user]):
            return direct.one_list(user, k, barred, allowed)
        found = self.model.one_list(user, self._candidates(k), barred, allowed)
        return self._rerank_one(self.correction, user, *found, k)

    def history_list(
        self, liked: Ints, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        if direct := self._direct(self.correction.assumes_consent):
            return direct.history_list(liked, k, barred, allowed)
        found = self.model.history_list(liked, self._candidates(k), barred, allowed)
        return self._rerank_one(self.correction.for_history(liked), 0, *found, k)

    def recent_list(
        self, user: int, recent: Recent, k: int, barred: Ints, allowed: Mask | None
    ) -> tuple[Ints, Floats]:
        correction, is_new = self.correction, user == UNKNOWN
        consent = correction.assumes_consent if is_new else correction.consent[user]
        if direct := self._direct(consent):
            return direct.recent_list(user, recent, k, barred, allowed)
        found = self.model.recent_list(user, recent, self._candidates(k), barred, allowed)
        # A user whose events all lay before the run's window has no summary yet either.
        vectors = correction.user_vectors
        if is_new or (vectors is not None and not vectors[user, :-1].any()):
            correction, user = correction.for_history(np.unique(recent.item)), 0
            correction = replace(correction, consent=np.array([consent]))
        return self._rerank_one(correction, user, *found, k)

    def top_k(
        self,
        users: Ints,
        k: int,
        *,
        seen: top_k.ItemsByUser | None = None,
        allowed: Mask | None = None,
    ) -> tuple[Ints, Floats]:
        items, scores = top_k.empty_lists(len(users), k)
        for consent in (False, True):
            rows = np.flatnonzero(self.correction.consent[users] == consent)
            if len(rows) and (direct := self._direct(consent)):
                items[rows], scores[rows] = direct.top_k(users[rows], k, seen=seen, allowed=allowed)
                continue
            for start in range(0, len(rows), _BLOCK_USERS):
                block = rows[start : start + _BLOCK_USERS]
                wanted = self._candidates(k)
                found = self.model.top_k(users[block], wanted, seen=seen, allowed=allowed)
                items[block], scores[block] = self.correction.best_of(users[block], *found, k)
        return items, scores

    def reranked(self, users: Ints) -> Mask:
        consent = self.correction.consent[users]
        return np.where(consent, self._direct(True) is None, self._direct(False) is None)

    def _rerank_one(
        self, correction: ListCorrection, user: int, items: Ints, scores: Floats, k: int
    ) -> tuple[Ints, Floats]:
        if correction.consent[user] and len(items):
            places, corrected = correction.rerank_one(user, items, scores, k)
            return items[places], corrected
        # The pull is padded as in a batch, so that its sums round alike.
        k = min(k, self.shape[1])
        padded = top_k.empty_lists(1, self._candidates(k))
        padded[0][0, : len(items)], padded[1][0, : len(items)] = items, scores
        best, best_scores = correction.best_of(np.array([user]), *padded, k)
        return best[0, : len(items)], best_scores[0, : len(items)]

    def _direct(self, consent: bool) -> Model | None:
        """The model whose lists such a user gets as they are, if any."""
        if consent and self.shifted:
            return self.shifted
        return None if self._reranks else self.model

    def _candidates(self, k: int) -> int:
        return depth(self.correction.k, k)
