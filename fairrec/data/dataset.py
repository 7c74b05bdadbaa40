"""A dataset in memory: typed arrays over numbered users and items."""

from dataclasses import dataclass, field

import pyarrow as pa

from fairrec.types import Floats, Ints

UNDISCLOSED = -1
REFUSED, UNSTATED, ALLOWED = 0, -1, 1


@dataclass(frozen=True)
class Attribute:
    values: list[str]
    """The distinct values, sorted."""
    codes: Ints
    """For each user an index into `values`, or `UNDISCLOSED`."""


@dataclass(frozen=True)
class Dataset:
    """Ids are sorted, so ties that break by number break by id.

    Rows are sorted by user, then item, and no pair occurs twice. Every user and item has a row.
    """

    user_ids: pa.Array
    item_ids: pa.Array
    user: Ints
    item: Ints
    rating: Floats | None
    timestamp: Ints | None
    """Milliseconds since 1970."""
    consent: Ints
    """For each user `ALLOWED`, `REFUSED` or `UNSTATED`."""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    titles: pa.Array | None = None
    """For each item, text or null."""
    categories: pa.Array | None = None
    """For each item, a list of text."""

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)
