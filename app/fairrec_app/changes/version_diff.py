"""Finding pruned changes again, as the difference between two versions.

Only an alias needs this that goes back further than its next rollback, or to an old run.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.dataset import Dataset
from fairrec.data.kinds import PLAIN
from fairrec_app.problems import Problem
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob, versions
from fairrec_app.store.events import position

EVENTS_AT_A_TIME = 10_000


def oldest_version_holding(first_id: str, after: int) -> DatasetJob:
    """The oldest version that holds all pruned changes, of which some come after this one."""
    with transaction() as session:
        through = max(after + 1, position(session, first_id).pruned_through)
        for version in versions(session, first_id):
            if version.state == "succeeded" and version.changes_through >= through:
                return version
    detail = "No version of the dataset holds the posted changes that this run lacks. Retry."
    raise Problem(503, "model_unavailable", detail)


def added_events(earlier: Dataset, later: Dataset) -> Iterator[list[Any]]:
    """The events that only the later version has, as the log has them, and oldest first."""
    keys = ["user", "item", "kind", "time"]
    old = _event_table(earlier, later).select(keys)
    new = _event_table(later, later).join(old, keys, join_type="left anti", use_threads=False)
    kinds = pa.array(later.events.kinds or [PLAIN])
    for part in new.sort_by("time").to_batches(EVENTS_AT_A_TIME):
        named = later.user_ids.take(part["user"]), later.item_ids.take(part["item"])
        columns = *named, kinds.take(part["kind"]), part["rating"], part["time"]
        yield list(zip(*(column.to_pylist() for column in columns), strict=True))


def _event_table(dataset: Dataset, numbering: Dataset) -> pa.Table:
    events, zeros = dataset.events, np.zeros(len(dataset.events), np.int8)
    kinds = (pa.array(each.events.kinds or [PLAIN]) for each in (dataset, numbering))
    columns = {
        "user": pc.index_in(dataset.user_ids, numbering.user_ids).take(events.user),
        "item": pc.index_in(dataset.item_ids, numbering.item_ids).take(events.item),
        "kind": pc.index_in(*kinds).take(zeros if events.kind is None else events.kind),
        "time": zeros.astype(np.int64) if events.timestamp is None else events.timestamp,
        "rating": np.full(len(events), np.nan) if events.rating is None else events.rating,
    }
    return pa.table(columns)


def changed_item_ids(earlier: Dataset, later: Dataset) -> list[str]:
    """The ids of the items that are new or described differently in the later version."""
    before = {row["item_id"]: row for row in earlier.item_table().to_pylist()}
    rows = later.item_table().to_pylist()
    return [row["item_id"] for row in rows if before.get(row["item_id"]) != row]
