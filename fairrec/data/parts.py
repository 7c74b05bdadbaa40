"""What one upload or append brings. A dataset is its parts, each laid over those before it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairrec.data.counts import EventCounts
from fairrec.data.dataset import Dataset, active_first
from fairrec.data.events import DTYPES, Columns, Events
from fairrec.data.kinds import PLAIN
from fairrec.data.ordering import renumber
from fairrec.data.overview import NO_IDS, Overview
from fairrec.reading.catalogue import item_table
from fairrec.reading.options import Conventions
from fairrec.types import Mask


@dataclass(frozen=True)
class Part:
    """Its events number its own `user_ids` and `item_ids`, which are sorted."""

    overview: Overview
    events: Events

    @classmethod
    def made_of(
        cls,
        events: Events,
        users: pa.Table,
        items: pa.Table,
        item_ids: pa.Array = NO_IDS,
        conventions: Conventions | None = None,
    ) -> Self:
        """`users` begins with those who have events, in the order of their numbers."""
        active = np.arange(len(users)) <= (events.user[-1] if len(events) else -1)
        counts = EventCounts.of(events)
        overview = Overview(users, active, items, item_ids, counts, conventions or Conventions())
        return cls(overview, events)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(Overview.of(dataset), dataset.events)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """One part with the effect of all these, the earliest first.

        Pass a generator, and each part's events are freed as they are copied.
        """
        overviews, pieces, kinds = [], [], []
        for part in parts:
            overviews.append(part.overview)
            pieces.append(part.events.columns())
            kinds.append(part.events.kinds or [PLAIN])
        if len(overviews) == 1:
            return part
        del part
        whole = Overview.joined(overviews)
        names = {
            "user": whole.user_ids.sort(),
            "item": whole.item_ids.sort(),
            "kind": pa.array(list(whole.counts.kinds), pa.string()),
        }
        own_names = {
            "user": [each.user_ids for each in overviews],
            "item": [each.item_ids for each in overviews],
            "kind": [pa.array(each) for each in kinds],
        }
        numbers = {name: _numbers(own_names[name], names[name]) for name in names}
        columns = {
            name: _column(name, pieces, overviews, numbers.get(name))
            for name in _column_names(whole.counts)
        }
        events = Events.in_order(columns, list(whole.counts.kinds))
        users = active_first(whole.users, names["user"])
        return cls.made_of(events, users, whole.items, names["item"], whole.conventions)

    @property
    def is_empty(self) -> bool:
        return not len(self.overview.users) and not len(self.overview.items)

    def to_dataset(self) -> Dataset:
        own = self.overview
        dataset = Dataset.from_events(own.user_ids, own.item_ids, self.events, own.conventions)
        return dataset.with_users(own.users).with_items(item_table(own.item_ids, earlier=own.items))

    def with_users(self, users: pa.Table) -> Self:
        """With other answers of the same users, in the same order."""
        return replace(self, overview=replace(self.overview, users=users))

    def without_users(self, gone: Mask) -> Self:
        """`gone` marks rows of its users. An item that loses its events keeps its description."""
        own, events = self.overview, self.events.where(~gone[self.events.user])
        user, _ = renumber(events.user, len(own.users))
        item, used = renumber(events.item, len(own.item_ids))
        events = replace(events, user=user, item=item).without_unused_values()
        users, item_ids = own.users.filter(~gone), own.item_ids.filter(used)
        return self.made_of(events, users, own.items, item_ids, own.conventions)


def _column_names(counts: EventCounts) -> list[str]:
    optional = {"rating": counts.rated, "timestamp": counts.period, "kind": counts.kinds}
    return [name for name in DTYPES if optional.get(name, True)]


def _numbers(own_names: list[pa.Array], names: pa.Array) -> list[NDArray[Any]]:
    """For each part, from its own numbers to the common ones. All in one search, which is dear."""
    found = pc.index_in(pa.concat_arrays(own_names), names).fill_null(0).to_numpy()
    return np.split(found, np.cumsum([len(each) for each in own_names])[:-1])


def _column(
    name: str, pieces: list[Columns], overviews: list[Overview], numbers: list[NDArray[Any]] | None
) -> NDArray[Any]:
    """Taken out of the pieces. In one that lacks it, events are unrated or of the plain kind."""
    sizes = [each.counts.events for each in overviews]
    column = np.empty(sum(sizes), DTYPES[name])
    for place, target in enumerate(np.split(column, np.cumsum(sizes)[:-1])):
        if len(target):
            values: Any = pieces[place].pop(name, np.nan if name == "rating" else 0)
            target[:] = values if numbers is None else numbers[place][values]
    return column
