"""Everything that users did, event by event, and the user-item pairs that it comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairrec.data.ordering import renumber, stable_order, user_blocks
from fairrec.types import Floats, Ints, Mask

type Columns = dict[str, NDArray[Any]]
DTYPES = {"user": "<i4", "item": "<i4", "rating": "<f4", "timestamp": "<i8", "kind": "<i2"}


@dataclass(frozen=True)
class Events:
    """Sorted by user, then time, then item. Events that tie on all three are in order of arrival.

    Two events with one timestamp may have happened in either order.
    """

    user: Ints
    item: Ints
    timestamp: Ints | None = None
    """Milliseconds since 1970."""
    kind: Ints | None = None
    """An index into `kinds`."""
    kinds: list[str] = field(default_factory=list)
    """Sorted, and spelled as `kind_name` spells them. Empty if `kind` is None."""
    rating: Floats | None = None
    """NaN for an event that has none, such as a view among ratings."""

    @classmethod
    def in_order(cls, columns: Columns, kinds: list[str]) -> Self:
        """Sort columns in place. Hold no other reference to them, or they are in memory twice."""
        if (columns["user"][1:] < columns["user"][:-1]).any():
            order = stable_order(columns["user"])
            for name in columns:
                columns[name] = columns[name][order]
        else:  # Arrow lends its arrays read-only.
            columns = {name: np.require(each, requirements="W") for name, each in columns.items()}
        keys = [columns[name] for name in ("user", "timestamp", "item") if name in columns]
        for block in user_blocks(columns["user"]):
            order = stable_order(*(key[block] for key in keys))
            for values in columns.values():
                values[block] = values[block][order]
        return cls(**columns, kinds=kinds)

    def __len__(self) -> int:
        return len(self.user)

    def columns(self) -> Columns:
        """The columns that it has, by name."""
        return {name: values for name in DTYPES if (values := getattr(self, name)) is not None}

    def where(self, keep: Mask) -> Self:
        """Only the marked events. Users, items and kinds keep their numbers."""
        columns: dict[str, Any] = {name: values[keep] for name, values in self.columns().items()}
        return replace(self, **columns)

    def without_unused_values(self) -> Self:
        """Without the kinds that no event has, and without ratings if none has one."""
        events = self
        if self.rating is not None and np.isnan(self.rating).all():
            events = replace(events, rating=None)
        if self.kind is None:
            return events
        kind, used = renumber(self.kind, len(self.kinds), DTYPES["kind"])
        kinds = list(compress(self.kinds, used))
        return replace(events, kind=kind if kinds else None, kinds=kinds)

    def weights(self, by_kind: Mapping[str, float], positive_above: float | None = None) -> Floats:
        """What each event counts, which is 0 if it is not positive.

        Args:
            by_kind: The weight of each kind, as `event_weights` gives them.
            positive_above: An event that has a rating is positive only above this.
        """
        if self.kind is None:
            weights = np.ones(len(self), np.float32)
        else:
            weights = np.array([by_kind[kind] for kind in self.kinds], np.float32)[self.kind]
        if self.rating is not None and positive_above is not None:
            weights[self.rating <= positive_above] = 0
        return weights

    def pairs(self, *, highest: bool = False) -> Self:
        """One event for each user and item, sorted by user and then item, without its kind.

        It is the pair's latest event, or its latest with a rating if any has one. With `highest`
        it is the one with the highest rating, since a click stays a click.
        """
        columns = replace(self, kind=None).columns()
        # The pages of these arrays that are never written take no memory.
        pairs: dict[str, Any] = {name: np.empty_like(values) for name, values in columns.items()}
        count = 0
        for block in user_blocks(self.user):
            pair = self.user[block].astype(np.int64) * (self.item[block].max() + 1)
            pair += self.item[block]
            order = stable_order(pair, *self._preference(block, highest))
            pair = pair[order]
            chosen = order[np.append(pair[1:] != pair[:-1], True)]
            for name, values in columns.items():
                pairs[name][count : count + len(chosen)] = values[block][chosen]
            count += len(chosen)
        return type(self)(**{name: values[:count] for name, values in pairs.items()})

    def _preference(self, block: slice, highest: bool) -> list[Ints]:
        """A key that is greatest for the events whose rating their pair should have, if needed."""
        if self.rating is None:
            return []
        rating = self.rating[block]
        if highest:
            return [np.unique(np.nan_to_num(rating, nan=-np.inf), return_inverse=True)[1]]
        rated = ~np.isnan(rating)
        return [] if rated.all() else [rated.astype(np.int8)]
