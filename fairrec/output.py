"""A model's output in the form that is judged, whoever made the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from fairrec.data.split import Rows
from fairrec.models.top_k import NO_ITEM
from fairrec.types import Floats, Ints, Mask


@dataclass(frozen=True)
class Scores:
    rows: Rows
    values: Floats
    labelled: bool = True
    """Whether `rows.positive` is known."""
    calibration: tuple[float, float] | None = (0.0, 1.0)
    """The intercept and slope that turn a score into a probability, if there are any."""
    usable: Mask | None = None
    """The rows whose labels may be used. Default: all."""

    @cached_property
    def squared_errors(self) -> Floats | None:
        if not self.labelled or self.calibration is None:
            return None
        intercept, slope = self.calibration
        errors: Floats = np.square(intercept + slope * self.values - self.rows.positive)
        return errors if self.usable is None else errors[self.usable]

    @property
    def rmse(self) -> float | None:
        errors = self.squared_errors
        return None if errors is None or not len(errors) else float(np.sqrt(errors.mean()))

    @property
    def labelled_rows(self) -> Rows:
        """The rows that `squared_errors` describes."""
        return self.rows if self.usable is None else self.rows.where(self.usable)


@dataclass(frozen=True)
class Lists:
    """A user may have any number of lists."""

    user: Ints
    """The owner of each list."""
    items: Ints
    """Lists by places, best first, padded with `NO_ITEM`."""
    n_users: int

    @cached_property
    def counts(self) -> Ints:
        """How many lists each user has, not counting empty ones."""
        return np.bincount(self.user[(self.items != NO_ITEM).any(axis=1)], minlength=self.n_users)

    def places(self, n_items: int) -> csr_array:
        """Users by items: each item's share of the user's lists."""
        listed = self.items != NO_ITEM
        lengths = listed.sum(axis=1)
        share = 1 / (lengths * self.counts[self.user]).clip(1)
        pairs = self.user.repeat(lengths), self.items[listed]
        return csr_array((share.repeat(lengths), pairs), (self.n_users, n_items))

    def means(self, features: csr_array) -> csc_array:
        """Users by features: the mean of the items' features over each user's lists."""
        return (self.places(features.shape[0]) @ features).tocsc()


@dataclass(frozen=True)
class ListAccuracy:
    """One value for each user: the mean over that user's lists that had something to find."""

    counts: Ints
    """How many such lists each user has."""
    ndcg: Floats
    recall: Floats

    @classmethod
    def of(cls, lists: Lists, judged: Mask, ndcg: Floats, recall: Floats) -> ListAccuracy:
        """From one value for each list."""
        user = lists.user[judged]
        counts = np.bincount(user, minlength=lists.n_users)
        sums = (np.bincount(user, each[judged], lists.n_users) for each in (ndcg, recall))
        return cls(counts, *(total / counts.clip(1) for total in sums))

    def overall(self, values: Floats) -> float | None:
        return float(self.counts @ values / self.counts.sum()) if self.counts.any() else None


@dataclass(frozen=True)
class Traffic:
    """Marks an output as one period of live requests, which is judged again and again."""

    false_alarm_rate: float
    """The greatest chance with which one bound may be found broken when it is kept."""
    share: float = 1.0
    """The chance that each list or score had of being in the output."""
    half: Output | None = None
    """If that is below 1: a random half of the output, drawn in the same way."""


@dataclass(frozen=True)
class Output:
    scores: Scores | None = None
    lists: Lists | None = None
    accuracy: ListAccuracy | None = None
    if_refused: Output | None = None
    """What some users would get if they refused inference. Those who disclosed show, through
    this, the gap among the users who did refuse."""
    left_out: float = 0.0
    """The share of another system's rows whose users are unknown, and so are not in here."""
    traffic: Traffic | None = None
