"""Rows of interactions, their filters, and their split into training, validation and test."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairrec.data.ordering import stable_order, user_blocks
from fairrec.errors import FairrecError
from fairrec.models.history import History
from fairrec.spec import SplitSpec
from fairrec.types import Ints, Mask

DAY = 86_400_000
HORIZON = 14 * DAY
"""The longest test period that is chosen where there are users enough. A list is rarely served
for longer, and over a longer period more of any list comes true."""
SPANNING_USERS = 200
"""With fewer users on both sides of a cut, NDCG is off by a fifth or more through chance alone."""


@dataclass(frozen=True)
class Rows:
    """Labelled user-item pairs, sorted by user and then item."""

    user: Ints
    item: Ints
    positive: Mask
    n_users: int
    n_items: int
    history: History | None = None
    """The positive events behind the rows. None stands for the positive pairs, in no order."""

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: Mask) -> Self:
        return type(self)(
            self.user[keep], self.item[keep], self.positive[keep], self.n_users, self.n_items
        )

    def of_users(self, users: slice) -> Self:
        """The rows of a range of users, who are numbered from 0 again."""
        rows = slice(self.offsets[users.start], self.offsets[users.stop])
        user, n_users = self.user[rows] - users.start, users.stop - users.start
        return type(self)(user, self.item[rows], self.positive[rows], n_users, self.n_items)

    @cached_property
    def offsets(self) -> Ints:
        """Where each user's rows start, and the last one's end: CSR's row pointer."""
        return np.searchsorted(self.user, np.arange(self.n_users + 1, dtype=self.user.dtype))

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.offsets)


@dataclass(frozen=True)
class Learnable:
    """All that may shape a model that is judged."""

    train: Rows
    validation: Rows
    both: Rows
    held_out: Mask
    """Which of `both` are not in `train`."""
    available: Mask | None = None
    """The items that could be listed when the validation rows begin. None: all."""


@dataclass(frozen=True)
class Split:
    learnable: Learnable
    test: Rows


@dataclass(frozen=True)
class Parts:
    """Which rows or events train, and which are for the test. The others are for validation."""

    train: Mask
    test: Mask
    validation_from: int | None = None
    test_from: int | None = None
    """Where that part starts at one moment for everyone: that moment, in milliseconds."""

    def among(self, marked: Mask) -> Self:
        """For a longer column, of which these are the `marked` places."""
        train, test = np.zeros((2, len(marked)), bool)
        train[marked], test[marked] = self.train, self.test
        return replace(self, train=train, test=test)


def split_rows(rows: Rows, timestamp: Ints | None, spec: SplitSpec, seed: int) -> Split:
    """Hold out a share of each user's rows."""
    parts = hold_out(rows.user, rows.positive, timestamp, spec, seed)
    held_out = ~parts.train & ~parts.test
    train, validation, both = map(rows.where, (parts.train, held_out, ~parts.test))
    split = Split(Learnable(train, validation, both, held_out[~parts.test]), rows.where(parts.test))
    require_held_out(split)
    return split


def require_held_out(split: Split, advice: str = "change `split`") -> None:
    if not len(split.learnable.validation) or not len(split.test):
        raise FairrecError(
            "too_few_interactions",
            "No rows are left for validation and test, because each user's first row is kept for "
            f"training. Upload more interactions for each user, or {advice}.",
        )


def hold_out(
    user: Ints, positive: Mask, timestamp: Ints | None, spec: SplitSpec, seed: int
) -> Parts:
    """A share of each user's rows, which are sorted by user. A user's first row always trains."""
    random = np.random.default_rng([seed, 0])
    cell = 2 * user.astype(np.int64) + positive if spec.by == "stratified" else user
    keys = [cell, random.integers(2**32, size=len(user))]
    if spec.by == "time":
        assert timestamp is not None
        keys.insert(1, timestamp)
    sizes = np.bincount(cell)
    rank, starts = np.empty(len(user), np.int32), np.cumsum(sizes) - sizes
    for block in user_blocks(user):
        order = stable_order(*(key[block] for key in keys))
        rank[block][order] = np.arange(block.start, block.stop) - starts[cell[block][order]]

    # Rounding at random keeps the shares right on histories too short to hold them exactly.
    jitter = random.random((2, len(sizes)))
    held_out = np.minimum(np.floor(sizes * (spec.validation + spec.test) + jitter[0]), sizes - 1)
    tested = np.floor(held_out * spec.test / (spec.validation + spec.test) + jitter[1])
    in_train = rank < (sizes - held_out).astype(np.int32)[cell]
    return Parts(in_train, rank >= (sizes - tested).astype(np.int32)[cell])


def hold_out_by_time(
    user: Ints,
    positive: Mask,
    timestamp: Ints,
    spec: SplitSpec,
    seed: int,
    cut: int | None = None,
    known_until: int | None = None,
) -> Parts:
    """The events after a cut in time where enough users span it, and otherwise each user's latest.

    The events are sorted by user and then time. Without a stated `cut`, the test starts after
    `known_until` if it can.
    """
    if cut is None:
        cut = _late_cut(user, positive, timestamp, spec.test)
        if known_until is not None and (cut is None or cut <= known_until):
            cut = _cut_after(known_until, user, positive, timestamp, spec.test) or cut
    if cut is None:
        return hold_out(user, positive, timestamp, spec, seed)
    test = timestamp >= cut
    before = user[~test], positive[~test], timestamp[~test]
    share = spec.validation / (1 - spec.test)
    if (earlier_cut := _late_cut(*before, share)) is not None:
        return Parts(timestamp < earlier_cut, test, earlier_cut, cut)
    no_test = spec.model_copy(update={"validation": share, "test": 0})
    return Parts(hold_out(*before, no_test, seed).among(~test).train, test, None, cut)


def _late_cut(user: Ints, positive: Mask, timestamp: Ints, share: float) -> int | None:
    """A moment with at most this share of the events after it, if enough users span it."""
    starts = timestamp[np.flatnonzero(np.diff(user, prepend=-1))]
    if np.count_nonzero(starts == starts.min()) > len(starts) / 2 and len(starts) > 1:
        return None  # These are places in each user's history, and not times.
    place = min(int(len(timestamp) * (1 - share)), len(timestamp) - 1)
    by_share = int(np.partition(timestamp, place)[place]) + 1
    recent = max(by_share, int(timestamp.max()) - HORIZON + 1)
    for cut, needed in (recent, 2 * SPANNING_USERS), (by_share, SPANNING_USERS):
        if _spanning(user, positive, timestamp, cut) >= needed:
            return cut
    return None


def _cut_after(
    moment: int, user: Ints, positive: Mask, timestamp: Ints, share: float
) -> int | None:
    """Half of the later events train if they can, so that the test shows what they teach."""
    later = timestamp[timestamp > moment]
    for cut in (int(np.median(later)) + 1, moment + 1) if len(later) else ():
        is_late = np.count_nonzero(later >= cut) <= share * len(timestamp)
        if is_late and _spanning(user, positive, timestamp, cut) >= SPANNING_USERS:
            return cut
    return None


def _spanning(user: Ints, positive: Mask, timestamp: Ints, cut: int) -> int:
    """How many users have an event before the cut, and a positive one from it on."""
    first = np.flatnonzero(np.diff(user, prepend=-1))
    liked_later = np.logical_or.reduceat(positive & (timestamp >= cut), first)
    return int(np.count_nonzero(liked_later & (timestamp[first] < cut)))
