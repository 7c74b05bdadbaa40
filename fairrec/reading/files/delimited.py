"""CSV and its kin.

Arrow parses blocks side by side, as long as each line is one full row. Any other block (a blank
line, a line break in a cell, a ragged row) goes to Python's reader, which knows every row's line.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fairrec.reading.files.layout import (
    HEAD_ROWS,
    RECBOLE_TYPE,
    Layout,
    Record,
    find_header,
    id_columns,
    lay_out,
)
from fairrec.reading.files.text import Block
from fairrec.reading.files.upload import LINE, SHOWN_FAULTS, Upload, in_parallel
from fairrec.reading.options import PADDING

SEPARATORS = ["::", "\t", ";", "|", ","]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool

    @property
    def character(self) -> str:
        """Both parsers take one character, so `::` becomes the unit separator."""
        return "\x1f" if self.separator == "::" else self.separator

    def prepared(self, block: Block) -> bytes:
        data = block.data
        if self.quoted and b'\\"' in data and self._escapes_with_backslash(data):
            # Splitting keeps an escaped backslash from escaping the quote after it.
            data = b"\\".join(part.replace(b'\\"', b'""') for part in data.split(b"\\\\"))
        return data.replace(b"::", b"\x1f") if self.separator == "::" else data

    def _escapes_with_backslash(self, data: bytes) -> bool:
        """As Spark and MySQL do. In standard CSV, a cell cannot go on after such a quote."""
        mark = re.escape(self.separator)
        pattern = rf'(?m)(?:^|{mark})"[^"\n]*\\"(?!"| *(?:{mark}|\r?$))'
        return bool(re.search(pattern.encode(), data))

    def lines(self, block: Block) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.prepared(block)), "utf-8", newline="")

    def rows(self, lines: Iterable[str], *, strict: bool = False) -> csv.Reader:  # type: ignore[name-defined]
        return csv.reader(
            lines,
            delimiter=self.character,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


def read_delimited(upload: Upload, blocks: Iterator[Block]) -> tuple[Layout, Iterator[pa.Table]]:
    csv.field_size_limit(max(csv.field_size_limit(), upload.limits.line_bytes))
    first = next(blocks, Block(b"", 1, 0))
    dialect, head = _choose_dialect(upload, first)
    upload.report.separator = dialect.separator
    layout = lay_out(upload, head)
    if layout.header and any(map(RECBOLE_TYPE.search, layout.header)):
        upload.report.format, dialect = "recbole", Dialect(dialect.separator, quoted=False)
    skipped = sum(map(len, first.data.splitlines(keepends=True)[: layout.start]))
    rest = Block(first.data[skipped:], layout.start + 1, first.lines - layout.start)
    return layout, _batches(upload, layout, dialect, chain([rest], blocks))


def _choose_dialect(upload: Upload, block: Block) -> tuple[Dialect, list[Record]]:
    """The separator that shows a header, or else gives the most rows of one width."""

    def fit(choice: tuple[Dialect, list[Record]]) -> tuple[int, ...]:
        head = choice[1]
        header = find_header(upload, head)
        widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
        width, rows = widths.most_common(1)[0] if widths else (0, 0)
        return 0 if header is None else len(head[header][1]), rows, width

    given = upload.options.separator
    marks = [given] if given else filter(None, [upload.earlier.separator, *SEPARATORS])
    dialects = [Dialect(mark, quoted=mark != "::") for mark in marks]
    best = max(((dialect, _head(dialect, block)) for dialect in dialects), key=fit)
    if not given and not any(fit(best)) and len(id_columns(upload)) > 1:
        return (spaces := Dialect(" ", quoted=True)), _head(spaces, block)
    return best


def _head(dialect: Dialect, block: Block) -> list[Record]:
    head, reader = [], dialect.rows(dialect.lines(block))
    with suppress(csv.Error):  # Reported with its line when the rows are read.
        for cells in reader:
            if any(map(str.strip, cells)):
                head.append((reader.line_num, cells))
            if len(head) == HEAD_ROWS:
                break
    return head


def _batches(
    upload: Upload, layout: Layout, dialect: Dialect, blocks: Iterator[Block]
) -> Iterator[pa.Table]:
    parsed = in_parallel(partial(_parse_regular, layout, dialect), blocks)
    for block, table in parsed:
        if table is None:
            records = _parse_irregular(upload, dialect, block, (block for block, _ in parsed))
            table = layout.table(list(_full_rows(upload, layout, records)))
        yield table


def _parse_regular(layout: Layout, dialect: Dialect, block: Block) -> tuple[Block, pa.Table | None]:
    data, mark = dialect.prepared(block), dialect.character
    if dialect.quoted and b'"' in data and f'{mark} "'.encode() in data:
        return block, None
    # A quote that is still open at the block's end swallows this row, and so shows in the count.
    sentinel = f"-{mark * (layout.width - 1)}\n".encode()
    wanted = [str(at) for at in layout.positions.values()]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data + sentinel),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(layout.width))),
                use_threads=False,
                block_size=len(data) + len(sentinel),
            ),
            pyarrow.csv.ParseOptions(delimiter=mark, quote_char=dialect.quoted and '"'),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return block, None
    if len(table) != block.lines + 1:
        return block, None
    lines = np.arange(block.first_line, block.first_line + block.lines)
    return block, table[:-1].rename_columns(list(layout.positions)).append_column(LINE, [lines])


def _parse_irregular(
    upload: Upload, dialect: Dialect, block: Block, following: Iterator[Block]
) -> Iterator[Record]:
    """The block's rows, and those of the next wherever a row runs on into it."""
    waiting, line = deque(dialect.lines(block)), block.first_line
    taken: list[str] = []

    def feed() -> Iterator[str]:
        size = 0
        while True:
            if not waiting and (more := next(following, None)):
                waiting.extend(dialect.lines(more))
            size = size + len(taken[-1]) if taken else 0
            if not waiting or size > upload.limits.line_bytes:
                raise csv.Error
            taken.append(waiting.popleft())
            yield taken[-1]

    reader = dialect.rows(feed())
    try:
        while waiting:
            cells = next(reader)
            if len(taken) > 1:
                # Two stray quotes must not pass for one cell that holds all the rows between.
                next(dialect.rows(taken, strict=True))
            yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error:
        cause = 'a quote opens here and does not close. Write a quote in a cell as "", not \\".'
        upload.fault(line, None, cause, "malformed_row")
        upload.raise_faults()


def _full_rows(upload: Upload, layout: Layout, records: Iterator[Record]) -> Iterator[Record]:
    needed = max(layout.positions.values(), default=0) + 1
    for line, cells in records:
        # In a full row, white space other than padding is an id, as it is to the other parser.
        blank = PADDING if len(cells) >= needed else None
        if not any(cell.strip(blank) for cell in cells):
            with upload.lock:
                upload.report.empty_rows += 1
        elif len(cells) < needed or any(map(str.strip, cells[layout.width :])):
            cause = (
                f"the row has {len(cells)} cells where the first has {layout.width}. "
                "Quote any cell that holds the separator, and remove notes and totals."
            )
            upload.fault(line, None, cause, "malformed_row")
            if upload.fault_count > SHOWN_FAULTS:
                return
        else:
            yield line, cells
