"""What serving asks of a correction. It needs NumPy alone, and holds nobody's group."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy import pyarrow as pa

from fairrec.models.interface import UNKNOWN, Model
from fairrec.stored import Stored
from fairrec.types import Floats, Ints, Mask

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Candidates:
    """Lists by places, best first. A shorter list is padded with a score of NaN."""

    user: Ints
    items: Ints
    """`UNKNOWN` for padding, and for an item that the correction has never met."""
    scores: Floats


@dataclass(frozen=True, eq=False)
class Correction(Stored, ABC):
    """An adjustment that is fitted to a model's output, stored beside it, and applied in serving.

    What it holds about a user comes from the user's history alone. Any estimate of the user's group
    is computed from that in memory, and only with `consent`.
    """

    consent: Mask
    assumes_consent: bool
    """Whether consent is assumed for a user who is known only by a history."""

    @abstractmethod
    def applied_to(self, model: Model) -> Model:
        """The corrected model."""

    @abstractmethod
    def rerank(self, candidates: Candidates, k: int) -> tuple[Ints, Floats]:
        """The places of each list's k best candidates, best first, and their corrected scores."""

    def rerank_one(self, user: int, items: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
        """`rerank` for one list without padding."""
        places, corrected = self.rerank(Candidates(np.array([user]), items[None], scores[None]), k)
        return places[0], corrected[0]

    def for_history(self, liked: Ints) -> Self | None:
        """The correction whose only user liked these items; None if a history is not enough."""
        return None

    def with_items(self, table: pa.Table, numbers: Ints) -> Self:
        """The correction once the items with these `numbers` are as in `table`, which has columns
        of `Dataset.item_table`. Numbers past the last add items."""
        return self

    def without_consent(self, users: Ints | slice) -> Self:
        consent = self.consent.copy()
        consent[users] = False
        return replace(self, consent=consent)


def rank_scores(place: Ints) -> Floats:
    """What stands in for the scores of a list that has only an order. The first place is 0."""
    scores: Floats = -np.log(place + 2.0)
    return scores


def padded_blocks(starts: Ints, lengths: Ints) -> Iterator[tuple[Ints, Ints, Mask]]:
    """Lists that lie one after another in flat arrays, as rectangles of bounded size.

    Each block has its lists' numbers, each cell's index in the flat arrays, and which cells are
    not padding.
    """
    sizes = np.ceil(np.log2(lengths.clip(1)))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        width = int(lengths[alike].max())
        for lists in np.array_split(alike, min(len(alike), len(alike) * width // _BLOCK_CELLS + 1)):
            real = np.arange(width) < lengths[lists, None]
            yield lists, np.where(real, starts[lists, None] + np.arange(width), 0), real


def rerank_flat(
    correction: Correction, user: Ints, starts: Ints, lengths: Ints, items: Ints, scores: Floats
) -> tuple[Ints, Floats]:
    """`rerank` for whole lists in flat arrays, each best first. It gives, for each position, the
    row that now stands there and its score. Rows of other lists stay as they are."""
    order, corrected = np.arange(len(items)), scores.copy()
    for lists, cells, real in padded_blocks(starts, lengths):
        padded = np.where(real, items[cells], UNKNOWN), np.where(real, scores[cells], np.nan)
        places, found = correction.rerank(Candidates(user[lists], *padded), cells.shape[1])
        order[cells[real]], corrected[cells[real]] = (
            (starts[lists, None] + places)[real],
            found[real],
        )
    return order, corrected


def by_fold(vectors: Floats, weights: Floats, fold: Ints) -> Floats:
    """Each user's vector times the weights of that user's fold, the same alone and in a batch."""
    product = np.empty((len(vectors), weights.shape[2]))
    for each in set(fold.tolist()):
        users = fold == each
        product[users] = np.einsum("ud,dg->ug", vectors[users], weights[each])
    return product
