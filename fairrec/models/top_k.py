"""The array steps of a top-k list: who has seen what, a shortlist, and its exact order."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask

NO_ITEM = -1
"""Fills a list for which fewer than k items are left."""

LOWEST = np.finfo(np.float32).min
"""A floor that every item reaches, but for those barred with -inf."""
_NO_KEY = np.iinfo(np.int64).max


class ItemsByUser(Protocol):
    """Which items each user has, as CSR: user u's are `item[offsets[u] : offsets[u + 1]]`."""

    @property
    def offsets(self) -> Ints: ...
    @property
    def item(self) -> Ints: ...


@dataclass(frozen=True)
class Seen:
    offsets: Ints
    item: Ints

    @classmethod
    def from_counts(cls, counts: Ints, item: Ints) -> Seen:
        return cls(np.concatenate([[0], np.cumsum(counts)]), item.astype(np.int32, copy=False))

    def of(self, user: int) -> Ints:
        return self.item[self.offsets[user] : self.offsets[user + 1]]


@dataclass(frozen=True, eq=False)
class Boosts(Stored):
    """What is added to each user's scores of a few distinct items. `NO_ITEM` fills a row up."""

    per_user: ClassVar[tuple[str, ...]] = ("items", "values")

    items: Ints
    values: Floats

    def of_lists(self, lists: Ints) -> Floats:
        """The boost of each item in `lists`, which has a row for each user. It is 0 for most."""
        rows, order = np.arange(len(lists))[:, None], self.items.argsort(axis=1)
        keys, asked = np.append(_keys(rows, self.items[rows, order]), _NO_KEY), _keys(rows, lists)
        at = keys.searchsorted(asked)
        values: Floats = np.append(self.values[rows, order], np.float32(0))[at] * (
            keys[at] == asked
        )
        return values


def is_in(lists: Ints, counts: Ints, items: Ints) -> Mask:
    """Which places of each list hold one of that list's own `items`, given as `gather` does."""
    rows = np.arange(len(lists))
    keys = np.sort(np.append(_keys(rows.repeat(counts), items), _NO_KEY))
    asked = _keys(rows[:, None], lists)
    found: Mask = keys[keys.searchsorted(asked)] == asked
    return found


def _keys(row: Ints, item: Ints) -> Ints:
    keys: Ints = (row.astype(np.int64) << 32) + item
    return keys


def gather(pattern: ItemsByUser, users: Ints) -> tuple[Ints, Ints]:
    """How many items each of `users` has, and those items, one user after another."""
    counts, at = positions(pattern.offsets, users)
    return counts, pattern.item[at]


def positions(offsets: Ints, users: Ints) -> tuple[Ints, Ints]:
    """How many entries each of `users` has in a CSR matrix, and where they are."""
    starts = offsets[users]
    counts = offsets[users + 1] - starts
    shift = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return counts, shift + np.arange(len(shift))


def shortlist_row(scores: Floats, k: int, slack: float = 0.0) -> Ints:
    """The columns that come within `slack` of the k-th highest score, rising. -inf is left out."""
    floor = np.partition(scores, -k)[-k] - slack if k < len(scores) else LOWEST
    return (scores >= max(floor, LOWEST)).nonzero()[0]


def best_of_row(columns: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
    """The k best of a shortlist, best first. Ties go to the lower column."""
    order = (-scores).argsort(kind="stable")[:k]
    return columns[order], scores[order]


def best_of_block(
    row: Ints, column: Ints, score: Floats, n_rows: int, k: int
) -> tuple[Ints, Floats]:
    """`best_of_row` for each row of a block's shortlist, filled up with `NO_ITEM` and NaN."""
    place = np.arange(len(row)) - np.searchsorted(row, np.arange(n_rows))[row]
    if place.max(initial=0) > 4 * k + 64:  # a row with many ties would widen all the others
        order = np.lexsort((-score, row))[place < k]
        row, column, score, place = row[order], column[order], score[order], place[place < k]
    shape = n_rows, max(k, int(place.max(initial=0)) + 1)
    columns, scores = np.full(shape, NO_ITEM), np.full(shape, np.nan)
    columns[row, place], scores[row, place] = column, score
    best = np.arange(n_rows)[:, None], best_places(scores, k)
    return columns[best], scores[best]


def best_of(scores: Floats, k: int, barred: Ints, allowed: Mask | None) -> tuple[Ints, Floats]:
    """One list, from the scores of the whole catalogue."""
    scores = scores.copy() if allowed is None else np.where(allowed, scores, -np.inf)
    scores[barred] = -np.inf
    items = shortlist_row(scores, k)
    return best_of_row(items, scores[items], k)


def empty_lists(n_lists: int, k: int) -> tuple[Ints, Floats]:
    return np.full((n_lists, k), NO_ITEM, np.int32), np.full((n_lists, k), np.nan)


def best_places(scores: Floats, k: int) -> Ints:
    """For each row, the columns of its k highest scores. Ties keep their order; NaN goes last."""
    return (-scores).argsort(kind="stable")[:, :k]
