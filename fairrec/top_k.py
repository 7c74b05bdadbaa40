"""Exact selection of each row's best columns, without sorting or partitioning whole rows."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairrec.types import Floats, Ints

NO_ITEM = -1
"""Fills a list for which fewer than k items are left."""

_LOWEST = np.finfo(np.float32).min


class Pattern(Protocol):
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
    def from_counts(cls, counts: Ints, item: Ints) -> "Seen":
        return cls(np.concatenate([[0], np.cumsum(counts)]), item.astype(np.int32, copy=False))

    def of(self, user: int) -> Ints:
        return self.item[self.offsets[user] : self.offsets[user + 1]]


def gather(pattern: Pattern, users: Ints) -> tuple[Ints, Ints]:
    """How many items each of `users` has, and those items, one user after another."""
    starts = pattern.offsets[users]
    counts = pattern.offsets[users + 1] - starts
    shift = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return counts, pattern.item[shift + np.arange(len(shift))]


def shortlist_row(scores: Floats, k: int, slack: float = 0.0) -> Ints:
    """The columns that come within `slack` of the k-th highest score, rising. -inf is left out."""
    floor = np.partition(scores, -k)[-k] - slack if k < len(scores) else _LOWEST
    return (scores >= max(floor, _LOWEST)).nonzero()[0]


def best_of_row(columns: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
    """The k best of a shortlist, best first. Ties go to the lower column."""
    order = (-scores).argsort(kind="stable")[:k]
    return columns[order], scores[order]


def layers(n_items: int, k: int) -> int:
    """The depth of `shortlist_block`'s stacks that balances its two searches."""
    return max(1, round(math.sqrt(n_items / k) / 1.5))


def shortlist_block(scores: Floats, k: int, slack: Floats) -> tuple[Ints, Ints]:
    """Sorted rows and columns that include each row's `shortlist_row`, and few others.

    Each row is cut into equal layers: `scores` is (rows, depth, width). One vectorised pass takes
    the maximum of each stack of `depth` scores. The k-th highest of these is a floor that k scores
    reach, so only about k stacks need a closer look.
    """
    n_rows, depth, width = scores.shape
    tops = scores.max(axis=1)
    floor = np.full(n_rows, _LOWEST)
    if k <= width:
        np.maximum(floor, np.partition(tops, -k, axis=1)[:, -k] - slack, out=floor)
    row, stack = np.divmod(np.flatnonzero(tops >= floor[:, None]), width)
    hit, layer = np.divmod(np.flatnonzero(scores[row, :, stack] >= floor[row, None]), depth)
    return np.divmod(np.sort((row[hit] * depth + layer) * width + stack[hit]), depth * width)


def best_of_block(
    row: Ints, column: Ints, score: Floats, n_rows: int, k: int
) -> tuple[Ints, Floats]:
    """`best_of_row` for each row of a block's shortlist, filled up with `NO_ITEM` and NaN."""
    place = np.arange(len(row)) - np.searchsorted(row, np.arange(n_rows))[row]
    shape = n_rows, max(k, place.max(initial=0) + 1)
    columns, scores = np.full(shape, NO_ITEM), np.full(shape, np.nan)
    columns[row, place], scores[row, place] = column, score
    best = np.arange(n_rows)[:, None], (-scores).argsort(kind="stable")[:, :k]
    return columns[best], scores[best]
