"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
lazy import openpyxl

from fairrec.reading.files.layout import HEAD_ROWS, Layout, Record, find_header, id_columns, lay_out
from fairrec.reading.files.upload import Upload, quote

BATCH_ROWS = 2**14
SHEET_ROWS = 2**20


def read_workbook(upload: Upload, stream: IO[bytes]) -> tuple[Layout, Iterator[pa.Table]]:
    upload.report.format = "xlsx"
    with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    sheet = _choose_sheet(upload, book.worksheets)
    upload.report.sheet = sheet.title
    layout = lay_out(upload, _head(upload, sheet))
    return layout, _batches(upload, layout, sheet)


def _choose_sheet(upload: Upload, sheets: list[Any]) -> Any:
    """The one that is named, or else the only one with the right header, or with any rows."""
    given = upload.options.sheet
    if given and given.rpartition("/")[2] == upload.report.sheet:  # It named the file in a zip.
        given = None
    wanted = (given or upload.part).casefold()
    fitting = [sheet for sheet in sheets if sheet.title.casefold() == wanted]
    if not given:
        fitting = [sheet for sheet in sheets if sheet.title == upload.earlier.sheet] or fitting
    if not fitting and not given:
        heads = {sheet: _head(upload, sheet) for sheet in sheets if sheet.sheet_state == "visible"}
        fitting = [sheet for sheet, head in heads.items() if find_header(upload, head) is not None]
        fitting = fitting or [sheet for sheet, head in heads.items() if head] or sheets[:1]
    if len(fitting) != 1:
        titles = ", ".join(quote(sheet.title) for sheet in sheets[:20])
        cause = f"the sheets are {titles}. Name one in the option `sheet`."
        raise upload.refusal("ambiguous_sheet", cause)
    return fitting[0]


def _head(upload: Upload, sheet: Any) -> list[Record]:
    head = list(islice((record for record in _records(upload, sheet) if record[1]), HEAD_ROWS))
    width = max((len(cells) for _, cells in head), default=0)
    # A sheet does not store the empty cells at a row's end. A title stays one cell wide.
    return [(row, cells + [""] * (width - len(cells)) * (len(cells) > 1)) for row, cells in head]


def _batches(upload: Upload, layout: Layout, sheet: Any) -> Iterator[pa.Table]:
    records = islice(_records(upload, sheet), layout.start, None)
    for first in records:
        batch = list(chain([first], islice(records, BATCH_ROWS)))
        table = layout.table(batch)
        for name in layout.positions.keys() & id_columns(upload):
            for (row, _), text in zip(batch, table[name].to_pylist(), strict=True):
                if re.fullmatch(r"\d\.\d{16}e\+\d+", text):
                    cause = "a sheet keeps only 15 digits of a number. Format the ids as text."
                    upload.fault(row, name, cause)
        yield table


def _records(upload: Upload, sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    for row, cells in enumerate(sheet.iter_rows(), 1):
        if row > SHEET_ROWS:
            raise upload.refusal("limit_exceeded", f"a sheet has at most {SHEET_ROWS:,} rows.")
        texts = [_text(cell) for cell in cells]
        while texts and not texts[-1].strip():
            texts.pop()
        upload.check_size(columns=len(texts))
        yield row, texts


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if abs(value) >= 1e15:
        return f"{value:.16e}"
    if value != int(value):
        return str(value)
    # The format 000 shows the number 7 as the id 007.
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return str(int(value)).zfill(digits)
