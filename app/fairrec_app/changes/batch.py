"""One request's records on their way into a dataset's log."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fairrec.data.profile import Profile
from fairrec.reading.options import Conventions
from fairrec_app.store.events import Subject


@dataclass(frozen=True)
class Destination:
    """What a batch must know of the dataset that it is posted to."""

    first_id: str
    conventions: Conventions
    profile: Profile
    kinds: dict[str | None, str] = field(default_factory=dict)
    """How the kinds of earlier batches were spelled."""

    @cached_property
    def last_event(self) -> float:
        """Its time, in milliseconds since 1970."""
        period = self.profile.period
        return float(np.datetime64(period[1][:19].rstrip("Z"), "ms").astype(int)) if period else 0


@dataclass
class Batch:
    """One request's records, and what became of them."""

    subject: Subject
    destination: Destination
    rows: dict[int, Any] = field(default_factory=dict)
    """Those that are to be stored, by their place in the request."""
    event_ids: dict[int, str] = field(default_factory=dict)
    rejected: dict[int, str] = field(default_factory=dict)
    ignored_fields: dict[str, str] = field(default_factory=dict)
    retimed: set[int] = field(default_factory=set)
    duplicates: int = 0
    erased: int = 0
    bisections: int = 0

    def reject(self, place: int, cause: str) -> None:
        self.rejected.setdefault(place, cause)
        self.rows.pop(place, None)
