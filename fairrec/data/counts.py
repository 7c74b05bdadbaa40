"""Counts of events that add up, so that a profile never has to read earlier events again."""

from collections import Counter
from typing import Self

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from fairrec.data.events import Events
from fairrec.data.kinds import PLAIN
from fairrec.results import Finding
from fairrec.types import Floats

MAX_COUNTED_RATINGS = 101


class RatingScale(Finding):
    low: float
    high: float
    distinct: int
    """Where `rows` is null, appends may have brought further values."""
    rows: dict[str, int] | None = None
    """How many rows have each rating. Null where they are very many, and in older profiles."""

    @classmethod
    def of(cls, rating: Floats) -> Self | None:
        """None if there are no ratings, or all are NaN."""
        values, counts = (column.to_numpy() for column in pc.value_counts(rating).flatten())
        values, counts = values[~np.isnan(values)], counts[~np.isnan(values)]
        if not len(values):
            return None
        rows: dict[str, int] | None = None
        # Through text, so that a float32 4.1 reads 4.1.
        if len(values) <= MAX_COUNTED_RATINGS:
            rows = {str(values[at]).removesuffix(".0"): int(counts[at]) for at in values.argsort()}
        low, high = float(str(values.min())), float(str(values.max()))
        return cls(low=low, high=high, distinct=len(values), rows=rows)

    def __add__(self, other: Self) -> Self:
        both = Counter(self.rows) + Counter(other.rows)
        counted = self.rows and other.rows and len(both) <= MAX_COUNTED_RATINGS
        return type(self)(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            distinct=max(self.distinct, other.distinct, len(both)),
            rows={value: both[value] for value in sorted(both, key=float)} if counted else None,
        )


class EventCounts(Finding):
    events: int = 0
    kinds: dict[str, int] = Field(default_factory=dict)
    rated: int = 0
    ratings: RatingScale | None = None
    period: tuple[int, int] | None = None
    """The first and the last timestamp. None unless every event has one."""

    @classmethod
    def of(cls, events: Events) -> Self:
        """The events may be in any order."""
        counts = cls(events=len(events))
        if not len(events):
            return counts
        if events.kind is not None:
            found = pc.value_counts(events.kind).to_pylist()
            counts.kinds = dict(sorted((events.kinds[k["values"]], k["counts"]) for k in found))
        if events.rating is not None:
            counts.rated = len(events) - int(np.isnan(events.rating).sum())
            counts.ratings = RatingScale.of(events.rating)
        if events.timestamp is not None:
            counts.period = int(events.timestamp.min()), int(events.timestamp.max())
        return counts

    def __add__(self, other: Self) -> Self:
        if not self.events or not other.events:
            return self if self.events else other
        total = type(self)(events=self.events + other.events, rated=self.rated + other.rated)
        if self.kinds or other.kinds:
            mine, others = (Counter(each.kinds or {PLAIN: each.events}) for each in (self, other))
            total.kinds = dict(sorted((mine + others).items()))
        total.ratings = self.ratings or other.ratings
        if self.ratings and other.ratings:
            total.ratings = self.ratings + other.ratings
        if self.period and other.period:
            total.period = min(self.period + other.period), max(self.period + other.period)
        return total
