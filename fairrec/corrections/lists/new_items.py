"""The correction's numbers for items that are added or changed after it was fitted.

An item's row of numbers is the sum of what its categories add, and of its values times their
slopes. So a new item needs no rows of its own to be corrected like any other.
"""

from typing import TypedDict

import numpy as np
lazy import pyarrow as pa

from fairrec.types import Floats, Ints


class ValueEffect(TypedDict):
    column: str
    mean: float
    slope: list[float]


class Effects(TypedDict):
    """What each property of an item adds to its row."""

    categories: dict[str, list[float]]
    no_category: list[float]
    values: list[ValueEffect]


def changed_rows(
    rows: Floats, values: Floats, effects: Effects, table: pa.Table, numbers: Ints
) -> tuple[Floats, Floats]:
    """`rows`, and the items' centred `values`, once the items with these `numbers` are as in
    `table`. Numbers past the end add items. Columns that it lacks stay as they were."""
    n_items, width = len(rows), rows.shape[1]
    rows, values = (extended(each, numbers) for each in (rows, values))
    rows[n_items:] = effects["no_category"]
    slopes = np.reshape([value["slope"] for value in effects["values"]], (-1, width))
    of_categories = rows[numbers] - values[numbers] @ slopes
    if "categories" in table.column_names:
        known = effects["categories"]
        for row, names in enumerate(table["categories"].to_pylist()):
            added = [known[name] for name in set(names or ()) if name in known]
            of_categories[row] = np.sum(added, axis=0) if names else effects["no_category"]
    for place, value in enumerate(effects["values"]):
        if value["column"] in table.column_names:
            given = np.array(table[value["column"]].to_pylist(), np.float64) - value["mean"]
            values[numbers, place] = np.nan_to_num(given)
    rows[numbers] = of_categories + values[numbers] @ slopes
    return rows, values


def extended(rows: Floats, numbers: Ints) -> Floats:
    """A copy, with rows of zeros up to the highest of `numbers`."""
    added = max(int(numbers.max(initial=0)) + 1 - len(rows), 0)
    return np.pad(rows, ((0, added), (0, 0)))
