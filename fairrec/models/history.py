"""What users did, in order of time. Users and items are numbers here, not ids."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairrec.models.top_k import positions
from fairrec.types import Floats, Ints, Mask

HOUR = 3_600_000
"""In milliseconds, as all times are."""
USUAL_RETURNS = 0.2
"""Repeats are wanted where at least this share of the latest events are returns to an item."""
_INSPECTED_EVENTS = 2**20


@dataclass(frozen=True)
class History:
    """Positive events, sorted by user and then time. A pair may occur many times.

    The order of one user's events at one time means nothing.
    """

    user: Ints
    item: Ints
    weight: Floats
    """What each event counts, above 0."""
    time: Ints | None
    """Milliseconds since 1970. None where the order is not known."""

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: Mask | Ints | slice) -> Self:
        time = None if self.time is None else self.time[keep]
        return type(self)(self.user[keep], self.item[keep], self.weight[keep], time)

    def of_users(self, users: Ints) -> Self:
        """The events of these users, who are numbered from 0 again in the order given."""
        offsets = self.user.searchsorted(np.arange(users.max() + 2, dtype=self.user.dtype))
        counts, at = positions(offsets, users)
        return replace(self.where(at), user=np.arange(len(users), dtype=np.int32).repeat(counts))

    def has_repeats(self) -> bool:
        """Whether people come back to the same items, as they do with groceries or music.

        A return is an event like an earlier one of the user's, at least an hour later. So neither
        a double click nor an application that follows a view is one. Only the later half of each
        user's events is counted, since nobody's first events can be returns.
        """
        if self.time is None or not len(self):
            return False
        sample = self.where(self.user % (len(self) // _INSPECTED_EVENTS + 1) == 0)
        assert sample.time is not None
        counts = np.bincount(sample.user)
        later = np.arange(len(sample)) >= (counts.cumsum() - (counts + 1) // 2)[sample.user]
        order = np.lexsort((sample.weight, sample.item, sample.user))
        returns = np.zeros(len(sample), bool)
        returns[order[1:]] = np.diff(sample.time[order]) >= HOUR
        for column in sample.user, sample.item, sample.weight:
            returns[order[1:]] &= np.diff(column[order]) == 0
        return bool(sample.weight @ (later & returns) > USUAL_RETURNS * (sample.weight @ later))


@dataclass(frozen=True)
class Recent:
    """One user's positive events since the model was trained, the oldest first."""

    item: Ints
    weight: Floats
