"""All that is known of a dataset, or of one part of it, without reading its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.counts import EventCounts
from fairrec.data.dataset import Dataset
from fairrec.data.events import Events
from fairrec.reading.cells.text import as_mask
from fairrec.reading.options import Conventions
from fairrec.types import Mask

NOBODY = pa.Table.from_batches([], pa.schema({"user_id": "string", "allow_inference": "bool"}))
NOTHING = pa.Table.from_batches([], pa.schema({"item_id": "string"}))
NO_IDS = pa.nulls(0, pa.string())


@dataclass(frozen=True)
class Overview:
    users: pa.Table = field(default_factory=lambda: NOBODY)
    """A whole row for each user, with the columns of `Dataset.user_table`."""
    active: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Which of `users` have events."""
    items: pa.Table = field(default_factory=lambda: NOTHING)
    """A whole row for each item that is described, with the columns of `Dataset.item_table`."""
    item_ids: pa.Array = field(default_factory=lambda: NO_IDS)
    """The items that have events, whether or not they are described."""
    counts: EventCounts = field(default_factory=EventCounts)
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        users, items = dataset.user_table(), dataset.item_table()
        rows = Events(dataset.user, dataset.item, dataset.timestamp, rating=dataset.rating)
        return cls(
            users,
            np.arange(len(users)) < dataset.n_users,
            items if items.num_columns > 1 else items[dataset.n_items :],
            dataset.item_ids,
            EventCounts.of(rows if dataset.log is None else dataset.log),
            dataset.conventions,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Each part laid over those before it. The ids are in no particular order."""
        first, *later = parts
        if not later:
            return first
        users = overlaid([part.users for part in parts])
        # The first part is usually far the largest, so only the others' ids are ever hashed.
        again = among(first.users, _ids_of([part.users for part in later]))
        returned = first.users["user_id"].filter(again & first.active).chunks
        active = pa.chunked_array([*returned, *(part.user_ids for part in later)], pa.string())
        moved = among(users[int((~again).sum()) :], active)
        item_ids = overlaid([pa.table({"item_id": part.item_ids}) for part in parts])["item_id"]
        return cls(
            users,
            np.concatenate([first.active[~again], moved]),
            overlaid([part.items for part in parts]),
            item_ids.combine_chunks(),
            sum((part.counts for part in later), first.counts),
            later[-1].conventions,
        )

    @property
    def user_ids(self) -> pa.Array:
        """The users who have events."""
        return self.users["user_id"].filter(self.active).combine_chunks()


def overlaid(tables: Sequence[pa.Table]) -> pa.Table:
    """The last row of each id, which is the first column. The first table's other rows lead."""
    first, *later = tables
    if not later:
        return first
    changes = pa.concat_tables(later, promote_options="default")
    ids = changes.column(0).combine_chunks()
    last = len(ids) - 1 - pc.index_in(pc.unique(ids), ids[::-1] if len(ids) else ids).to_numpy()
    kept = first.filter(~among(first, ids))
    return pa.concat_tables([kept, changes.take(last)], promote_options="default")


def among(table: pa.Table, ids: pa.Array) -> Mask:
    """Which rows have one of these ids in their first column."""
    return as_mask(pc.is_in(table.column(0).combine_chunks(), ids))


def _ids_of(tables: Sequence[pa.Table]) -> pa.Array:
    return pa.concat_arrays([table.column(0).combine_chunks() for table in tables])
