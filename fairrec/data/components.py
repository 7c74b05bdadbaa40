"""A short summary of each user's history, in which no attribute has a part."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from fairrec.data.split import Rows
from fairrec.threads import for_each
from fairrec.types import Floats

SAMPLED_USERS, COMMON_ITEMS = 40_000, 20_000
"""More users, or rarer items, hardly move the main components."""
THREADED_ENTRIES, BLOCKS = 2**20, 2
"""The number of blocks is fixed, so that sums round alike on every machine."""


@dataclass(frozen=True)
class Components:
    users: Floats
    """Users by components: `tf_idf(rows) @ items`."""
    items: Floats
    rarity: Floats


class RowBlocks:
    """A sparse matrix whose products use several cores, which SciPy's own do not."""

    def __init__(self, matrix: csr_array) -> None:
        count = 1 if matrix.nnz < THREADED_ENTRIES else BLOCKS
        edges = np.linspace(0, matrix.shape[0], count + 1, dtype=int)
        self._rows = [slice(*ends) for ends in pairwise(edges)]
        self._blocks = [matrix[rows] for rows in self._rows] if count > 1 else [matrix]

    def times(self, dense: Floats) -> Floats:
        dense = np.ascontiguousarray(dense)
        return np.concatenate(for_each(lambda block: block @ dense, self._blocks))

    def transposed_times(self, dense: Floats) -> Floats:
        parts = list(zip(self._blocks, self._rows, strict=True))
        total: Floats = reduce(np.add, for_each(lambda part: part[0].T @ dense[part[1]], parts))
        return total


def item_rarity(rows: Rows) -> Floats:
    counts = np.bincount(rows.item, minlength=rows.n_items)
    rarity: Floats = np.log1p((rows.counts > 0).sum() / counts.clip(1)) ** 0.75 * (counts > 0)
    return rarity.astype(np.float32)


def tf_idf(rows: Rows) -> csr_array:
    """1 for an item seen and 2 for one liked, rare items weighted up, each user to length 1."""
    values = item_rarity(rows)[rows.item] * (rows.positive + np.float32(1))
    offsets = rows.offsets.astype(rows.item.dtype)
    return normalize(csr_array((values, rows.item, offsets), (rows.n_users, rows.n_items)))


def history_components(rows: Rows, count: int, seed: int) -> Components:
    """The main components of the tf-idf histories."""
    histories = tf_idf(rows)
    items = np.ascontiguousarray(main_components(histories, count, seed)[1].T)
    return Components(RowBlocks(histories).times(items), items, item_rarity(rows))


def main_components(histories: csr_array, count: int, seed: int) -> tuple[Floats, Floats]:
    """The mean square of the histories along each component, and the components by items."""
    if histories.shape[0] > SAMPLED_USERS:
        drawn = np.random.default_rng(seed).permutation(histories.shape[0])[:SAMPLED_USERS]
        histories = histories[np.sort(drawn)]
    if histories.shape[1] <= COMMON_ITEMS:
        _, singular, components = randomized_svd(histories, count, n_iter=2, random_state=seed)
    else:
        common = np.argsort(-np.bincount(histories.indices), kind="stable")[:COMMON_ITEMS]
        users = randomized_svd(histories[:, common], count, n_iter=2, random_state=seed)[0]
        # Rare items take their places from the users who have them.
        components = (histories.T @ users).T
        singular = np.linalg.norm(components, axis=1)
        components /= singular.clip(1e-12)[:, None]
    return singular**2 / histories.shape[0], components
