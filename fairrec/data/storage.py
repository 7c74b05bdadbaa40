"""A dataset on disk, local or on any fsspec store: a folder of Parquet files for each part.

| File | Holds |
|---|---|
| `interactions.parquet` | The events. Users and items are numbers, so each id is stored once. |
| `users.parquet` | A row for each user, by number. Those without events follow. |
| `item_ids.parquet` | The items that have events, by number. |
| `items.parquet` | A row for each item that this part describes. |

Format 1 has one row for each pair and no kinds, and its `items.parquet` begins with the item ids.
It is read as a part like any other, so appending to it copies nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from fairrec.data.counts import EventCounts
from fairrec.data.dataset import Dataset
from fairrec.data.events import Columns, Events
from fairrec.data.overview import Overview, overlaid
from fairrec.data.parts import Part
from fairrec.errors import FairrecError
from fairrec.reading.options import Conventions
from fairrec.types import Location

FORMAT_KEY, FORMAT, FIRST_FORMAT = b"fairrec.dataset", b"2", b"1"
CONVENTIONS_KEY, SUMMARY_KEY = b"fairrec.conventions", b"fairrec.summary"


class _Summary(BaseModel):
    """What the events come to, kept beside the users so that an append need not read them."""

    active_users: int
    counts: EventCounts


def save_dataset(dataset: Dataset, folder: Location) -> None:
    save_part(Part.of(dataset), folder)


def load_dataset(folder: Location) -> Dataset:
    """One that `save_dataset` wrote. For a dataset in several parts, see `load_joined`."""
    return load_part(folder).to_dataset()


def save_part(part: Part, folder: Location) -> None:
    own, events = part.overview, part.events.without_unused_values()
    summary = _Summary(active_users=int(own.active.sum()), counts=own.counts)
    metadata = {
        FORMAT_KEY: FORMAT,
        CONVENTIONS_KEY: own.conventions.model_dump_json(exclude_defaults=True),
        SUMMARY_KEY: summary.model_dump_json(),
    }
    tables = {
        "users": own.users,
        "items": own.items,
        "item_ids": pa.table({"item_id": own.item_ids}),
        "interactions": pa.table(events.columns()),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        # Both columns rise slowly, so their differences are small.
        rising = ("user", "timestamp") if name == "interactions" else ()
        with (folder / f"{name}.parquet").open("wb") as file:
            pq.write_table(
                table.replace_schema_metadata(metadata),
                file,
                compression="zstd",
                use_dictionary=[
                    column
                    for column in table.column_names
                    if column not in ("user_id", "item_id", "item", *rising)
                ],
                column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
                write_statistics=False,
            )


def load_part(folder: Location) -> Part:
    columns = _load_columns(folder)
    if SUMMARY_KEY not in _metadata(folder):
        overview = _first_format_overview(folder, columns)
        return Part(overview, Events.in_order(columns, []))
    overview = _load_own_overview(folder)
    return Part(overview, Events(**columns, kinds=list(overview.counts.kinds)))


def load_joined(folders: Sequence[Location]) -> Part:
    """From the folders of a dataset's parts, the earliest first."""
    return Part.joined(map(load_part, folders))


def load_overview(folders: Sequence[Location]) -> Overview:
    return Overview.joined([_load_own_overview(folder) for folder in folders])


def load_table(folders: Sequence[Location], name: str) -> pa.Table:
    """The `users`, or the described `items`, of a stored dataset, in no particular order."""
    return overlaid([_load_table(folder, name) for folder in folders])


def load_conventions(folder: Location) -> Conventions:
    """Those of the last part hold for the whole dataset."""
    return _conventions(_metadata(folder))


def _load_own_overview(folder: Location) -> Overview:
    with _opened(folder, "users") as parquet:
        metadata = parquet.schema_arrow.metadata
        if SUMMARY_KEY not in metadata:
            return _first_format_overview(folder, _load_columns(folder))
        users = parquet.read().replace_schema_metadata()
    summary = _Summary.model_validate_json(metadata[SUMMARY_KEY])
    active = np.arange(len(users)) < summary.active_users
    item_ids = _load_table(folder, "item_ids")["item_id"].combine_chunks()
    items = _load_table(folder, "items")
    return Overview(users, active, items, item_ids, summary.counts, _conventions(metadata))


def _first_format_overview(folder: Location, columns: Columns) -> Overview:
    users, items = _load_table(folder, "users"), _load_table(folder, "items")
    active = np.arange(len(users)) <= columns["user"].max(initial=-1)
    item_ids = items["item_id"][: columns["item"].max(initial=-1) + 1].combine_chunks()
    items = items if items.num_columns > 1 else items[len(item_ids) :]
    counts = EventCounts.of(Events(**columns, kinds=[]))
    return Overview(users, active, items, item_ids, counts, load_conventions(folder))


def _load_columns(folder: Location) -> Columns:
    """Batch by batch, so that Arrow's copy of the events is never whole beside ours."""
    with _opened(folder, "interactions") as parquet:
        size, start = parquet.metadata.num_rows, 0
        columns = {
            column.name: np.empty(size, column.type.to_pandas_dtype())
            for column in parquet.schema_arrow
        }
        for group in range(parquet.num_row_groups):
            rows = parquet.read_row_group(group)
            for name, values in columns.items():
                values[start : start + len(rows)] = rows[name].to_numpy()
            start += len(rows)
    return columns


def _load_table(folder: Location, name: str) -> pa.Table:
    with _opened(folder, name) as parquet:
        return parquet.read().replace_schema_metadata()


def _metadata(folder: Location) -> dict[bytes, bytes]:
    with _opened(folder, "users") as parquet:
        return dict(parquet.schema_arrow.metadata)


def _conventions(metadata: dict[bytes, bytes]) -> Conventions:
    return Conventions.model_validate_json(metadata.get(CONVENTIONS_KEY, b"{}"))


@contextmanager
def _opened(folder: Location, name: str) -> Iterator[pq.ParquetFile]:
    with (folder / f"{name}.parquet").open("rb") as file:
        parquet = pq.ParquetFile(file)
        if (parquet.schema_arrow.metadata or {}).get(FORMAT_KEY) not in (FIRST_FORMAT, FORMAT):
            raise FairrecError(
                "unknown_format",
                "This version of fairrec cannot read the dataset's format. Upload it again.",
            )
        yield parquet
