"""A dataset in memory: typed arrays over numbered users and items."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.events import DTYPES, Events
from fairrec.data.ordering import renumber, user_blocks
from fairrec.reading.options import Conventions
from fairrec.types import Floats, Ints, Mask

UNDISCLOSED = -1
REFUSED, UNSTATED, ALLOWED = 0, -1, 1
ITEM_TEXT = "item_id", "title", "description", "categories"
ITEM_DATES = "available_from", "available_until"
ITEM_FIELDS = *ITEM_TEXT, *ITEM_DATES
"""Every other column about items holds numbers."""


@dataclass(frozen=True)
class Attribute:
    values: list[str]
    """The distinct values, sorted."""
    codes: Ints
    """For each user an index into `values`, or `UNDISCLOSED`."""

    @classmethod
    def from_text(cls, text: pa.Array) -> Self:
        """From one value a user, null where undisclosed."""
        values = pc.unique(text).drop_null().sort()
        codes = pc.index_in(text, values).fill_null(UNDISCLOSED)
        return cls(values.to_pylist(), np.array(codes))

    def to_text(self) -> pa.Array:
        codes = pa.array(self.codes, mask=self.codes == UNDISCLOSED)
        return pa.array(self.values, pa.string()).take(codes)


@dataclass(frozen=True)
class Dataset:
    """Ids are sorted, so ties that break by number break by id.

    `events` has everything that users did. A *row* sums up the events of one user and one item,
    whatever their kinds, as `Events.pairs` does. Rows are sorted by user, then item. Every user
    and item has a row, except after `with_idle_items`.
    """

    user_ids: pa.Array
    item_ids: pa.Array
    user: Ints
    item: Ints
    rating: Floats | None
    """NaN where no event of the pair has one."""
    timestamp: Ints | None
    """Milliseconds since 1970."""
    consent: Ints
    """For each user `ALLOWED`, `REFUSED` or `UNSTATED`."""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    titles: pa.Array | None = None
    """For each item, text or null."""
    categories: pa.Array | None = None
    """For each item, a list of text."""
    descriptions: pa.Array | None = None
    """For each item, text or null."""
    available_from: Floats | None = None
    available_until: Floats | None = None
    """For each item a float64 of milliseconds since 1970, or NaN where there is no such limit."""
    item_values: dict[str, Floats] = field(default_factory=dict)
    """For each numeric column, such as a salary, a float64 for each item; NaN where empty."""
    idle_users: pa.Table | None = None
    """Users without a row yet, as in `user_table`: a refusal must hold when their rows arrive."""
    idle_items: pa.Table | None = None
    """Items without a row yet, as in `item_table`."""
    conventions: Conventions = field(default_factory=Conventions)
    """How its files were read, for appends to follow. No part of the fingerprint."""
    log: Events | None = None
    """The events, or None if the rows say all: no pair is repeated, and there are no kinds."""

    @classmethod
    def from_events(
        cls,
        user_ids: pa.Array,
        item_ids: pa.Array,
        events: Events,
        conventions: Conventions | None = None,
    ) -> Self:
        """A dataset that knows nothing of users and items yet: see `with_users` and `with_items`.

        Args:
            user_ids: Sorted, with one for each number in `events.user`.
            item_ids: The same for `events.item`.
            events: In their usual order.
            conventions: How the files were read, which says whether the ratings are outcomes.
        """
        conventions = conventions or Conventions()
        consent = np.full(len(user_ids), UNSTATED, np.int8)
        rows = _rows_of(events, conventions)
        return cls(user_ids, item_ids, consent=consent, conventions=conventions, **rows)

    @cached_property
    def events(self) -> Events:
        """Every event, by user and then time."""
        if self.log is not None:
            return self.log
        rows = Events(self.user, self.item, self.timestamp, rating=self.rating)
        if self.timestamp is None:
            return rows
        return Events.in_order({name: each.copy() for name, each in rows.columns().items()}, [])

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    def user_table(self) -> pa.Table:
        """`user_id`, `allow_inference` and the attributes, by user number; idle users follow."""
        consent = pa.array(self.consent == ALLOWED, mask=self.consent == UNSTATED)
        columns = {name: attribute.to_text() for name, attribute in self.attributes.items()}
        table = pa.table({"user_id": self.user_ids, "allow_inference": consent, **columns})
        return table if self.idle_users is None else pa.concat_tables([table, self.idle_users])

    def item_table(self) -> pa.Table:
        """Those of `ITEM_FIELDS` that it has, and any numbers, by item; idle items follow.

        The dates are whole milliseconds since 1970, or null.
        """
        text = self.item_ids, self.titles, self.descriptions, self.categories
        columns = dict(zip(ITEM_TEXT, text, strict=True))
        for name in ITEM_DATES:
            if (dates := getattr(self, name)) is not None:
                columns[name] = pa.array(dates, from_pandas=True).cast(pa.int64())
        for name, values in self.item_values.items():
            columns[name] = pa.array(values, pa.float64(), from_pandas=True)
        table = pa.table({name: values for name, values in columns.items() if values is not None})
        return table if self.idle_items is None else pa.concat_tables([table, self.idle_items])

    def with_users(self, table: pa.Table) -> Self:
        """With the users' ids, consent and attributes from a table such as `user_table` gives."""
        active = table.slice(0, self.n_users)
        columns = {name: active[name].combine_chunks() for name in table.column_names}
        return replace(
            self,
            user_ids=columns.pop("user_id"),
            consent=np.array(columns.pop("allow_inference").cast(pa.int8()).fill_null(UNSTATED)),
            attributes={name: Attribute.from_text(text) for name, text in columns.items()},
            idle_users=table.slice(self.n_users) or None,
        )

    def with_items(self, table: pa.Table) -> Self:
        """With the items' ids and descriptions from a table such as `item_table` gives."""
        active = table.slice(0, self.n_items)
        columns = {name: active[name].combine_chunks() for name in table.column_names}
        numbers = {
            name: np.array(values.cast(pa.float64()))
            for name, values in columns.items()
            if name not in ITEM_TEXT
        }
        return replace(
            self,
            item_ids=columns["item_id"],
            titles=columns.get("title"),
            descriptions=columns.get("description"),
            categories=columns.get("categories"),
            available_from=numbers.pop("available_from", None),
            available_until=numbers.pop("available_until", None),
            item_values=numbers,
            idle_items=table.slice(self.n_items) or None,
        )

    def with_idle_items(self) -> Self:
        """With the items that have no rows numbered among the others, so that lists can hold them.

        Call it after `keep_rows` and `keep_events`, which leave out every item without a row.
        """
        if self.idle_items is None:
            return self
        table = self.item_table()
        order = pc.sort_indices(table["item_id"]).to_numpy()
        number = np.argsort(order).astype(np.int32)
        table = table.take(order)
        log = None if self.log is None else replace(self.log, item=number[self.log.item])
        numbered = replace(self, item_ids=table["item_id"], item=number[self.item], log=log)
        return numbered.with_items(table)

    def available_at(self, moment: float) -> Mask:
        """Which items may be listed at a moment, given in milliseconds since 1970."""
        available = np.ones(self.n_items, bool)
        if self.available_from is not None:
            available &= ~(moment < self.available_from)
        if self.available_until is not None:
            available &= ~(moment >= self.available_until)
        return available

    def event_rows(self) -> Ints:
        """For each of `events`, the row of its pair."""
        events, rows = self.events, np.empty(len(self.events), np.int32)
        for block in user_blocks(events.user):
            user = events.user[block]
            start, stop = np.searchsorted(self.user, np.array([user[0], user[-1] + 1], user.dtype))
            pairs = self.user[start:stop].astype(np.int64) << 32 | self.item[start:stop]
            wanted = user.astype(np.int64) << 32 | events.item[block]
            rows[block] = start + np.searchsorted(pairs, wanted)
        return rows

    def keep_rows(self, keep: Mask) -> Self:
        """Only the marked rows and their events, without the users and items that have none."""
        if keep.all():
            return self._without_unused()
        return replace(
            self,
            user=self.user[keep],
            item=self.item[keep],
            rating=None if self.rating is None else self.rating[keep],
            timestamp=None if self.timestamp is None else self.timestamp[keep],
            log=None if self.log is None else self.log.where(keep[self.event_rows()]),
        )._without_unused()

    def keep_events(self, keep: Mask) -> Self:
        """Only the marked ones of `events`, without the users and items that have none."""
        if keep.all():
            return self._without_unused()
        rows = _rows_of(self.events.where(keep), self.conventions)
        return replace(self, **rows)._without_unused()

    def with_unused_idle(self) -> Self:
        """With the users and items that have no rows among the idle ones, and so unnumbered."""
        used = self._without_unused()
        used = used.with_users(active_first(self.user_table(), used.user_ids))
        return used.with_items(active_first(self.item_table(), used.item_ids))

    def _without_unused(self) -> Self:
        user, users = renumber(self.user, self.n_users)
        item, items = renumber(self.item, self.n_items)
        if users.all() and items.all():
            return self
        log = self.log
        if log is not None:
            numbers = renumber(log.user, self.n_users)[0], renumber(log.item, self.n_items)[0]
            log = replace(log, user=numbers[0], item=numbers[1])
        ids = {"user_ids": self.user_ids.filter(users), "item_ids": self.item_ids.filter(items)}
        kept = replace(self, **ids, user=user, item=item, log=log)
        kept = kept.with_users(_filtered(self.user_table(), users))
        return kept.with_items(_filtered(self.item_table(), items))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file or order of rows it came from."""
        digest = hashlib.sha256()
        for table in self.user_table().slice(0, self.n_users), self.item_table()[: self.n_items]:
            for name in sorted(table.column_names):
                digest.update(json.dumps([name, len(table)]).encode())
                for part in column_bytes(table[name].combine_chunks()):
                    digest.update(part)
        for name in "user", "item", "rating", "timestamp":
            values = getattr(self, name)
            digest.update(b"none" if values is None else _laid_out(values, name))
        if self.log is not None:
            digest.update(json.dumps(self.log.kinds).encode())
            digest.update(_unordered_hash(self.log))
        return digest.hexdigest()[:32]


def active_first(table: pa.Table, active: pa.Array) -> pa.Table:
    """The rows of these ids in their order, and then the others, sorted by id."""
    ids = table.column(0).combine_chunks()
    place = pc.index_in(ids, active)
    keys = pa.table({"place": place, "id": pc.if_else(place.is_null(), ids, "")})
    return table.take(pc.sort_indices(keys, [("place", "ascending"), ("id", "ascending")]))


def column_bytes(column: pa.Array) -> Iterator[bytes]:
    """A column's values, however Arrow happens to lay them out."""
    if pa.types.is_floating(column.type):
        yield np.asarray(column.fill_null(np.inf), "<f8").tobytes()
        return
    nested = pa.types.is_nested(column.type)
    column = column if nested else column.cast(pa.large_string())
    lengths = pc.list_value_length(column) if nested else pc.binary_length(column)
    yield np.asarray(lengths.fill_null(-1), "<i4").tobytes()
    if nested:
        yield from column_bytes(column.flatten())
    else:
        text = column.drop_null().cast(pa.large_binary())
        whole = pa.LargeListArray.from_arrays([0, len(text)], text)
        yield pc.binary_join(whole, pa.scalar(b"", text.type))[0].as_py()


def _rows_of(events: Events, conventions: Conventions) -> dict[str, Any]:
    """The fields of a dataset that follow from its events."""
    rows = events.pairs(highest="outcome" in (conventions.interactions.columns or []))
    log = None if len(rows) == len(events) and events.kind is None else events
    return {"rating": None, "timestamp": None, **rows.columns(), "log": log}


def _filtered(table: pa.Table, keep: Mask) -> pa.Table:
    """`keep` is about the users or items that have a number. The idle ones after them stay."""
    return table.filter(np.pad(keep, (0, len(table) - len(keep)), constant_values=True))


def _laid_out(values: Ints | Floats, name: str) -> memoryview:
    return np.ascontiguousarray(values, DTYPES[name]).data


def _unordered_hash(events: Events) -> bytes:
    """A sum of one hash for each event, as events that tie are in the order of their file."""
    total = np.zeros(1, np.uint64)
    for block in user_blocks(events.user):
        mixed = np.zeros(block.stop - block.start, np.uint64)
        for name, values in events.columns().items():
            column = values[block].astype(DTYPES[name])
            mixed = (mixed + column.view(f"u{column.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        total += mixed.sum()
    return total.tobytes()
