"""A dataset on disk: three Parquet files in a folder, local or on any fsspec store."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairrec.data.dataset import Dataset
from fairrec.errors import FairrecError
from fairrec.reading.options import Conventions
from fairrec.types import Location

FORMAT_KEY, FORMAT = b"fairrec.dataset", b"1"
CONVENTIONS_KEY = b"fairrec.conventions"


def save_dataset(dataset: Dataset, folder: Location) -> None:
    """Rows hold numbers, so each id is stored once, in the table of users or of items."""
    folder.mkdir(parents=True, exist_ok=True)
    columns = {name: getattr(dataset, name) for name in ("user", "item", "rating", "timestamp")}
    rows = pa.table({name: values for name, values in columns.items() if values is not None})
    tables = {"users": dataset.user_table(), "items": dataset.item_table(), "interactions": rows}
    conventions = dataset.conventions.model_dump_json(exclude_defaults=True)
    for name, table in tables.items():
        with (folder / f"{name}.parquet").open("wb") as file:
            pq.write_table(
                table.replace_schema_metadata({FORMAT_KEY: FORMAT, CONVENTIONS_KEY: conventions}),
                file,
                compression="zstd",
                use_dictionary=["rating"],
                write_statistics=False,
            )


def load_dataset(folder: Location) -> Dataset:
    with (folder / "interactions.parquet").open("rb") as file:
        parquet = _open(file)
        conventions = parquet.schema_arrow.metadata.get(CONVENTIONS_KEY, b"{}")
        # A column at a time, so that Arrow's copy of the rows is never whole beside ours.
        rows = {
            name: np.require(parquet.read([name])[name].to_numpy(), requirements="W")
            for name in parquet.schema_arrow.names
        }
    users, items = load_table(folder, "users"), load_table(folder, "items")
    dataset = Dataset(
        user_ids=users["user_id"][: rows["user"].max(initial=-1) + 1],
        item_ids=items["item_id"][: rows["item"].max(initial=-1) + 1],
        user=rows["user"],
        item=rows["item"],
        rating=rows.get("rating"),
        timestamp=rows.get("timestamp"),
        consent=np.empty(0, np.int8),
        conventions=Conventions.model_validate_json(conventions),
    )
    return dataset.with_users(users).with_items(items)


def load_table(folder: Location, name: str) -> pa.Table:
    """The `users` or `items` of a stored dataset, without the cost of its rows."""
    with (folder / f"{name}.parquet").open("rb") as file:
        return _open(file).read().replace_schema_metadata()


def load_conventions(folder: Location) -> Conventions:
    with (folder / "users.parquet").open("rb") as file:
        stored = _open(file).schema_arrow.metadata.get(CONVENTIONS_KEY, b"{}")
    return Conventions.model_validate_json(stored)


def _open(file: object) -> pq.ParquetFile:
    parquet = pq.ParquetFile(file)
    if (parquet.schema_arrow.metadata or {}).get(FORMAT_KEY) != FORMAT:
        raise FairrecError(
            "unknown_format",
            "This version of fairrec cannot read the dataset's format. Upload the dataset again.",
        )
    return parquet
