"""Who and what a model's numbers stand for."""

import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fairrec.errors import FairrecError
from fairrec.reading.options import PADDING
from fairrec.types import Floats, Ints, Mask

type Id = str | int | float
"""Ids are text; a whole number is taken as its digits."""


def text_of(id_: Id) -> str:
    if isinstance(id_, float | np.floating):  # pandas makes these of a column with an empty cell
        if not (float(id_).is_integer() and np.spacing(abs(id_)) <= 1):
            raise TypeError(f"{id_!r} is not an id. Give text or an exact whole number")
        id_ = int(id_)
    return str(id_)


def stored(id_: Id) -> str:
    """The id as a dataset holds it: an id that was padded in the upload may be padded again."""
    return (id_ if isinstance(id_, str) else text_of(id_)).strip(PADDING)


def as_text(ids: Iterable[Id], convert: Callable[[Id], str] = stored) -> list[str]:
    if isinstance(ids, str):
        raise TypeError(f"expected a list of ids, as in [{ids!r}]")
    return list(map(convert, ids))


def require_categories(known: Collection[str]) -> None:
    if not known:
        raise FairrecError(
            "no_categories",
            "This model's items have no categories. Leave out `categories`, or train on a "
            "dataset whose items file has that column.",
        )


@dataclass(frozen=True)
class Users:
    ids: list[str]
    """The trained users, then those whom the run's filters left out."""
    refused: frozenset[str]
    """Untrained users for whom consent is not to be assumed."""

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {user_id: number for number, user_id in enumerate(self.ids)}


@dataclass(frozen=True)
class Catalogue:
    ids: list[str]
    titles: list[str | None]
    categories: dict[str, list[int]]
    """The numbers of each category's items."""
    available_from: Floats | None = None
    available_until: Floats | None = None
    """For each item, milliseconds since 1970, or NaN where there is no limit."""
    _last_available: dict[int, Mask | None] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {item_id: number for number, item_id in enumerate(self.ids)}

    @cached_property
    def _members(self) -> dict[str, Ints]:
        return {name: np.array(items) for name, items in self.categories.items()}

    @cached_property
    def _changes(self) -> list[float]:
        """The moments at which some item becomes available or expires."""
        dates = np.unique([d for d in (self.available_from, self.available_until) if d is not None])
        return dates[~np.isnan(dates)].tolist()  # type: ignore[no-any-return]

    def available_at(self, now: float | None) -> Mask | None:
        """The items that their dates allow at `now`, which defaults to the clock's time. None
        stands for every item. The answer is kept until the next date passes."""
        if not self._changes:
            return None
        now = time.time() * 1000 if now is None else now
        try:
            return self._last_available[period := bisect_right(self._changes, now)]
        except KeyError:
            barred = np.zeros(len(self.ids), bool)
        if self.available_from is not None:
            barred |= now < self.available_from
        if self.available_until is not None:
            barred |= now >= self.available_until
        available = ~barred if barred.any() else None
        self._last_available.clear()
        self._last_available[period] = available
        return available

    def with_items(self, columns: Mapping[str, list[Any]]) -> Catalogue:
        """With these columns of `Dataset.item_table`. New items follow the others."""
        ids = self.ids + [id_ for id_ in columns["item_id"] if id_ not in self.numbers]
        numbers = self.numbers | {
            id_: n for n, id_ in enumerate(ids[len(self.ids) :], len(self.ids))
        }

        def given(name: str) -> dict[int, Any]:
            cells = zip(columns["item_id"], columns.get(name, ()), strict=False)
            return {numbers[id_]: cell for id_, cell in cells}

        def dates(own: Floats | None, changed: dict[int, Any]) -> Floats:
            merged = np.full(len(ids), np.nan)
            merged[: len(self.ids)] = np.nan if own is None else own
            merged[list(changed)] = np.array(list(changed.values()), float)
            return merged

        titles = self.titles + [None] * (len(ids) - len(self.ids))
        for number, title in given("title").items():
            titles[number] = title
        moved = given("categories")
        members = {
            name: [n for n in own if n not in moved] for name, own in self.categories.items()
        }
        for number, names in moved.items():
            for name in set(names or ()):
                members.setdefault(name, []).append(number)
        return Catalogue(
            ids,
            titles,
            {name: items for name, items in members.items() if items},
            dates(self.available_from, given("available_from")),
            dates(self.available_until, given("available_until")),
        )

    def known(self, ids: Iterable[Id]) -> Ints:
        """The numbers of those `ids` that are in the catalogue."""
        numbers = map(self.numbers.get, as_text(ids))
        return np.array([number for number in numbers if number is not None], np.int32)

    def allowed(
        self,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        categories: Iterable[str] | None = None,
        among: Mask | None = None,
    ) -> Mask | None:
        """The items that pass all the filters that are given. None stands for every item."""
        if candidates is None and exclude is None and categories is None:
            return among
        allowed = np.full(len(self.ids), candidates is None)
        if candidates is not None:
            allowed[self.known(candidates)] = True
        if exclude is not None:
            allowed[self.known(exclude)] = False
        if categories is not None:
            allowed &= self._in_any(as_text(categories))
        return allowed if among is None else allowed & among

    def _in_any(self, categories: list[str]) -> Mask:
        require_categories(self.categories)
        member = np.zeros(len(self.ids), bool)
        for name in self._members.keys() & categories:
            member[self._members[name]] = True
        return member
