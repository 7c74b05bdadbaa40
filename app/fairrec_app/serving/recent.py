"""Posted events in memory, packed so that millions cost the garbage collector nothing."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import isnan, nan
from struct import Struct
from typing import Any

from prometheus_client import Counter

from fairrec.recommender.labels import Id, stored
from fairrec.recommender.usage import Event
from fairrec_app.settings import settings

MAX_USER_EVENTS = 1000
"""A user's latest so many are kept."""
BYTES_PER_ID = 200
"""A short id with its places in a list and a dictionary."""

FORGOTTEN = Counter(
    "fairrec_recent_users_forgotten", "Users whose posted events were dropped for lack of memory."
)

Recent = dict[str, list[Event]]

_EVENT = Struct("<iifq")
"""The numbers of the item's id and of the kind, the rating, and the time."""


class RecentEvents(Mapping[str, list[Event]]):
    """One thread adds, and any may read. Past its size, the users who acted longest ago go."""

    def __init__(self) -> None:
        self._packed: OrderedDict[str, bytes] = OrderedDict()
        self._names: list[Any] = []
        self._numbers: dict[str | None, int] = {}
        self._size = 0

    def add(self, events: Iterable[Any]) -> None:
        """Each event has the fields of `EVENT_SCHEMA`, in that order."""
        new, number = defaultdict(list), self._number
        for user_id, item_id, kind, rating, time in events:
            packed = _EVENT.pack(
                number(item_id), number(kind), nan if rating is None else rating, time
            )
            new[user_id].append(packed)
        for user_id, pieces in new.items():
            old = self._packed.get(user_id, b"")
            kept = b"".join([old, *pieces])[-MAX_USER_EVENTS * _EVENT.size :]
            self._packed[user_id] = kept
            self._packed.move_to_end(user_id)
            self._size += len(kept) - len(old) + (0 if old else BYTES_PER_ID)
        while self._packed and self._size > settings().recent_events_size:
            self._size -= len(self._packed.popitem(last=False)[1]) + BYTES_PER_ID
            FORGOTTEN.inc()

    def of(self, user_ids: Iterable[Id]) -> Recent | None:
        """As `Recommender.recommend` takes them."""
        if not self._packed:
            return None
        return {
            user_id: self._unpacked(packed)
            for user_id in map(stored, user_ids)
            if (packed := self._packed.get(user_id))
        }

    def __getitem__(self, user_id: str) -> list[Event]:
        return self._unpacked(self._packed[user_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)

    def _unpacked(self, packed: bytes) -> list[Event]:
        names = self._names
        return [
            (names[item], names[kind], None if isnan(rating) else rating, time)
            for item, kind, rating, time in _EVENT.iter_unpack(packed)
        ]

    def _number(self, name: str | None) -> int:
        if (number := self._numbers.get(name)) is None:
            number = self._numbers[name] = len(self._names)
            self._names.append(name)
            self._size += BYTES_PER_ID
        return number
