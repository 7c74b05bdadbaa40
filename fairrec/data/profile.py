"""What a dataset holds, in terms that expose nobody and that decide whether a run can start."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from fairrec.data.counts import RatingScale
from fairrec.data.dataset import ITEM_FIELDS, Dataset
from fairrec.data.overview import Overview, among
from fairrec.results import MIN_GROUP_USERS, Finding

MOST_NAMED_GROUPS = 100


class AttributeProfile(Finding):
    disclosed_share: float
    distinct: int
    numeric: bool
    groups: dict[str, int]
    """Users in each group. Leaves out small groups, and all where the values are very many."""
    without_stated_consent: int
    """Undisclosed users whose `allow_inference` is empty."""
    disclosed: int | None = None
    """Users who gave it. With `refused` and `unknown` it adds up to all. Null in older profiles."""
    refused: int | None = None
    """Users who did not give it, and refuse to have it inferred."""
    unknown: int | None = None
    """The other users who did not give it."""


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
    """Repeats of a user or an item in `users` or `items`. Every interaction is kept."""
    backdated_rows: int = 0
    """Rows of an append that are no later than the dataset's last event. They are kept, so any
    that were sent before now count twice."""
    idle_rows: int = 0
    """Users or items without an interaction. They wait for an append that brings one."""
    unrated_rows: int = 0
    """Rows left out because their rating is empty, or is listed in the option `unrated`."""
    erased_rows: int = 0
    """Rows left out because their user has been erased."""
    timestamps: str | None = None
    """How timestamps were understood."""


class Added(Finding):
    """What a version has beyond the one that it was made from."""

    interactions: int
    users: int
    items: int
    """Like `users`, those that have their first interaction."""
    posted_events: int = 0
    """How many of `interactions` were posted as live events, and not uploaded."""


class Profile(Finding):
    interactions: int
    """Every event counts, also one that repeats a user and an item."""
    users: int
    items: int
    ratings: RatingScale | None
    unrated: int = 0
    """Events without a rating, where others have one."""
    timestamps: bool
    period: tuple[str, str] | None = None
    """The times of the first and the last event, in UTC."""
    events: dict[str, int] = Field(default_factory=dict)
    """How many events there are of each kind. Empty if they have no kinds."""
    categories: list[str]
    item_values: list[str] = Field(default_factory=list)
    """The numeric columns about items."""
    item_fields: list[str] = Field(default_factory=list)
    """Which of `title`, `description`, `categories` and the dates of availability items have."""
    idle_items: int = 0
    """Items that are described and have no interaction yet. `items` does not count them."""
    attributes: dict[str, AttributeProfile]
    consent: dict[str, int]
    """Users whose `allow_inference` is `allowed`, `refused` or `unstated`."""
    files: dict[str, FileProfile] = Field(default_factory=dict)
    """How each uploaded part was read, and what was merged or skipped."""
    added: Added | None = None
    """Null in older profiles."""


def describe(
    dataset: Dataset | Overview,
    files: dict[str, FileProfile] | None = None,
    added: Added | None = None,
) -> Profile:
    """The profile of a dataset. `files` and `added` say how it came about, if that is known."""
    whole = dataset if isinstance(dataset, Overview) else Overview.of(dataset)
    counts, users = whole.counts, whole.users.drop_columns("user_id").filter(whole.active)
    consent, used = users["allow_inference"].combine_chunks(), among(whole.items, whole.item_ids)
    columns, categories = whole.items.column_names, []
    if "categories" in columns:
        lists = whole.items["categories"].filter(used)
        categories = pc.unique(pc.list_flatten(lists)).sort().to_pylist()
    return Profile(
        interactions=counts.events,
        users=len(users),
        items=len(whole.item_ids),
        ratings=counts.ratings,
        unrated=counts.events - counts.rated if counts.rated else 0,
        timestamps=counts.period is not None,
        period=counts.period and (_as_date(counts.period[0]), _as_date(counts.period[1])),
        events=counts.kinds,
        categories=categories,
        item_values=[name for name in columns if name not in ITEM_FIELDS],
        item_fields=[name for name in ITEM_FIELDS[1:] if name in columns],
        idle_items=int((~used).sum()),
        attributes={
            name: _describe_attribute(users[name].combine_chunks(), consent)
            for name in users.column_names
            if name != "allow_inference"
        },
        consent={
            "allowed": consent.true_count,
            "refused": consent.false_count,
            "unstated": consent.null_count,
        },
        files=files or {},
        added=added,
    )


def growth(before: Overview, after: Overview, posted_events: int = 0) -> Added:
    return Added(
        interactions=after.counts.events - before.counts.events,
        users=int(after.active.sum() - before.active.sum()),
        items=len(after.item_ids) - len(before.item_ids),
        posted_events=posted_events,
    )


def _as_date(milliseconds: int) -> str:
    return str(np.datetime_as_string(np.datetime64(milliseconds, "ms"), "s", "UTC"))


def _describe_attribute(answers: pa.Array, consent: pa.Array) -> AttributeProfile:
    values, sizes = pc.value_counts(answers.drop_null()).flatten()
    named = {}
    if len(values) <= MOST_NAMED_GROUPS:
        named = dict(sorted(zip(values.to_pylist(), sizes.to_pylist(), strict=True)))
    silent = consent.filter(answers.is_null())
    disclosed = len(answers) - len(silent)
    return AttributeProfile(
        disclosed_share=disclosed / max(len(answers), 1),
        distinct=len(values),
        numeric=bool(disclosed) and all(_is_number(value.as_py()) for value in values),
        groups={value: size for value, size in named.items() if size >= MIN_GROUP_USERS},
        without_stated_consent=silent.null_count,
        disclosed=disclosed,
        refused=silent.false_count,
        unknown=len(silent) - silent.false_count,
    )


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
