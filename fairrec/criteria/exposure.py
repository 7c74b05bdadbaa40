"""Exposure: each category of items has the same share of every group's lists."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, eye_array, hstack

from fairrec.criteria import uncategorised
from fairrec.criteria.interface import Features, ListCriterion, Statistics, lists_of
from fairrec.data.profile import Profile
from fairrec.errors import FairrecError
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Lists, Output
from fairrec.spec import Requirement
from fairrec.types import Floats, Ints, Mask

MAX_CATEGORIES = 200
SINGLE_ITEMS = 50
NO_CATEGORY = "No category"
MANY_UNITS = 32
"""With more categories or items than this, groups can share none and each gap still be small."""
MUCH_UNCATEGORISED = 0.2
"""Beyond this share of the places, items with no category are not taken for one category."""


@dataclass(frozen=True)
class Categories:
    names: list[str]
    members: csr_array
    """Items by categories, 1 where the item is in it. An item counts fully in each of its own."""

    def __add__(self, other: Categories) -> Categories:
        return Categories(self.names + other.names, hstack([self.members, other.members]).tocsr())

    def take(self, columns: Ints) -> Categories:
        return Categories([self.names[column] for column in columns], self.members[:, columns])

    @classmethod
    def numbered(cls, names: list[str], category: Ints) -> Categories:
        """From each item's one category, which is negative where it has none."""
        items = np.flatnonzero(category >= 0)
        ones = np.ones(len(items)), (items, category[items])
        return cls(names, csr_array(ones, (len(category), len(names))))


@dataclass(frozen=True)
class _Chosen:
    judged: Categories
    others: Categories
    """Those past `MAX_CATEGORIES`."""
    unknown: Mask
    """Items of which nothing is known that could place them."""
    fine: csr_array | None = None
    """Items by the finest units, categories or single items, if the lists hold many of those."""
    note: str | None = None


