"""Each user's distinct items, the latest first: all that the blend keeps of a history."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairrec.models.history import History, Recent
from fairrec.models.top_k import ItemsByUser, positions
from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask

HABIT_KEPT = 0.9
"""Of the chance that a user does not come back to an item, after each recent event with it."""


@dataclass(frozen=True, eq=False)
class Timelines(Stored):
    """One user's entries after another's."""

    counts: Ints
    """How many entries each user has."""
    item: Ints
    weight: Floats
    """The sum of the weights of the user's events with the item."""
    age: Floats
    """How many of the user's items came later. Items of one moment share the mean of their ages."""
    habit: Floats | None = None
    """The chance that the user comes back to the item. None where repeats are not wanted."""

    @classmethod
    def of(cls, history: History, n_users: int, n_items: int, seed: int) -> tuple[Self, Ints, Ints]:
        """Also gives the entry that each event went into, and the entries by user and item."""
        pair = history.user.astype(np.int64) * n_items + history.item
        order = pair.argsort(kind="stable")
        last = _run_ends(pair[order])
        event = order[last]

        # Shuffling the items of one moment keeps the order of the ids from looking like time.
        moment_ends = _run_ends(history.user)
        if history.time is not None:
            moment_ends |= _run_ends(history.time)
        moment = (moment_ends.cumsum() - moment_ends)[event]
        user = history.user[event]
        counts = np.bincount(user, minlength=n_users)
        offsets = np.append(0, counts.cumsum())
        shuffled = np.random.default_rng([seed, 11]).integers(2**31, size=len(event))
        by_time = (moment << 31 | shuffled).argsort()
        latest_first = by_time[(offsets[:-1] + offsets[1:] - 1)[user] - np.arange(len(event))]

        ends = np.flatnonzero(_run_ends(moment[latest_first]))
        sizes = np.diff(ends, prepend=-1)
        age = (ends - (sizes - 1) / 2).repeat(sizes) - offsets[user]
        entry_of_pair = np.empty(len(event), np.int32)
        entry_of_pair[latest_first] = np.arange(len(event))
        entry = np.empty(len(history), np.int32)
        entry[order] = entry_of_pair[last.cumsum() - last]
        weight = np.bincount(entry, history.weight, len(event)).astype(np.float32)
        item = history.item[event[latest_first]].astype(np.int32)
        return cls(counts, item, weight, age.astype(np.float32)), entry, entry_of_pair

    @classmethod
    def empty(cls, repeats: bool) -> Self:
        """Of one user who has done nothing."""
        nothing = np.zeros(0, np.float32)
        items = np.zeros(0, np.int32)
        return cls(np.zeros(1, int), items, nothing, nothing, nothing if repeats else None)

    @cached_property
    def offsets(self) -> Ints:
        return np.append(0, self.counts.cumsum())

    @cached_property
    def user(self) -> Ints:
        return np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)

    def of_users(self, users: Ints) -> Self:
        counts, at = positions(self.offsets, users)
        habit = None if self.habit is None else self.habit[at]
        return type(self)(counts, self.item[at], self.weight[at], self.age[at], habit)

    def entries_in(self, other: ItemsByUser) -> Mask:
        """Which entries are of a pair that `other` has too."""
        rows = np.arange(len(self.counts), dtype=np.int64) << 32
        keys = rows.repeat(np.diff(other.offsets)) | other.item
        return np.isin(rows[self.user] | self.item, keys, assume_unique=True, kind="sort")

    def followed_by(self, recent: Recent) -> Self:
        """The timeline of its only user, after more events."""
        items = np.concatenate([recent.item[::-1], self.item]).astype(np.int32)
        _, first, entry = np.unique(items, return_index=True, return_inverse=True)
        order = first.argsort()
        n_new = np.count_nonzero(first < len(recent.item))
        older = self.age[first[order[n_new:]] - len(recent.item)] + n_new
        age = np.append(np.arange(n_new), older).astype(np.float32)

        weight = np.bincount(entry, np.append(recent.weight[::-1], self.weight))[order]
        habit = None
        if self.habit is not None:
            misses = np.ones(len(first), np.float32)
            np.multiply.at(
                misses, entry, np.append([HABIT_KEPT] * len(recent.item), 1 - self.habit)
            )
            habit = 1 - misses[order]
        counts = np.array([len(first)])
        return type(self)(counts, items[first[order]], weight.astype(np.float32), age, habit)


def _run_ends(values: Ints) -> Mask:
    return np.append(values[1:] != values[:-1], True)[: len(values)]
