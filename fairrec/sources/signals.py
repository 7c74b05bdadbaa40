"""What a dataset's events say about each user's taste, under one run's settings."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fairrec.data.dataset import Dataset
from fairrec.data.kinds import event_weights, is_dislike
from fairrec.data.split import DAY, Rows
from fairrec.models.history import History
from fairrec.types import Ints, Mask

DENSE = 0.9


class Signals:
    """An event is positive, a dislike such as a low rating, or says nothing, like an impression.

    A dislike cancels the pair's earlier positive events. Only something stronger than a view,
    or a higher rating, makes the pair positive again.
    """

    def __init__(
        self,
        dataset: Dataset,
        positive_above: float | None,
        weights: dict[str, float] | None = None,
        window_days: float | None = None,
    ) -> None:
        self.dataset, self.events = dataset, (events := dataset.events)
        by_kind = event_weights(events.kinds, weights)
        self.weight = events.weights(by_kind, positive_above)
        self.positive: Mask = self.weight > 0
        nothing = np.zeros(len(events), bool)
        self._rated = nothing if events.rating is None else ~np.isnan(events.rating)
        dislikes = nothing
        if events.kind is not None:
            dislikes = np.array(list(map(is_dislike, events.kinds)))[events.kind] & ~self.positive
        low = self._rated & ~self.positive & (not zero_means_not_taken(dataset))
        if low.any():  # An impression says nothing, whatever value it carries.
            low &= events.weights(by_kind) > 0
        # In a column of outcomes, a click stays a click.
        are_outcomes = "outcome" in (dataset.conventions.interactions.columns or [])
        self._cancels = dislikes if are_outcomes else dislikes | low

        self.counted: Mask = self.positive | dislikes | low
        """The events that may be learned from."""
        self.earlier: Mask = nothing
        """Those that would count, but are from before the window."""
        if window_days and events.timestamp is not None:
            inside = events.timestamp > events.timestamp.max() - window_days * DAY
            self.counted, self.earlier = self.counted & inside, self.counted & ~inside

    @cached_property
    def pair(self) -> Ints:
        """For each event, the dataset's row."""
        return self.dataset.event_rows()

    def pairs_with(self, chosen: Mask) -> Mask:
        """Which of the dataset's rows have one of the chosen events."""
        found = np.zeros(len(self.dataset.user), bool)
        found[self.pair[chosen]] = True
        return found

    def rows(self, chosen: Mask) -> Rows:
        """The pairs that the chosen events come to, with their positive events as the history."""
        events, liked = self.events, self._liked(chosen)
        kept = chosen & self.positive & liked[self.pair]
        time = None if events.timestamp is None else events.timestamp[kept]
        history = History(events.user[kept], events.item[kept], self.weight[kept], time)
        return self._rows(self.pairs_with(chosen), liked, history)

    def seen(self, chosen: Mask, rows: Rows) -> Rows:
        """`rows`, which are those of the chosen events, and the pairs from before the window."""
        if not self.earlier.any():
            return rows
        return self._rows(self.pairs_with(chosen | self.earlier), self._liked(chosen))

    def _rows(self, present: Mask, liked: Mask, history: History | None = None) -> Rows:
        dataset = self.dataset
        rows = Rows(dataset.user, dataset.item, liked, dataset.n_users, dataset.n_items)
        return replace(rows if present.all() else rows.where(present), history=history)

    def _liked(self, chosen: Mask) -> Mask:
        liked = self.pairs_with(chosen & self.positive)
        doubted = liked & self.pairs_with(chosen & self._cancels)
        if doubted.any():
            restores = self.positive & (self._rated | (self.weight > 1))
            deciding = np.flatnonzero(chosen & doubted[self.pair] & (self._cancels | restores))
            pairs, last = np.unique(self.pair[deciding[::-1]], return_index=True)
            liked[pairs] = self.positive[deciding[::-1][last]]
        return liked


def zero_means_not_taken(dataset: Dataset) -> bool:
    """A table with a 0 or a 1 for nearly every pair. Its users have not seen every item."""
    n_items = int(np.count_nonzero(np.bincount(dataset.item)))  # those that have rows
    dense = len(dataset.user) >= DENSE * dataset.n_users * n_items
    return dense and dataset.rating is not None and bool(np.isin(dataset.rating, (0, 1)).all())