class Exposure(ListCriterion):
    title = "Exposure"
    compares = "shares of the most uneven category"
    default_bound: ClassVar[dict[str, float]] = {"tolerance": 0.03}
    options = ("categories",)
    meaning = "Does each category of items fill the same share of every group's top {k}?"
    figure = "share of {category}"
    shortfall = (
        "The most uneven category is {category}. The group {lowest} sees the least of it: {low} of "
        "its lists, against {high} for {highest}."
    )
    leaves_out = "Which items within a category each group sees, and how high they stand."
    is_share = True
    leaning_name: ClassVar[str] = "Items listed most for "
    """With a group's name, the name of a set of items that stands in for a category."""

    @classmethod
    def resolve(
        cls, requirement: Requirement, profile: Profile, score_tolerance: float | None
    ) -> Requirement:
        if (requirement.tolerance or 0) > 1:
            cause = "For `exposure`, `tolerance` is a share of a list: 0.03 means 3 points."
            raise FairrecError("invalid_tolerance", cause)
        return super().resolve(requirement, profile, score_tolerance)

    def measure(self, output: Output, reference: Output) -> Statistics:
        lists, n_items = lists_of(output), self.context.catalogue.n_items
        chosen = self._choose(lists_of(reference), SINGLE_ITEMS)
        places, weight = lists.places(n_items), self.weight(lists.counts)
        names, shares, notes = chosen.judged.names, places @ chosen.judged.members, []
        if chosen.fine is not None:
            membership = self.context.membership
            names = names + [self.leaning_name + name for name in membership.names]
            learned_from = lists_of(reference).places(n_items) @ chosen.fine
            leaning = uncategorised.leaning_shares(places @ chosen.fine, learned_from, membership)
            shares = hstack([shares, csr_array(leaning)])
            notes.append(
                "The lists spread over many categories or single items, each with a small share. "
                "So those that a group is shown more of than the others were also judged together."
            )
        if chosen.note:
            notes.append(chosen.note)

        by_item = weight @ places
        unknown = float(by_item[chosen.unknown].sum() / max(weight.sum(), 1))
        fact = f"{unknown:.1%} of the listed items are not in the dataset, or have no rows in it"
        if unknown > 0.5:
            raise FairrecError("unknown_items", f"{fact}. Check how their ids are spelled.")
        unseen = None
        if unknown:
            unseen = Statistics((places @ chosen.unknown)[:, None], weight)
            notes.append(
                f"{fact}. They could be in any category, so the gap's interval is widened by "
                "their largest share in a group. Append them as `items`, with their categories."
            )
        unmeasured = (by_item @ chosen.others.members).max(initial=0)
        return Statistics(shares.tocsc(), weight, names, unmeasured, unseen, notes)

    def features(self, lists: Lists) -> Features:
        # The audit's most listed items come from slightly different lists, so take in spares.
        judged = self._choose(lists, 3 * SINGLE_ITEMS).judged
        n_stated = min(len(self._stated.names), MAX_CATEGORIES)
        stated = {name: place for place, name in enumerate(judged.names[:n_stated])}
        bare = n_stated if judged.names[n_stated : n_stated + 1] == [NO_CATEGORY] else None
        return Features(judged.members, self.spec.tolerance or 1, stated, bare)

    def _choose(self, lists: Lists, single_items: int) -> _Chosen:
        catalogue, stated = self.context.catalogue, self._stated
        listings = np.bincount(lists.items[lists.items != NO_ITEM], minlength=catalogue.n_items)
        most_listed = _largest(listings @ stated.members, MAX_CATEGORIES)
        judged = stated.take(most_listed)
        others = stated.take(np.delete(np.arange(len(stated.names)), most_listed))
        unknown = (np.arange(catalogue.n_items) >= self.context.known_items) & bool(stated.names)
        bare = (np.diff(stated.members.indptr) == 0) & ~unknown
        if self.spec.categories:
            return _Chosen(judged, others, unknown)
        if stated.names and listings[bare].any():
            judged += Categories.numbered([NO_CATEGORY], bare - 1)
        much = listings[bare].sum() > MUCH_UNCATEGORISED * listings.sum()
        own = eye_array(len(bare), format="csc")[:, bare & much & (listings > 0)]
        units = hstack([stated.members / stated.members.sum(axis=1).clip(1)[:, None], own]).tocsr()
        fine = units if np.count_nonzero(listings @ units) > MANY_UNITS else None
        if not much:
            return _Chosen(judged, others, unknown, fine)

        listed = int(np.count_nonzero(listings[bare]))
        singles = _largest(listings * bare, min(single_items, listed))
        place = np.full(len(bare), -1)
        place[singles] = np.arange(len(singles))
        judged += Categories.numbered(catalogue.item_ids.take(singles).to_pylist(), place)
        note = "Many listed items have no category. "
        if listed <= SINGLE_ITEMS:
            return _Chosen(judged, others, unknown, fine, note + "Each was judged alone.")
        cluster, examples = self._clusters
        names = [f"Items like {catalogue.item_ids[item]}" for item in examples]
        judged += Categories.numbered(names, np.where(bare, cluster, -1))
        note += (
            "The most listed of them were each judged alone, and all were also judged in clusters "
            "of items that the same users choose."
        )
        return _Chosen(judged, others, unknown | (bare & (cluster < 0) & (place < 0)), fine, note)

    @cached_property
    def _stated(self) -> Categories:
        """The dataset's categories, or the named ones. One that holds every item says nothing."""
        catalogue, named = self.context.catalogue, self.spec.categories
        labels = catalogue.categories
        labels = pa.nulls(0, pa.list_(pa.string())) if labels is None else labels
        flat = labels.flatten()
        names = pa.array(sorted(set(named))) if named else flat.unique().sort()
        column = pc.index_in(flat, names.cast(flat.type)).fill_null(-1).to_numpy()
        item = pc.list_parent_indices(labels).to_numpy()[column >= 0]
        pairs = np.ones(len(item), bool), (item, column[column >= 0])
        members = csr_array(pairs, (catalogue.n_items, len(names))).astype(np.float64)
        telling = (members.sum(axis=0) < self.context.known_items) | bool(named)
        return Categories(names.to_pylist(), members).take(np.flatnonzero(telling))

    @cached_property
    def _clusters(self) -> tuple[Ints, Ints]:
        context = self.context
        return uncategorised.clusters(context.histories, context.catalogue.n_items, self.spec.seed)


def _largest(values: Floats | Ints, count: int) -> Ints:
    """Where the `count` largest values are, in their original order."""
    return np.sort(np.argsort(-values, kind="stable")[:count])
