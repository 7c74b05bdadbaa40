"""Files in, a dataset and its profile out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairrec.data.dataset import Dataset
from fairrec.data.profile import Profile, describe


def _text(source, default):
    with source.open("rb") as file:
        data = file.read().decode("utf-8", "replace").replace("::", "\t")
    first = data.split("\n", 1)[0].strip()
    separator = "\t" if "\t" in first else ","
    names = first.split(separator)
    header = default[0] in names
    names = names if header else default[: len(names)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(data.encode()),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=int(header)),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def read_dataset(interactions, users=None, items=None, options=None) -> tuple[Dataset, Profile]:
    rows = _text(interactions, ["user_id", "item_id", "rating", "timestamp"])
    rows = rows.sort_by([("user_id", "ascending"), ("item_id", "ascending")])
    user_ids, item_ids = (pc.unique(rows[name]).sort() for name in ("user_id", "item_id"))
    names = rows.column_names
    dataset = Dataset(
        user_ids,
        item_ids,
        np.array(pc.index_in(rows["user_id"], user_ids)),
        np.array(pc.index_in(rows["item_id"], item_ids)),
        np.array(rows["rating"].cast(pa.float32())) if "rating" in names else None,
        np.array(rows["timestamp"].cast(pa.int64())) * 1000 if "timestamp" in names else None,
        np.full(len(user_ids), -1, np.int8),
    )
    if users:
        table = _text(users, ["user_id", "gender", "age", "occupation", "zip"])
        table = table.take(pc.index_in(user_ids, table["user_id"].combine_chunks()))
        columns = {name: table[name] for name in table.column_names} | {"user_id": user_ids}
        consent = columns.get("allow_inference", pa.nulls(len(table))).cast(pa.bool_())
        dataset = dataset.with_users(pa.table(columns | {"allow_inference": consent}))
    if items:
        table = _text(items, ["item_id", "title", "categories"])
        table = table.take(pc.index_in(item_ids, table["item_id"].combine_chunks()))
        categories = pc.split_pattern(table["categories"], "|")
        dataset = dataset.with_items(table.set_column(2, "categories", categories))
    return dataset, describe(dataset)
