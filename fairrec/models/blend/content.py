"""Factors for an item that has no rows, predicted from its title, description and categories.

A ridge regression leads from the terms that an item has to its factors. Terms are not weighted by
rarity, as in tf-idf, since common ones such as a category or a year say most about who wants it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from scipy.sparse import csr_array

from fairrec.models.blend.timelines import Timelines
from fairrec.stored import Stored
from fairrec.types import Floats, Ints

FIELDS = "title", "description", "categories"
MAX_CHARACTERS = 2000
"""Of a title or a description."""
MAX_TERMS = 2**16
MAX_ENTRIES = 2**20
"""A sample of the items with about so many terms in all is enough to learn from."""
FULL_TERMS = 8
"""A field with more terms shares the weight of so many, so a description drowns no category."""
RIDGE, ITEMS_PER_RIDGE = 20.0, 100
"""A small catalogue gets less, or no term would have enough items to count."""
LONGEST = 0.95
"""Factors are shortened to this quantile of the lengths, so that a few hits decide no fit."""
AUDIENCE_SHARE = 0.8
"""In what is predicted, the part of an item's audience. Its own factors have the rest."""
STEPS = 16
_PROBE = 1000


@dataclass(frozen=True, eq=False)
class Content(Stored):
    terms: list[str]
    """Words in lower case, whole categories after a `#`, and long numbers such as years with
    `_` for their last digit."""
    term_factors: Floats
    """A row for each term, and a last one that every item gets."""

    @classmethod
    def fit(cls, items: pa.Table | None, known: Ints, factors: Floats, seed: int) -> Self:
        """Learn from the items with the numbers `known`."""
        items = pa.table({"item_id": np.arange(len(factors))}) if items is None else items
        known = np.random.default_rng([seed, 12]).permutation(known)
        probed = len(_terms(items.take(known[:_PROBE]))[0]) / len(known[:_PROBE])
        known = known[: int(MAX_ENTRIES / max(probed, 1))]
        row, field, words = _terms(items.take(known))
        coded = pc.dictionary_encode(words)
        size = max(len(coded.dictionary), 1)
        counts = np.bincount(_distinct(row * size + np.asarray(coded.indices)) % size)
        kept = (-counts).argsort(kind="stable")[: min(MAX_TERMS, np.count_nonzero(counts > 1))]
        terms = cls(coded.dictionary.take(kept).to_pylist(), factors[:0])
        targets = factors[known]
        inputs, mean = terms._matrix(row, field, words, len(known)), targets.mean(axis=0)
        slopes = _ridge(inputs, targets - mean, min(RIDGE, 1 + len(known) / ITEMS_PER_RIDGE))
        return cls(terms.terms, np.vstack([slopes, mean]))

    def factors(self, items: pa.Table) -> Floats:
        """An item with no known term gets the average item's."""
        matrix = self._matrix(*_terms(items), len(items))
        found: Floats = matrix @ self.term_factors[:-1] + self.term_factors[-1]
        return found

    def _matrix(self, row: Ints, field: Ints, words: pa.Array, n_items: int) -> csr_array:
        """Items by terms."""
        size = max(len(self.terms), 1)
        term = np.asarray(pc.index_in(words, pa.array(self.terms, words.type)).fill_null(-1))
        cells = _distinct(((row * len(FIELDS) + field) * size + term)[term >= 0])
        part, term = np.divmod(cells, size)
        weight = np.sqrt(FULL_TERMS / np.bincount(part).clip(FULL_TERMS))[part]
        entries = weight.astype(np.float32), (part // len(FIELDS), term)
        return csr_array(entries, (n_items, len(self.terms)))


def factors_to_predict(factors: Floats, timelines: Timelines, tastes: Floats) -> Floats:
    """For each item, a mix of its own factors and of its audience, at the scale of the former.

    The audience is a regression of who had the item on the users' tastes, divided by the root of
    their number. It says more about rare items, whose own factors are shrunk to nearly nothing.
    """
    gram, counts = tastes.T @ tastes, np.bincount(timelines.item, minlength=len(factors))
    ones = np.ones(len(timelines.item), np.float32)
    had = csr_array((ones, timelines.item, timelines.offsets), (len(tastes), len(factors)))
    ridge = np.float32(1e-3 * gram.trace() / len(gram) + 1e-12) * np.eye(len(gram), dtype="f4")
    audience = had.T @ tastes @ np.linalg.inv(gram + ridge) / np.sqrt(counts.clip(1))[:, None]
    lengths = np.linalg.norm(factors, axis=1, keepdims=True) + np.float32(1e-12)
    own = factors * (np.quantile(lengths[counts > 0], LONGEST) / lengths).clip(max=1)
    own_size, size = (np.sqrt(np.vdot(each @ gram, each)) + 1e-30 for each in (own, audience))
    mixed: Floats = (1 - AUDIENCE_SHARE) * own + AUDIENCE_SHARE * own_size / size * audience
    return mixed.astype(np.float32)


def _terms(items: pa.Table) -> tuple[Ints, Ints, pa.Array]:
    """For each term that occurs: the item's row, the field's place in `FIELDS`, and the term."""
    text = pa.large_string()
    rows, fields, terms = [np.zeros(0, int)], [np.zeros(0, int)], [pa.array([], text)]
    for field, name in enumerate(FIELDS):
        if name not in items.column_names or items[name].null_count == len(items):
            continue
        lists = items[name].combine_chunks()
        if name == "categories":
            words = pc.utf8_replace_slice(lists.flatten().cast(text), 0, 0, "#")
        else:
            lower = pc.utf8_lower(pc.utf8_slice_codeunits(lists.cast(text), 0, MAX_CHARACTERS))
            lists = pc.split_pattern_regex(lower, r"[^\pL\pM\pN]+")
            words = lists.flatten()
        real = np.asarray(pc.binary_length(words).fill_null(0)) > 0
        row, words = np.asarray(pc.list_parent_indices(lists))[real], words.filter(real)
        is_number = np.asarray(
            pc.and_(pc.ascii_is_decimal(words), pc.greater(pc.binary_length(words), 2))
        )
        rows.append(np.append(row, row[is_number]))
        fields.append(np.full(len(rows[-1]), field))
        terms += [words, pc.utf8_replace_slice(words.filter(is_number), -1, MAX_CHARACTERS, "_")]
    return np.concatenate(rows), np.concatenate(fields), pa.concat_arrays(terms)


def _distinct(values: Ints) -> Ints:
    """Asking for the counts makes NumPy sort, which is far faster than its hash table."""
    return np.unique(values, return_counts=True)[0]


def _ridge(inputs: csr_array, targets: Floats, ridge: float) -> Floats:
    """Preconditioned conjugate gradients, on all columns of `targets` at once."""
    diagonal = (inputs**2).sum(axis=0)[:, None] + np.float32(ridge)
    residual = inputs.T @ targets
    solution: Floats = np.zeros_like(residual)
    direction, size = np.zeros_like(residual), np.float32(1)
    for _ in range(STEPS):
        steepest = residual / diagonal
        previous, size = size, (residual * steepest).sum(axis=0) + np.float32(1e-30)
        direction = steepest + size / previous * direction
        image = inputs.T @ (inputs @ direction) + np.float32(ridge) * direction
        length = size / ((direction * image).sum(axis=0) + np.float32(1e-30))
        solution += length * direction
        residual -= length * image
    return solution
