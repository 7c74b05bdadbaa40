"""How accurate scores and lists are. A list is a row of item numbers, padded with `NO_ITEM`."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fairrec.data.split import Learnable, Rows
from fairrec.errors import FairrecError
from fairrec.models.interface import Model
from fairrec.models.top_k import NO_ITEM
from fairrec.results import Accuracy
from fairrec.types import Floats, Ints, Mask

PANEL_USERS = 20_000
_FIRST_LOOK_FROM = 4000
_CLEAR_LOSS = 1.5
"""In standard errors."""


@dataclass(frozen=True)
class ListQuality:
    """One value a user."""

    lists: Ints
    n_items: int
    judged: Mask
    """Users with a positive held-out row. The others have 0 below, and count in no mean."""
    ndcg: Floats
    recall: Floats
    """The share of the user's positive held-out items that the list holds."""

    def overall(self) -> Accuracy:
        anyone = self.judged.any()
        return Accuracy(
            ndcg=self.ndcg[self.judged].mean() if anyone else None,
            recall=self.recall[self.judged].mean() if anyone else None,
            coverage=coverage(self.lists, self.n_items),
        )


class Panel:
    """The users whose lists choose among models: all of them, or a sample where they are many, as
    each list scans the whole catalogue."""

    def __init__(self, split: Learnable, k: int, seed: int, *, repeats: bool = False) -> None:
        """With `repeats`, lists keep the items of the training rows."""
        self.k, self.split, self.seed = k, split, seed
        self.seen = None if repeats else split.train
        self.allowed = split.available
        self.wanted = split.validation.where(split.validation.positive)
        if not len(self.wanted):
            raise FairrecError(
                "too_few_interactions",
                "No validation row is positive, so no list can be judged. Lower `positive_above`, "
                "raise `split.validation`, or bring more interactions for each user.",
            )
        judged = np.flatnonzero(self.wanted.counts)
        self.users = np.sort(np.random.default_rng(seed).permutation(judged)[:PANEL_USERS])

    def of_new_items(self) -> Panel:
        """The panel that judges only items that are new to their user, if any is wanted."""
        wanted, train = self.wanted, self.split.train
        if self.seen is not None:
            return self
        new = wanted.where(~is_among(wanted.item[:, None], train, wanted.user)[:, 0])
        return Panel(replace(self.split, validation=new), self.k, self.seed) if len(new) else self

    def part(self, users: Mask, items: Mask) -> Panel:
        """The panel of a model that knows only these users and items, numbered as `among` does."""
        part = copy(self)
        part.seen = None if self.seen is None else among(self.seen, users, items)
        part.allowed = None if self.allowed is None else self.allowed[items]
        part.wanted = among(self.wanted, users, items)
        part.users = np.flatnonzero(part.wanted.counts)[:PANEL_USERS]
        return part

    def ndcg(self, model: Model) -> float:
        """The mean on validation rows."""
        return float(self._ndcgs(model, slice(None)).mean())

    def against(self, model: Model, best: Floats | None) -> Floats:
        """Each user's NDCG, where the `best` so far are known. A model that clearly loses on a
        quarter of the users is not tried on the others, for whom its loss is taken to be alike."""
        if best is None or len(best) < _FIRST_LOOK_FROM:
            return self._ndcgs(model, slice(None))
        first = np.arange(len(best)) % 4 == 0
        gain = self._ndcgs(model, first) - best[first]
        ndcg = best + gain.mean()
        ndcg[first] = best[first] + gain
        if gain.mean() > -_CLEAR_LOSS * gain.std() / len(gain) ** 0.5:
            ndcg[~first] = self._ndcgs(model, ~first)
        return ndcg

    def _ndcgs(self, model: Model, some: Mask | slice) -> Floats:
        users = self.users[some]
        lists = model.top_k(users, self.k, seen=self.seen, allowed=self.allowed)[0]
        return judge_lists(lists, self.wanted, users).ndcg


def among(rows: Rows, users: Mask, items: Mask) -> Rows:
    """The rows of these users with these items, both numbered from 0 again."""
    rows = rows.where(users[rows.user] & items[rows.item])
    user, item = users.cumsum(dtype=np.int32) - 1, items.cumsum(dtype=np.int32) - 1
    shape = int(user[-1]) + 1, int(item[-1]) + 1
    return Rows(user[rows.user], item[rows.item], rows.positive, *shape)


def rmse(scores: Floats, rows: Rows) -> float:
    errors = scores - rows.positive
    return float(np.sqrt(np.square(errors, out=errors).mean()))


def top_lists(model: Model, seen: Rows, k: int) -> Ints:
    """Every user's k best items, without those in `seen`."""
    return model.top_k(np.arange(seen.n_users), k, seen=seen)[0]


def popular_lists(seen: Rows, k: int) -> Ints:
    """For every user the k items with the most positive rows, without that user's own."""
    popularity = np.bincount(seen.item[seen.positive], minlength=seen.n_items)
    order = np.argsort(-popularity, kind="stable")
    rank = np.argsort(order)
    # A user's j-th best seen item has `rank - j` unseen ones before it, and pushes back every
    # place from there on.
    seen_ranks = np.sort(seen.user.astype(np.int64) * seen.n_items + rank[seen.item]) % seen.n_items
    unseen_before = seen_ranks - (np.arange(len(seen)) - seen.offsets[seen.user])
    near = unseen_before < k
    pushes = np.bincount(
        seen.user[near].astype(np.int64) * k + unseen_before[near], minlength=seen.n_users * k
    )
    ranks = np.arange(k) + pushes.reshape(-1, k).cumsum(1)
    lists: Ints = np.append(order, NO_ITEM).astype(np.int32)[np.minimum(ranks, seen.n_items)]
    return lists


def judge_lists(lists: Ints, held_out: Rows, users: Ints | None = None) -> ListQuality:
    """Compare lists with the positive held-out rows. `users` names their owners; default: all."""
    users = np.arange(held_out.n_users) if users is None else users
    wanted = held_out.where(held_out.positive)
    hits = is_among(lists, wanted, users)
    counts = wanted.counts[users]
    return ListQuality(lists, wanted.n_items, counts > 0, *ndcg_and_recall(hits, counts))


def ndcg_and_recall(hits: Mask, n_wanted: Ints) -> tuple[Floats, Floats]:
    """Of each list, from the places that hold a wanted item and how many items were wanted."""
    k = hits.shape[1]
    discount = 1 / np.log2(np.arange(2, k + 2))
    ideal = discount.cumsum()[n_wanted.clip(1, k) - 1]
    return hits @ discount / ideal, hits.sum(axis=1) / n_wanted.clip(1)


def is_among(lists: Ints, rows: Rows, users: Ints) -> Mask:
    """Which places in the lists of `users` hold an item that the user has a row for."""
    pairs = np.append(rows.user.astype(np.int64) * rows.n_items + rows.item, np.iinfo(np.int64).max)
    listed = users[:, None].astype(np.int64) * rows.n_items + lists
    among: Mask = (pairs[np.searchsorted(pairs, listed)] == listed) & (lists != NO_ITEM)
    return among


def coverage(lists: Ints, n_items: int) -> float:
    """The share of the catalogue that is in at least one list."""
    return np.count_nonzero(np.bincount(lists[lists != NO_ITEM])) / n_items
