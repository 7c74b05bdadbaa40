"""Which rows of another model's file form one list. Audits and offline re-ranking share this."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from fairrec.errors import FairrecError
from fairrec.reading.files.upload import quote
from fairrec.types import Ints

_ADVICE = "Add a `request_id` column that tells the lists apart."


def key_columns(columns: list[str], some_user_repeats_a_rank: Callable[[], bool]) -> list[str]:
    """The columns in which the rows of one list agree."""
    if "request_id" in columns:
        return ["user_id", "request_id"]
    if "timestamp" in columns and ("rank" not in columns or some_user_repeats_a_rank()):
        return ["user_id", "timestamp"]
    return ["user_id"]  # Each user has one list, whose rows may have times of their own.


def refuse_empty_keys(table: pa.Table, key: list[str]) -> None:
    if table[key[-1]].null_count:
        cause = f"Some rows have no `{key[-1]}`. Give one to every row."
        raise FairrecError("ambiguous_lists", cause)


def refuse_repeats(table: pa.Table, owner: Ints, key: list[str], *, naming_user: bool) -> None:
    """No list may have an item or a rank twice. `owner` is the number of each row's list."""
    advice = _ADVICE
    if "request_id" in key:
        advice = "Give each list a `request_id` of its own, or remove the repeated rows."
    for name in [name for name in ("item_id", "rank") if name in table.column_names]:
        if (row := first_repeat(owner, table[name])) is not None:
            user = f"the user {quote(table['user_id'][row].as_py())}" if naming_user else "a user"
            raise FairrecError("ambiguous_lists", f"A list of {user} repeats a `{name}`. {advice}")


def refuse_rows_with_own_times(key: list[str], rows: int, alone: int, distinct_ranks: int) -> None:
    """`alone` of the `rows` are in lists of one. That is plausible only if all have one rank."""
    if "timestamp" in key and alone > rows / 2 and distinct_ranks != 1:
        raise FairrecError(
            "ambiguous_lists",
            "Most rows have a `timestamp` of their own, so it does not show which form one list. "
            f"{_ADVICE} If each user has one list, skip the column with the option `rename`.",
        )


def first_repeat(owner: Ints, column: pa.ChunkedArray) -> int | None:
    """The first row whose owner has its value in another row too."""
    pairs = owner.astype(np.int64) << 32 | codes(column)
    return place_of_repeat(pairs, np.sort(pairs))


def place_of_repeat(values: Ints, ordered: Ints) -> int | None:
    """Where the first of `values` is that `ordered`, which is sorted, has twice."""
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    return int(np.isin(values, repeated).argmax()) if len(repeated) else None


def codes(column: pa.ChunkedArray) -> Ints:
    """A small number for each value, which is the same for equal ones."""
    numbers: Ints = column.dictionary_encode().combine_chunks().indices.to_numpy()
    return numbers
