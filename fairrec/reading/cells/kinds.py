"""The column that says what kind of event each row is."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data.kinds import MAX_KIND_LENGTH, MAX_KINDS, kind_name
from fairrec.reading.cells.answers import is_blank
from fairrec.reading.cells.text import as_mask, distinct
from fairrec.reading.files.upload import Upload, quote
from fairrec.types import Ints


def read_kinds(upload: Upload, cells: pa.ChunkedArray, lines: Ints) -> pa.DictionaryArray:
    """Each in its one spelling. An empty cell is an event of the plain kind."""
    text, codes = distinct(cells)
    check_kind_count(upload, len(text) // 10)  # Spelling them all would take long.
    if (long := as_mask(pc.greater(pc.utf8_length(text), MAX_KIND_LENGTH))).any():
        cause = f"is longer than the limit of {MAX_KIND_LENGTH} characters for a kind of event."
        upload.fault_cells(long[codes], text.take(codes), lines, "event", cause)
    names = [kind_name(cell) for cell in pc.if_else(is_blank(text), "", text).to_pylist()]
    return pa.DictionaryArray.from_arrays(codes.astype(np.int16), pa.array(names, pa.string()))


def check_kind_count(upload: Upload, count: int) -> None:
    if count > MAX_KINDS:
        raise upload.refusal(
            "limit_exceeded",
            f"{quote(upload.report.columns['event'])} should hold kinds of event, such as view or "
            f"purchase, and a dataset can have at most {MAX_KINDS} of them. If it holds something "
            "else, skip it with the option `rename`.",
        )
