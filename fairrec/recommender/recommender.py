"""A model with its correction and ids: store it, and ask it for lists and scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
lazy import pyarrow as pa

from fairrec.corrections.interface import Correction
from fairrec.errors import FairrecError
from fairrec.models.history import Recent
from fairrec.models.interface import UNKNOWN, Model, Start, TrainableModel
from fairrec.models.top_k import NO_ITEM, Seen, gather
from fairrec.recommender import file as model_file
from fairrec.recommender.answers import (
    CandidateList,
    Fallback,
    PairScore,
    Recommendations,
    RerankedList,
    ScoredItem,
)
from fairrec.recommender.labels import Catalogue, Id, Users, as_text, stored, text_of
from fairrec.recommender.reranking import rerank_list
from fairrec.recommender.usage import Event, Usage
from fairrec.types import Floats, Ints, Location, Mask
lazy from fairrec.data.dataset import Dataset

_NOTHING = np.empty(0, np.int32)
_BLOCK_FROM = 8
"""Below this many users, one list at a time is quicker than setting up a block."""
_USUAL_LENGTH = 10


@dataclass(frozen=True, repr=False, eq=False)
class Recommender:
    """A trained model with its correction, from which you get lists and scores.

    It is immutable, safe to share between threads, and holds nobody's attribute.
    """

    kind: str
    model: TrainableModel | None
    """None for another system's model, whose candidates `rerank` corrects."""
    correction: Correction | None
    users: Users
    catalogue: Catalogue
    seen: Seen
    popularity: Floats
    """The share of users who liked each item."""
    usage: Usage = field(default_factory=Usage)

    @classmethod
    def load(cls, file: Location | str) -> Self:
        """Read a model from `file`, a path that `save` or `Client.download_model` wrote."""
        return cls(**model_file.read(Path(file) if isinstance(file, str) else file))

    def save(self, file: Location | str) -> None:
        """Write one safetensors file, which replaces any other at that place atomically."""
        model_file.write(Path(file) if isinstance(file, str) else file, self)

    def __repr__(self) -> str:
        return (
            f"<Recommender: {self.kind}, {self.n_trained} users, {len(self.catalogue.ids)} items>"
        )

    @cached_property
    def n_trained(self) -> int:
        """The model and its correction know the users with a lower number."""
        return self.model.shape[0] if self.model else len(self.users.ids)

    @property
    def nbytes(self) -> int:
        """Of its arrays."""
        parts = self.model, self.correction, self.seen.offsets, self.seen.item
        return sum(part.nbytes for part in parts if part is not None)

    @cached_property
    def corrected(self) -> Model:
        """The model as it is served."""
        return self._with(self.correction)

    def recommend(
        self,
        user_ids: Iterable[Id],
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        categories: Iterable[str] | None = None,
        history: Mapping[str, Iterable[Id]] | None = None,
        recent: Mapping[str, Iterable[Event]] | None = None,
        available: Mask | None = None,
        now: float | None = None,
    ) -> list[Recommendations]:
        """Give each user the `k` best items that pass every filter. Ties are broken by item id.

        Args:
            user_ids: The users to make lists for. One with no history gets the most popular items.
            k: The length of each list.
            exclude_seen: Whether to leave out items that the user has in the data, in `history`
                or in `recent`. By default they are left out, unless the run wanted repeats.
            candidates: If given, only these items are ranked. Unknown ids are ignored.
            exclude: Items that are never listed.
            categories: If given, only items in one of these categories are listed.
            history: For each user id, further items that the user liked, the oldest first.
            recent: For each user id, events since the run's data as (item id, kind, rating, time).
                They are weighed as the run weighed its own. All but the id may be None.
            available: A filter to reuse between calls, made by `catalogue.allowed`.
            now: The moment at which items must be available, in milliseconds since 1970. The
                default is the clock's time.

        Returns:
            One list for each user, in the order of `user_ids`.
        """
        _check_length(k)
        asked, model = as_text(user_ids, text_of), self.corrected
        ids, exclude_seen = as_text(asked), self.excludes_seen(exclude_seen)
        allowed = self.catalogue.allowed(candidates, exclude, categories, among=available)
        allowed = self.listable(allowed, now)
        unlearned = self._unlearned_events(history or {}, recent or {}) if history or recent else {}

        lists: dict[str, Recommendations] = {}
        if len(ids) >= _BLOCK_FROM:
            plain = [id_ for id_ in ids if self._is_trained(id_) and id_ not in unlearned]
            items, scores = model.top_k(
                np.array([self.users.numbers[id_] for id_ in plain], int),
                min(k, len(self.catalogue.ids)),
                seen=self.seen if exclude_seen else None,
                allowed=allowed,
            )
            for id_, row, row_scores in zip(plain, items, scores, strict=True):
                lists[id_] = self._answer(id_, None, row, row_scores)
        for id_ in ids:
            if id_ not in lists:
                lists[id_] = self._one_list(id_, k, exclude_seen, allowed, unlearned.get(id_))
        return [{**lists[id_], "user_id": given} for id_, given in zip(ids, asked, strict=True)]

    def excludes_seen(self, asked: bool | None) -> bool:
        """What `exclude_seen` comes to, where it may have been left open."""
        return not self.usage.repeats if asked is None else asked

    def listable(self, allowed: Mask | None, now: float | None) -> Mask | None:
        """Those of the `allowed` items that are available at `now`. None stands for every item."""
        if (in_time := self.catalogue.available_at(now)) is None:
            return allowed
        return in_time if allowed is None else in_time & allowed

    def score(self, pairs: Iterable[tuple[Id, Id]]) -> list[PairScore]:
        """Score each (user id, item id) in `pairs`.

        An unknown user or item is scored as the average one, and the result's `fallback` says so.
        """
        ids = [(text_of(user_id), text_of(item_id)) for user_id, item_id in pairs]
        users = np.array([self._number(stored(user_id)) for user_id, _ in ids], int)
        items = np.array([self.catalogue.numbers.get(stored(i), UNKNOWN) for _, i in ids], int)
        no_user, no_item = users == UNKNOWN, items == UNKNOWN
        known, scores = ~(no_user | no_item), np.empty(len(ids))
        scores[known] = self.corrected.score(users[known], items[known])
        if not known.all():
            scores[~known] = self.corrected.score_average(users[~known], items[~known])
        fallbacks = np.where(no_user, "unknown_user", np.where(no_item, "unknown_item", ""))
        return [
            {"user_id": user_id, "item_id": item_id, "score": score, "fallback": fallback or None}
            for (user_id, item_id), score, fallback in zip(
                ids, scores.tolist(), fallbacks.tolist(), strict=True
            )
        ]

    def rerank(self, lists: Iterable[CandidateList], k: int | None = None) -> list[RerankedList]:
        """Correct another system's candidates, and give the best of each list.

        Args:
            lists: Each is `{"user_id": "u1", "items": [{"item_id": "a", "score": 1.7}, ...]}`.
                Without scores, the order given is the ranking. An unknown item keeps its score.
                An unknown user is corrected only if the list has a `history` of liked items.
            k: How many items to return from each list. The default is all.
        """
        if self.model is not None:
            raise FairrecError(
                "not_an_outside_model",
                "This run trained a model of its own, so its correction was never judged on other "
                "scores. Ask for recommendations with `candidates`, or make an outside run.",
            )
        _check_length(k)
        return [self._reranked(each, k) for each in lists]

    def with_items(self, items: pa.Table, *, now: float | None = None) -> Self:
        """Return a copy with these items added or changed, without any training.

        A new item is scored from its title, description and categories, gets a fair chance of a
        place in lists, and is corrected like any other. A model of the kind `factors` cannot score
        new items, and takes only the changes to its own.

        Args:
            items: A row for each item, with `item_id` and any other columns of
                `Dataset.item_table`. A column that is left out keeps what the items had.
            now: The moment whose available items the new ones compete with, as for `recommend`.
        """
        model, ids = self.model, as_text(items["item_id"].to_pylist())
        if len(set(ids)) < len(ids):
            raise FairrecError("duplicate_items", "An item has two rows. Give each item one.")
        is_new = np.array([id_ not in self.catalogue.numbers for id_ in ids], bool)
        if model and not model.scores_new_items:
            items, is_new = items.filter(~is_new), is_new[~is_new]
        if not len(items):
            return self
        columns = items.to_pydict() | {"item_id": as_text(items["item_id"].to_pylist())}
        catalogue = self.catalogue.with_items(columns)
        if model and is_new.any():
            rivals = self.catalogue.available_at(now)
            model = model.with_new_items(items.filter(is_new), _USUAL_LENGTH, rivals)
        numbers = catalogue.known(columns["item_id"])
        return replace(
            self,
            model=model,
            correction=self.correction and self.correction.with_items(items, numbers),
            catalogue=catalogue,
            popularity=np.pad(self.popularity, (0, int(np.count_nonzero(is_new)))),
        )

    def start_for(self, dataset: Dataset, chosen: dict[str, float]) -> Start | None:
        """This model as the start of training on `dataset`, with the settings that it `chosen`."""
        numbers = [self.catalogue.numbers.get(id_, UNKNOWN) for id_ in dataset.item_ids.to_pylist()]
        return Start(self.model, chosen, np.array(numbers)) if self.model else None

    def without_users(self, user_ids: Iterable[Id]) -> Self:
        """Return a copy that holds nothing about `user_ids`, or this model if it never did."""
        gone = set(as_text(user_ids))
        if gone.isdisjoint(self.users.numbers) and gone.isdisjoint(self.users.refused):
            return self
        kept = np.flatnonzero([id_ not in gone for id_ in self.users.ids])
        trained = kept[kept < self.n_trained]
        return replace(
            self,
            model=self.model and self.model.of_users(trained),
            correction=self.correction and self.correction.of_users(trained),
            users=Users([self.users.ids[number] for number in kept], self.users.refused - gone),
            seen=Seen.from_counts(*gather(self.seen, kept)),
        )

    def without_consent(self, user_ids: Iterable[Id]) -> Self:
        """Return a copy whose correction infers nothing about `user_ids`, or this model if it
        never did."""
        correction, ids = self.correction, set(as_text(user_ids))
        if correction is None:
            return self
        trained = set(filter(self._is_trained, ids))
        numbers = np.array([self.users.numbers[id_] for id_ in trained], int)
        refused = self.users.refused | (ids - trained if correction.assumes_consent else set())
        if refused == self.users.refused and not correction.consent[numbers].any():
            return self
        users = Users(self.users.ids, refused)
        return replace(self, correction=correction.without_consent(numbers), users=users)

    def _with(self, correction: Correction | None) -> Model:
        if self.model is None:
            raise FairrecError(
                "outside_model",
                "This run corrects another system's model, and has no scores of its own. Send "
                "that model's candidates to `rerank`.",
            )
        return correction.applied_to(self.model) if correction else self.model

    @cached_property
    def _for_refusers(self) -> Correction | None:
        """The correction of a user who is known by a history alone, and has refused inference."""
        return self.correction and replace(self.correction, assumes_consent=False)

    def _number(self, user_id: str) -> int:
        number = self.users.numbers.get(user_id, UNKNOWN)
        return number if number < self.n_trained else UNKNOWN

    def _is_trained(self, user_id: str) -> bool:
        return self._number(user_id) != UNKNOWN

    def _reranked(self, asked: CandidateList, k: int | None) -> RerankedList:
        user_id, correction = stored(asked["user_id"]), self.correction
        fallback: Fallback | None = None
        if (user := self._number(user_id)) == UNKNOWN:
            liked = np.unique(self.catalogue.known(asked.get("history") or ()))
            correction = self._for_refusers if user_id in self.users.refused else correction
            correction = correction.for_history(liked) if correction and len(liked) else None
            user, fallback = 0, "history" if correction else "unknown_user"
        items, corrected = rerank_list(asked["items"], k, correction, user, self.catalogue.numbers)
        given_id = text_of(asked["user_id"])
        return {"user_id": given_id, "corrected": corrected, "fallback": fallback, "items": items}

    def _unlearned_events(
        self, history: Mapping[str, Iterable[Id]], recent: Mapping[str, Iterable[Event]]
    ) -> dict[str, tuple[Recent, Ints]]:
        """For each user, the positive events that the model has not learned, and the items seen."""
        liked = {stored(id_): self.catalogue.known(items) for id_, items in history.items()}
        events = {stored(id_): own for id_, own in recent.items()}
        return {
            id_: self.usage.read(events.get(id_, ()), liked.get(id_, _NOTHING), self.catalogue)
            for id_ in liked.keys() | events.keys()
        }

    def _one_list(
        self,
        user_id: str,
        k: int,
        exclude_seen: bool,
        allowed: Mask | None,
        unlearned: tuple[Recent, Ints] | None,
    ) -> Recommendations:
        model, user = self.corrected, self.users.numbers.get(user_id)
        barred = self.seen.of(user) if exclude_seen and user is not None else _NOTHING
        user = user if user is not None and user < self.n_trained else UNKNOWN
        if exclude_seen and unlearned:
            barred = np.append(barred, unlearned[1])
        if unlearned and len(unlearned[0].item):
            model = self._served_to_refusers if user_id in self.users.refused else model
            found = model.recent_list(user, unlearned[0], k, barred, allowed)
            return self._answer(user_id, "history" if user == UNKNOWN else None, *found)
        if user != UNKNOWN:
            return self._answer(user_id, None, *model.one_list(user, k, barred, allowed))
        items = self._by_popularity
        if allowed is not None:
            items = items[allowed[items]]
        items = items[: k + len(barred)]
        items = items[~np.isin(items, barred)][:k]
        return self._answer(user_id, "unknown_user", items, self.popularity[items])

    def _answer(
        self, user_id: str, fallback: Fallback | None, items: Ints, scores: Floats
    ) -> Recommendations:
        ids, titles = self.catalogue.ids, self.catalogue.titles
        listed: list[ScoredItem] = [
            {"item_id": ids[item], "score": score}
            if (title := titles[item]) is None
            else {"item_id": ids[item], "score": score, "title": title}
            for item, score in zip(items.tolist(), scores.tolist(), strict=True)
            if item != NO_ITEM
        ]
        return {"user_id": user_id, "fallback": fallback, "items": listed}

    @cached_property
    def _served_to_refusers(self) -> Model:
        return self._with(self._for_refusers)

    @cached_property
    def _by_popularity(self) -> Ints:
        return (-self.popularity).argsort(kind="stable")


def _check_length(k: int | None) -> None:
    if k is not None and k < 1:
        raise FairrecError("invalid_k", "`k` is the length of a list, and must be at least 1.")
