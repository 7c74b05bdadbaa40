"""Another model's file as batches of whole lists, for work that cannot hold all of it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.errors import FairrecError
from fairrec.reading import list_rules
from fairrec.reading.files.source import Source
from fairrec.reading.files.upload import quote
from fairrec.reading.options import FileOptions, Limits
from fairrec.reading.scores import score_batches
from fairrec.types import Ints

BATCH_ROWS = 2**19
MAX_LIST_ROWS = 1_000_000


@dataclass(frozen=True)
class ListBatch:
    table: pa.Table
    starts: Ints

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self.table))

    @cached_property
    def owner(self) -> Ints:
        """Each row's list."""
        return np.arange(len(self.starts)).repeat(self.lengths)


def list_batches(
    file: Source, options: FileOptions | None, limits: Limits, *, choosing: bool
) -> Iterator[ListBatch]:
    """A list is the rows of one user and `request_id`, or else `timestamp`, as in an audit.

    Its rows must be next to one another. Beside one batch, 8 bytes a list are held to check that.
    Unless `choosing` more than one item, lists of a single row are no sign of a misread file.
    """
    read = partial(_tables, file, options, limits)
    tables = read()
    first = next(tables)
    key = list_rules.key_columns(first.column_names, partial(_some_user_repeats_a_rank, read))
    ranks: set[float] = set()
    seen, rows, single = _Seen(), 0, 0
    for batch in _whole_lists(chain([first], tables), key):
        heads = batch.table.select(key).take(batch.starts)
        if (again := seen.first_repeat(heads)) is not None:
            raise _scattered(heads["user_id"][again].as_py(), key)
        list_rules.refuse_repeats(batch.table, batch.owner, key, naming_user=True)
        rows, single = rows + len(batch.table), single + int((batch.lengths == 1).sum())
        if "rank" in batch.table.column_names and len(ranks) < 2:
            ranks.update(batch.table["rank"].unique()[:2].to_pylist())
        yield batch
    if choosing:
        list_rules.refuse_rows_with_own_times(key, rows, single, len(ranks))


def _tables(file: Source, options: FileOptions | None, limits: Limits) -> Generator[pa.Table]:
    for table in score_batches(file, options, limits=limits):
        for start in range(0, len(table), BATCH_ROWS):
            yield table.slice(start, BATCH_ROWS)


def _some_user_repeats_a_rank(read: Callable[[], Generator[pa.Table]]) -> bool:
    """Between batches only first places are compared. A repeat that this misses is refused."""
    seen = _Seen()
    with closing(read()) as tables:
        for table in tables:
            firsts = table.select(["user_id", "rank"]).filter(pc.less_equal(table["rank"], 1))
            repeat = list_rules.first_repeat(list_rules.codes(table["user_id"]), table["rank"])
            if repeat is not None or seen.first_repeat(firsts) is not None:
                return True
    return False


def _whole_lists(tables: Iterator[pa.Table], key: list[str]) -> Iterator[ListBatch]:
    """Each table's last list waits for the next table, into which it may run on."""
    waiting = None
    for table in tables:
        list_rules.refuse_empty_keys(table, key)
        table = table if waiting is None else pa.concat_tables([waiting, table])
        changes = [pc.not_equal(table[name][1:], table[name][:-1]).to_numpy() for name in key]
        starts = np.flatnonzero(np.append(True, np.logical_or.reduce(changes)))
        if np.diff(starts, append=len(table)).max() > MAX_LIST_ROWS:
            cause = f"A list has more than {MAX_LIST_ROWS:,} rows. Send fewer candidates."
            raise FairrecError("limit_exceeded", cause)
        if len(starts) > 1:
            yield ListBatch(table[: starts[-1]], starts[:-1])
        waiting = table[starts[-1] :]
    yield ListBatch(waiting, np.zeros(1, int))


def _scattered(user_id: str, key: list[str]) -> FairrecError:
    order = " and ".join(f"`{name}`" for name in key)
    several = "" if "request_id" in key else " If they are several lists, add a `request_id`."
    return FairrecError(
        "scattered_lists",
        f"The rows of a list of the user {quote(user_id)} are not next to one another. "
        f"Sort the file by {order}.{several}",
    )


class _Seen:
    """The 64-bit hashes of rows that have been met."""

    def __init__(self) -> None:
        self._sorted = np.zeros(0, np.int64)

    def first_repeat(self, table: pa.Table) -> int | None:
        """Add these rows, and give the place of one that was met before."""
        # As text, because Python hashes some different numbers alike.
        rows = zip(*(column.cast(pa.string()).to_pylist() for column in table), strict=True)
        hashes = np.fromiter(map(hash, rows), np.int64, len(table))
        self._sorted = np.concatenate([self._sorted, np.sort(hashes)])
        self._sorted.sort(kind="stable")  # which merges the two sorted runs
        return list_rules.place_of_repeat(hashes, self._sorted)
