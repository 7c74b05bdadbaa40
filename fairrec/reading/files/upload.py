"""One file while it is read: its options, the report on it, and the faults found so far."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from fairrec.data.profile import FileProfile
from fairrec.errors import FairrecError
from fairrec.reading.options import MAX_ID_LENGTH, FileOptions, Limits
from fairrec.types import Ints, Mask

LINE = ""
"""The column of a batch that holds each row's line. No column of a file can have this name."""
SHOWN_FAULTS = 10
LINES_A_FILE = 2**40


def quote(text: str) -> str:
    """A cell inside a message. An id is never cut short, so that an erasure can find it."""
    return repr(text[:MAX_ID_LENGTH])


@dataclass
class Upload:
    part: str
    options: FileOptions
    limits: Limits
    earlier: FileOptions = field(default_factory=FileOptions)
    """The conventions of the dataset that this file is added to."""
    report: FileProfile = field(default_factory=lambda: FileProfile(format="csv"))
    lock: Lock = field(default_factory=Lock)
    faults: list[tuple[int, str, str]] = field(default_factory=list)
    fault_count: int = 0
    settled: dict[str, Any] = field(default_factory=dict)
    """Options that the file's own content has decided."""
    latest: int | None = None
    """The latest timestamp before this file."""
    related: dict[str, str] = field(default_factory=dict)
    """What `interactions` calls each id."""
    is_outcome: bool = False
    """Whether `rating` says what a user did, such as a click, and not what they think."""
    files: list[str] = field(default_factory=list)
    """The parts, where there are several. A line then also counts `LINES_A_FILE` for each."""
    constants: dict[str, str] = field(default_factory=dict)
    """Columns that stand in the names of a part's folders."""
    unpacked: int = 0
    first_unrated: int | None = None
    """The first line whose rating is empty."""
    guesses: list[str | None] | None = None
    """A list in a preview. It receives each column's role, and columns are named by their place."""

    def conventions(self) -> FileOptions:
        """What the next file should follow."""
        given = self.options.model_dump(exclude_defaults=True, exclude={"new_ids", "rename"})
        return self.earlier.model_copy(update=given | self.settled)

    def adopt(self, part: Upload) -> None:
        """Take the first part's format and columns for those of the whole."""
        for name in "format", "encoding", "separator", "header", "columns", "ignored_columns":
            setattr(self.report, name, getattr(part.report, name))
        self.report.compression = self.report.compression or part.report.compression
        self.settled, self.is_outcome = part.settled, part.is_outcome

    def refusal(self, code: str, cause: str, line: int | None = None) -> FairrecError:
        """An error that ends the reading at once."""
        return FairrecError(code, f"{self.where(line)}: {cause}")

    def line(self, number: int) -> str:
        file, number = divmod(number, LINES_A_FILE)
        line = f"{'line' if self.report.encoding else 'row'} {number}"
        return f"{line} of {quote(self.files[file])}" if self.files else line

    def where(self, line: int | None = None, column: str | None = None) -> str:
        places = [f"`{self.part}`"]
        if line is not None:
            places.append(self.line(line))
        elif len(self.files) == 1:
            places.append(quote(self.files[0]))
        if column is not None:
            places.append(f"column `{column}`")
        return ", ".join(places)

    def fault(self, line: int, column: str | None, cause: str, code: str = "invalid_value") -> None:
        """Note a fault and go on, so that one upload shows several."""
        with self.lock:
            self.fault_count += 1
            self.faults.append((line, code, f"{self.where(line, column)}: {cause}"))
            self.faults = sorted(self.faults)[:SHOWN_FAULTS]

    def fault_cells(self, bad: Mask, cells: pa.Array, lines: Ints, column: str, cause: str) -> None:
        rows = np.flatnonzero(bad)
        for row in rows[:SHOWN_FAULTS]:
            cell = cells[row].as_py()
            shown = "an empty cell" if cell is None or cell == "" else quote(str(cell))
            self.fault(int(lines[row]), column, f"{shown} {cause}")
        with self.lock:
            self.fault_count += len(rows[SHOWN_FAULTS:])

    def raise_faults(self) -> None:
        if self.faults:
            messages = [message for _, _, message in self.faults]
            if more := self.fault_count - len(messages):
                messages.append(f"At least {more:,} more faults follow.")
            raise FairrecError(self.faults[0][1], "\n".join(messages))

    def finish(self) -> None:
        self.raise_faults()
        if not self.report.rows:
            raise self.refusal("empty_file", "the file has a header but no rows.")

    def ignore(self, column: str, reason: str) -> None:
        with self.lock:
            if label := self.report.columns.pop(column, None):
                self.report.ignored_columns[label if self.report.header else column] = reason

    def check_size(self, *, rows: int = 0, columns: int = 0, unpacked: int = 0) -> None:
        for size, limit, unit in (
            (rows, self.limits.rows, "rows"),
            (columns, self.limits.columns, "columns"),
            (unpacked, self.limits.unpacked_bytes, "bytes when unpacked"),
        ):
            if size > limit:
                raise self.refusal("limit_exceeded", f"the limit is {limit:,} {unit}. Send less.")


def in_parallel[T, R](work: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """`map` on threads. Unlike an executor's, it reads only a few inputs ahead."""
    threads = min(pa.cpu_count(), 4)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for value in inputs:
            pending.append(pool.submit(work, value))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
