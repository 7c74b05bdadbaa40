"""What a dataset holds, in terms that expose nobody and that decide whether a run can start."""

import math

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED, UNSTATED, Attribute, Dataset
from fairrec.results import MIN_GROUP_USERS, Finding
from fairrec.types import Floats, Ints

MOST_NAMED_GROUPS = 100
MOST_COUNTED_RATINGS = 101


class RatingScale(Finding):
    low: float
    high: float
    distinct: int
    rows: dict[str, int] | None = None
    """How many rows have each rating. Null where they are very many, and in older profiles."""


class AttributeProfile(Finding):
    disclosed_share: float
    distinct: int
    numeric: bool
    groups: dict[str, int]
    """Users in each group. Leaves out small groups, and all where the values are very many."""
    without_stated_consent: int
    """Undisclosed users whose `allow_inference` is empty."""


class FileProfile(Finding):
    """How one file was read."""

    format: str
    compression: str | None = None
    sheet: str | None = None
    """The sheet of a workbook, or the table inside a zip or folder."""
    encoding: str | None = None
    separator: str | None = None
    header: bool = True
    columns: dict[str, str] = Field(default_factory=dict)
    """For each column that was used, its name in the file, or its position without a header."""
    ignored_columns: dict[str, str] = Field(default_factory=dict)
    """For each column that was not, the reason."""
    rows: int = 0
    title_rows: int = 0
    """Lines above the header, and repeats of the header."""
    empty_rows: int = 0
    merged_rows: int = 0
    """Repeats of a pair, user or item. Of a pair's rows the highest outcome stays, or else the
    latest, or else the last."""
    idle_rows: int = 0
    """Users or items without an interaction. They wait for an append that brings one."""
    unrated_rows: int = 0
    """Rows left out because their rating is empty, or is listed in the option `unrated`."""
    erased_rows: int = 0
    """Rows left out because their user has been erased."""
    timestamps: str | None = None
    """How timestamps were understood."""


class Profile(Finding):
    interactions: int
    users: int
    items: int
    ratings: RatingScale | None
    timestamps: bool
    events: dict[str, int] = Field(default_factory=dict)
    """How many events there are of each kind. Empty if they have no kinds."""
    categories: list[str]
    item_values: list[str] = Field(default_factory=list)
    """The numeric columns about items."""
    attributes: dict[str, AttributeProfile]
    consent: dict[str, int]
    """Users whose `allow_inference` is `allowed`, `refused` or `unstated`."""
    files: dict[str, FileProfile] = Field(default_factory=dict)
    """How each uploaded part was read, and what was merged or skipped."""


def describe(dataset: Dataset, files: dict[str, FileProfile] | None = None) -> Profile:
    ratings, categories = None, []
    if dataset.rating is not None and len(dataset.rating):
        ratings = _describe_ratings(dataset.rating)
    if dataset.categories is not None:
        categories = pc.unique(dataset.categories.flatten()).sort().to_pylist()
    answers = {"allowed": ALLOWED, "refused": REFUSED, "unstated": UNSTATED}
    return Profile(
        interactions=len(dataset.user),
        users=dataset.n_users,
        items=dataset.n_items,
        ratings=ratings,
        timestamps=dataset.timestamp is not None,
        events=_count_kinds(dataset),
        categories=categories,
        item_values=list(dataset.item_values),
        attributes={
            name: _describe_attribute(attribute, dataset.consent)
            for name, attribute in dataset.attributes.items()
        },
        consent={name: int((dataset.consent == code).sum()) for name, code in answers.items()},
        files=files or {},
    )


def _count_kinds(dataset: Dataset) -> dict[str, int]:
    if dataset.log is None or dataset.log.kind is None:
        return {}
    counts = np.bincount(dataset.log.kind, minlength=len(dataset.log.kinds))
    return dict(zip(dataset.log.kinds, counts.tolist(), strict=True))


def _describe_ratings(rating: Floats) -> RatingScale:
    values, counts = (column.to_numpy() for column in pc.value_counts(rating).flatten())
    rows: dict[str, int] | None = None
    # Through text, so that a float32 4.1 reads 4.1.
    if len(values) <= MOST_COUNTED_RATINGS:
        rows = {str(values[at]).removesuffix(".0"): int(counts[at]) for at in values.argsort()}
    low, high = float(str(values.min())), float(str(values.max()))
    return RatingScale(low=low, high=high, distinct=len(values), rows=rows)


def _describe_attribute(attribute: Attribute, consent: Ints) -> AttributeProfile:
    disclosed = attribute.codes != UNDISCLOSED
    sizes = np.bincount(attribute.codes[disclosed], minlength=len(attribute.values)).tolist()
    named = zip(attribute.values, sizes, strict=True) if len(sizes) <= MOST_NAMED_GROUPS else ()
    return AttributeProfile(
        disclosed_share=disclosed.sum() / max(len(disclosed), 1),
        distinct=len(sizes),
        numeric=bool(sizes) and all(map(_is_number, attribute.values)),
        groups={value: size for value, size in named if size >= MIN_GROUP_USERS},
        without_stated_consent=int((consent[~disclosed] == UNSTATED).sum()),
    )


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
