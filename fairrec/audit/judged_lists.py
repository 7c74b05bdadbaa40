"""The lists behind a run's figures, as tables from which anyone can check them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairrec.models.top_k import NO_ITEM
lazy from fairrec.output import Lists

type ListsOf = Literal["served", "test", "baseline"]
LISTS_FILE = "lists.parquet"
"""In a run's folder. Runs on another system's file, and those of release 0.1.0, have none."""
SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int16()})
_STORED = SCHEMA.append(pa.field("evaluation", pa.string()))
_PART_LISTS = 2**15


@dataclass(frozen=True)
class JudgedLists:
    lists: dict[str, Lists]
    """By the names of `ListsOf`."""
    user_ids: pa.Array
    item_ids: pa.Array

    def table(self, evaluation: str) -> pa.Table:
        """By user id and then by rank, which starts at 1."""
        return pa.Table.from_batches(self._parts(evaluation), SCHEMA)

    def write(self, file: IO[bytes]) -> None:
        """All of them as one Parquet file, for `read_lists`."""
        with pq.ParquetWriter(file, _STORED) as writer:
            for evaluation in self.lists:
                for part in self._parts(evaluation):
                    writer.write(part.append_column("evaluation", pa.repeat(evaluation, len(part))))

    def _parts(self, evaluation: str) -> Iterator[pa.RecordBatch]:
        lists = self.lists[evaluation]
        for start in range(0, len(lists.user), _PART_LISTS):
            items = lists.items[start : start + _PART_LISTS]
            row, place = listed = (items != NO_ITEM).nonzero()
            ids = self.user_ids.take(lists.user[start + row]), self.item_ids.take(items[listed])
            yield pa.record_batch([*ids, place + 1], SCHEMA.names).cast(SCHEMA)


def read_lists(file: IO[bytes], evaluation: ListsOf) -> Iterator[pa.RecordBatch]:
    for part in pq.ParquetFile(file).iter_batches():
        yield part.filter(pc.equal(part["evaluation"], evaluation)).select(SCHEMA.names)
