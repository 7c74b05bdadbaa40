"""The recorded part of one period's lists or scores, and the same in the form that is judged."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.dataset import Dataset
from fairrec.data.split import Rows
from fairrec.models.top_k import NO_ITEM
from fairrec.monitoring import records
from fairrec.output import Lists, Scores
from fairrec.recommender import PairScore, Recommendations
from fairrec.sources.outside_file import numbers_in
from fairrec.types import Ints

MAX_BYTES = 2**28
"""A check thins its sample until it takes no more memory than this: about a million lists."""


@dataclass(frozen=True)
class Sample:
    table: pa.Table = field(default_factory=records.SCHEMA.empty_table)
    """With `records.SCHEMA`."""
    served: int = 0
    """How many lists or scores it was drawn from."""
    share: float = 1.0
    """The chance that each of them had of being in it."""

    @classmethod
    def of_lists(cls, lists: Iterable[Recommendations], k: int) -> Self:
        """All of these lists, as `Recommender.recommend` gives them when it is asked for `k`."""
        rows = [records.list_row(each, time.time(), 0.0, k, k) for each in lists]
        return cls(records.as_table(rows), len(rows))

    @classmethod
    def of_scores(cls, scores: Iterable[PairScore]) -> Self:
        """All of these scores, as `Recommender.score` gives them."""
        rows = [records.score_row(each, time.time(), 0.0) for each in scores]
        return cls(records.as_table(rows), len(rows))

    @classmethod
    def of_batches(cls, batches: Iterable[pa.Table], served: int, share: float) -> Self:
        """From tables of records, each of which has at least the rows with draws up to `share`."""
        kept, size = [records.SCHEMA.empty_table()], 0
        for batch in batches:
            kept.append(_up_to(share, batch))
            size += kept[-1].nbytes
            while size > MAX_BYTES:
                share *= 0.8
                kept = [_up_to(share, pa.concat_tables(kept))]
                size = kept[0].nbytes
        return cls(pa.concat_tables(kept).combine_chunks(), served, share)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def half(self) -> Self:
        return replace(self, table=_up_to(self.share / 2, self.table), share=self.share / 2)

    def of_users(self, user_ids: pa.Array) -> Self:
        """Only the rows of these users."""
        among = numbers_in(self.table["user_id"], user_ids) >= 0
        return replace(self, table=self.table.filter(among))

    def users_in(self, dataset: Dataset) -> Ints:
        """The number of each row's user."""
        return numbers_in(self.table["user_id"], dataset.user_ids)

    @property
    def item_ids(self) -> pa.ChunkedArray:
        """Those of all rows, one row after another."""
        return pc.list_flatten(self.table["items"])

    def as_lists(self, dataset: Dataset, k: int) -> Lists:
        """The first `k` places. `dataset` must have all the users and items."""
        lengths = records.lengths_of(self.table["items"])
        row = np.arange(len(self)).repeat(lengths)
        place = np.arange(len(row)) - (lengths.cumsum() - lengths)[row]
        items, top = np.full((len(self), k), NO_ITEM), place < k
        items[row[top], place[top]] = numbers_in(self.item_ids, dataset.item_ids)[top]
        return Lists(self.users_in(dataset), items, dataset.n_users)

    def as_scores(self, dataset: Dataset) -> Scores:
        """`dataset` must have all the users and items."""
        user = self.users_in(dataset).repeat(records.lengths_of(self.table["items"]))
        item, order = numbers_in(self.item_ids, dataset.item_ids), np.argsort(user, kind="stable")
        unlabelled = np.zeros(len(user), bool)
        rows = Rows(user[order], item[order], unlabelled, dataset.n_users, dataset.n_items)
        values = pc.list_flatten(self.table["scores"]).to_numpy()
        return Scores(rows, values[order], labelled=False)


def _up_to(share: float, table: pa.Table) -> pa.Table:
    return table if share >= 1 else table.filter(table["draw"].to_numpy() < share)
