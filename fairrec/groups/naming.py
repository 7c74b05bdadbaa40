"""From a dataset's columns to named groups: cut points, merges and intersections."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from fairrec.data.dataset import UNDISCLOSED, Attribute, Dataset
from fairrec.errors import FairrecError
from fairrec.results import MIN_GROUP_USERS
from fairrec.spec import AuditSpec
from fairrec.types import Ints


def named_groups(dataset: Dataset, spec: AuditSpec) -> tuple[Attribute, list[Attribute]]:
    """The groups that somebody disclosed, and the columns that they were made of.

    A partly disclosed intersection is undisclosed. An entry of `merge` applies to each column
    that has all of its values, and otherwise to the intersection's groups.
    """
    columns = [_binned(dataset.attributes[name], spec.cuts.get(name)) for name in spec.columns]
    merge = spec.merge or {}
    fitting = [
        {name: values for name, values in merge.items() if not _lacking(column, values)}
        for column in columns
    ]
    merged = [_merged(*each) for each in zip(columns, fitting, strict=True)]
    groups = _intersection(merged)
    rest = {name: merge[name] for name in merge if not any(name in each for each in fitting)}
    for name, values in rest.items():
        if _lacking(groups, values):
            lacking = min((_lacking(each, values) for each in (*columns, groups)), key=len)
            raise FairrecError(
                "unknown_group",
                f"`merge` puts {quoted(lacking)} into {name!r}, but lists must hold values of one "
                f"column, or whole groups. The groups are {quoted(nameable(groups))}.",
            )
    return _merged(groups, rest), merged


def sizes_of(attribute: Attribute) -> Ints:
    return np.bincount(attribute.codes[attribute.codes >= 0], minlength=len(attribute.values))


def nameable(attribute: Attribute) -> list[str]:
    """The values that enough users have for a message to show them."""
    sizes = zip(attribute.values, sizes_of(attribute), strict=True)
    return [value for value, size in sizes if size >= MIN_GROUP_USERS]


def folded(name: str) -> str:
    return name.strip().casefold()


def quoted(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if names[20:] else "") or "none"


def renumbered(codes: Ints, new_codes: Ints | list[int]) -> Ints:
    """`new_codes[codes]`, in which undisclosed stays undisclosed."""
    found: Ints = np.append(new_codes, UNDISCLOSED).astype(int)[codes]
    return found


def _lacking(attribute: Attribute, values: Iterable[str]) -> list[str]:
    present = set(map(folded, attribute.values))
    return [value for value in values if folded(value) not in present]


def _binned(attribute: Attribute, cuts: list[float] | None) -> Attribute:
    if cuts is None:
        return attribute
    edges = [np.format_float_positional(cut, trim="-") for cut in cuts]
    names = [f"<{edges[0]}", *(f"{a}-{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]
    bin_of_value = np.searchsorted(cuts, np.array(attribute.values, float), side="right")
    return Attribute(names, renumbered(attribute.codes, bin_of_value))


def _merged(attribute: Attribute, merge: Mapping[str, Sequence[str]]) -> Attribute:
    new_names: dict[str, str] = {}
    for name, values in merge.items():
        for value in values:
            if (other := new_names.setdefault(folded(value), name)) != name:
                raise FairrecError(
                    "invalid_merge",
                    f"`merge` puts {value!r} into both {other!r} and {name!r}. Keep one of them.",
                )
    # A group that already has the new name takes the others in.
    new_names = {folded(name): name for name in merge} | new_names
    numbers: dict[str, int] = {}
    codes = [
        numbers.setdefault(new_names.get(folded(value), value), len(numbers))
        for value in attribute.values
    ]
    return Attribute([*numbers], renumbered(attribute.codes, codes))


def _intersection(columns: list[Attribute]) -> Attribute:
    codes = np.column_stack([column.codes for column in columns])
    disclosed = (codes != UNDISCLOSED).all(axis=1)
    inverse = np.zeros(disclosed.sum(), int)
    for column in columns:  # `np.unique` over whole rows is far slower
        numbers = inverse * len(column.values) + column.codes[disclosed]
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    group = np.full(len(codes), UNDISCLOSED)
    group[disclosed] = inverse
    names = [
        " & ".join(column.values[code] for column, code in zip(columns, row, strict=True))
        for row in codes[disclosed][first]
    ]
    return Attribute(names, group)
