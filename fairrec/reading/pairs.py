"""Files of user-item pairs, read in batches and turned into events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairrec.data.events import DTYPES, Events
from fairrec.reading.cells.answers import CONSENT
from fairrec.reading.cells.ids import number_ids, with_ids
from fairrec.reading.cells.kinds import read_kinds
from fairrec.reading.cells.numbers import Piece, finish_numbers, start_numbers
from fairrec.reading.cells.timestamps import finish_timestamps, start_timestamps
from fairrec.reading.files.layout import Layout
from fairrec.reading.files.source import Source, open_source
from fairrec.reading.files.upload import LINE, Upload, in_parallel
from fairrec.reading.outcomes import Outcomes, rated_rows
from fairrec.reading.people import Statements
from fairrec.types import Mask

NUMBERS = {"rating": np.float32, "score": np.float64, "rank": np.float64, "label": np.float64}
VALUES = {
    "interactions": ["rating", "timestamp"],
    "scores": ["score", "rank", "label", "timestamp"],
}


@dataclass
class Pairs:
    """Rows in the order in which they came."""

    users: list[pa.DictionaryArray] = field(default_factory=list)
    items: list[pa.DictionaryArray] = field(default_factory=list)
    requests: list[pa.DictionaryArray] = field(default_factory=list)
    kinds: list[pa.DictionaryArray] = field(default_factory=list)
    values: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.users))

    def keep(self, rows: Mask) -> pa.Array:
        """Drop the other rows, and return their users."""
        masks = np.split(rows, np.cumsum([len(piece) for piece in self.users])[:-1])
        pieces = list(zip(self.users, self.items, masks, strict=True))
        self.users = [users.filter(mask) for users, _, mask in pieces]
        self.items = [items.filter(mask) for _, items, mask in pieces]
        self.kinds = [kinds.filter(mask) for kinds, mask in zip(self.kinds, masks, strict=False)]
        self.values = {name: values[rows] for name, values in self.values.items()}
        dropped = [users.filter(~mask).dictionary_decode() for users, _, mask in pieces]
        return pa.chunked_array(dropped).unique()


def read_pairs(
    upload: Upload, source: Source, on_read: Callable[[float], None], people: Statements
) -> Pairs:
    with open_source(upload, source, on_read) as (layout, batches):
        people.choose_columns(layout)
        watched = [] if {"rating", "event"} & set(layout.names) else people.further
        outcomes = Outcomes(upload, [name for name in watched if name != CONSENT])

        def take(batch: pa.Table) -> dict[str, pa.Table]:
            outcomes.watch(batch)
            return people.take(batch)

        pairs, answers = convert_batches(upload, layout, batches, take)
    for taken in answers:
        people.keep(taken)
    people.finish()
    upload.finish()
    outcomes.check()
    if (
        "rating" in pairs.values
        and (rated := rated_rows(upload, pairs.values["rating"], pairs.kinds)) is not None
    ):
        people.without_rows = pairs.keep(rated)
    return pairs


def convert_batches[T](
    upload: Upload, layout: Layout, batches: Iterable[pa.Table], take: Callable[[pa.Table], T]
) -> tuple[Pairs, list[T]]:
    """Also what `take` finds in each batch. Faults are noted in `upload`, and not raised."""
    pieces: dict[str, list[Piece]] = {
        name: [] for name in VALUES[upload.part] if name in layout.names
    }
    pairs = Pairs()
    ids = {"user_id": pairs.users, "item_id": pairs.items}
    if upload.part == "scores" and "request_id" in layout.names:
        ids["request_id"] = pairs.requests
    kinds = [pairs.kinds] if upload.part == "interactions" and "event" in layout.names else []

    def convert(batch: pa.Table) -> tuple[list[pa.Array], list[Piece], T]:
        batch = with_ids(upload, layout, batch, ids)
        lines = batch[LINE].to_numpy()
        values = [
            start_numbers(upload, batch[name], lines, NUMBERS[name])
            if name in NUMBERS
            else start_timestamps(upload, batch[name], lines)
            for name in pieces
        ]
        named = [batch[name].combine_chunks() for name in ids]
        if kinds:
            named.append(read_kinds(upload, batch["event"], lines))
        return named, values, take(batch)

    taken = []
    for named, values, found in in_parallel(convert, filter(len, batches)):
        if len(named[0]):
            for column, piece in zip(
                [*ids.values(), *kinds, *pieces.values()], named + values, strict=True
            ):
                column.append(piece)
            taken.append(found)
    for name in list(pieces):
        if name in NUMBERS:
            pairs.values[name] = finish_numbers(upload, name, pieces.pop(name), NUMBERS[name])
        else:
            pairs.values[name] = finish_timestamps(upload, pieces.pop(name))
    return pairs, taken


def as_events(pairs: Pairs) -> tuple[pa.Array, pa.Array, Events]:
    """The user ids, the item ids and the events.

    `pairs` is emptied on the way, so that the rows are never in memory twice.
    """
    columns, kinds, pairs.values = pairs.values, [], {}
    if pairs.kinds:
        names, columns["kind"] = number_ids(pairs.kinds, DTYPES["kind"])
        kinds = names.to_pylist()
    numbered = in_parallel(number_ids, [pairs.users, pairs.items])
    (user_ids, columns["user"]), (item_ids, columns["item"]) = numbered
    pairs.users, pairs.items, pairs.kinds = [], [], []
    pa.default_memory_pool().release_unused()
    return user_ids, item_ids, Events.in_order(columns, kinds).without_unused_values()
