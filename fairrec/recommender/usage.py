"""How a run read its events, so that later events are read alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fairrec.data.kinds import PLAIN, is_dislike, kind_name, usual_weight
from fairrec.models.history import Recent
from fairrec.recommender.labels import Catalogue, Id, stored
from fairrec.types import Ints

type Event = tuple[Id, str | None, float | None, float | None]
"""An item's id, and the event's kind, rating and time in milliseconds since 1970."""


@dataclass(frozen=True)
class Usage:
    event_weights: dict[str, float] = field(default_factory=dict)
    positive_above: float | None = None
    repeats: bool = False
    """Whether lists keep the items that the user has had, unless a request says otherwise."""

    def read(
        self, events: Iterable[Event], liked: Ints, catalogue: Catalogue
    ) -> tuple[Recent, Ints]:
        """One user's positive events, followed by the `liked` items; and all that they have seen.

        Items that the catalogue lacks are left out. An event without a time counts as the latest.
        """
        items, weights, seen = [], [], []
        least = -np.inf if self.positive_above is None else self.positive_above
        for item_id, kind, rating, _ in sorted(events, key=lambda e: (e[3] is None, e[3])):
            if (item := catalogue.numbers.get(stored(item_id))) is None:
                continue
            weight = self._weight(kind or PLAIN)
            if weight or is_dislike(kind or PLAIN):
                seen.append(item)
            if weight and not (rating is not None and rating <= least):
                items.append(item)
                weights.append(weight)
        positive = np.append(np.array(items, np.int32), liked)
        recent = Recent(positive, np.append(weights, np.ones(len(liked))))
        return recent, np.append(np.array(seen, np.int32), liked)

    def _weight(self, kind: str) -> float:
        """A kind that neither the run nor fairrec knows counts for nothing."""
        if kind not in self.event_weights:
            kind = kind_name(kind)
        return self.event_weights[kind] if kind in self.event_weights else usual_weight(kind) or 0.0
