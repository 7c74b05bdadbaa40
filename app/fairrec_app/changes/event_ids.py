"""Which `event_id`s a dataset has taken, so that a retry adds nothing.

An index in the database would write a page for each event. So a batch's ids are stored as one row
of 64-bit hashes, and a process that takes events keeps them all in memory, in a few sorted arrays.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from time import time

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from fairrec_app.settings import settings
from fairrec_app.store.events import ChangeLog, EventIds

HASH = np.dtype("<u8")
UNSORTED, ARRAY_SIZE = 2**15, 2**20
"""So many hashes wait in a set before they join an array, and so many fill an array."""


def oldest_kept(count: int) -> tuple[int, float]:
    """Once a log has taken `count` ids, a row stays if its `count` and `at` are above these."""
    return count - settings().max_event_ids, time() - 86_400 * settings().event_id_days


@dataclass(frozen=True)
class _Sorted:
    hashes: NDArray[np.uint64]
    count: int
    at: float
    """As in the latest row that it holds."""


class KnownIds:
    """One dataset's, for one thread at a time."""

    def __init__(self, first_id: str, key: bytes) -> None:
        self.first_id, self.count, self.used_at = first_id, 0, time()
        # Keyed, because an `event_id` may be made from a user's id.
        self._keyed = blake2b(digest_size=HASH.itemsize, key=key)
        self._unsorted: set[int] = set()
        self._arrays: list[_Sorted] = []

    def hash(self, event_id: str) -> int:
        hasher = self._keyed.copy()
        hasher.update(event_id.encode())
        return int.from_bytes(hasher.digest())

    def among(self, hashes: list[int]) -> set[int]:
        """Those of these that are known."""
        found, wanted = self._unsorted.intersection(hashes), np.array(hashes, HASH)
        for each in self._arrays:
            nearest = each.hashes.take(each.hashes.searchsorted(wanted), mode="clip")
            found.update(wanted[nearest == wanted].tolist())
        return found

    def catch_up(self, session: Session) -> None:
        """Read what other processes, or this one before a restart, have stored."""
        rows = select(EventIds.hashes, EventIds.count, EventIds.at).order_by(EventIds.count)
        rows = rows.where(EventIds.first_id == self.first_id, EventIds.count > self.count)
        for hashes, count, at in session.execute(rows, execution_options={"yield_per": 1000}):
            self.remember(np.frombuffer(hashes, HASH).tolist(), count, at)

    def store(self, session: Session, log: ChangeLog, hashes: list[int]) -> None:
        """Into a log that is locked. `remember` them once the transaction has committed."""
        log.event_ids += len(hashes)
        row = {"first_id": log.first_id, "count": log.event_ids, "at": time()}
        row["hashes"] = np.array(hashes, HASH).tobytes()
        session.connection().execute(insert(EventIds), row)

    def remember(self, hashes: Iterable[int], count: int, at: float) -> None:
        self._unsorted.update(hashes)
        self.count = count
        if len(self._unsorted) < UNSORTED:
            return
        new, (least, earliest) = np.fromiter(self._unsorted, HASH), oldest_kept(count)
        arrays = [each for each in self._arrays if each.count > least and each.at > earliest]
        if arrays and len(arrays[-1].hashes) < ARRAY_SIZE:
            new = np.append(arrays.pop().hashes, new)
        self._arrays, self._unsorted = [*arrays, _Sorted(np.sort(new), count, at)], set()
