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


def best_of_row(scores: Floats, k: int) -> Ints:
    """The columns of up to k highest scores, best first. Ties go by column; -inf is left out."""
    floor = np.partition(scores, -k)[-k] if k < len(scores) else _LOWEST
    columns = (scores >= max(floor, _LOWEST)).nonzero()[0]
    return columns[(-scores[columns]).argsort(kind="stable")[:k]]


def layers(n_items: int, k: int) -> int:
    """The depth of `best_of_block`'s stacks that balances its two searches."""
    return max(1, round(math.sqrt(n_items / k) / 1.5))


def best_of_block(scores: Floats, k: int) -> tuple[Ints, Floats]:
    """`best_of_row` for many rows, each cut into equal layers: `scores` is (rows, depth, width).

    One vectorised pass takes the maximum of each stack of `depth` scores. The k-th highest of
    these is a floor that k scores reach, so only about k stacks need a closer look.
    """
    n_rows, depth, width = scores.shape
    tops = scores.max(axis=1)
    floor = np.full(n_rows, _LOWEST)
    if k <= width:
        np.maximum(floor, np.partition(tops, -k, axis=1)[:, -k], out=floor)
    row, stack = np.divmod(np.flatnonzero(tops >= floor[:, None]), width)
    stacks = scores[row, :, stack]
    hit, layer = np.divmod(np.flatnonzero(stacks >= floor[row, None]), depth)
    row, column, score = row[hit], layer * width + stack[hit], stacks[hit, layer]

    order = np.lexsort((column, -score, row))
    rank = np.arange(len(row)) - np.searchsorted(row, np.arange(n_rows))[row]
    kept = rank < k
    place, order = (row[kept], rank[kept]), order[kept]
    columns = np.full((n_rows, k), NO_ITEM, np.int32)
    values = np.full((n_rows, k), -np.inf, np.float32)
    columns[place], values[place] = column[order], score[order]
    return columns, values
