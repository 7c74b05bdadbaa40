"""Numbers, with a decimal point or comma.

A batch of plain numbers is converted at once. Any other waits as text until the whole column is
known, because a cell far below may settle how `1,234` or `01/02/2024` is to be read.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairrec.reading.cells.text import as_mask, as_text, distinct, matches, normalized
from fairrec.reading.files.upload import Upload, quote
from fairrec.types import Floats, Ints, Mask

LARGEST = 1e30
EMPTY = r"|null|none|nan|#?n/?a|<na>|\\n|-"
GROUPED_BY_POINT = r"[+-]?[1-9]\d?\d?(\.\d\d\d)+"


@dataclass(frozen=True)
class Waiting:
    text: pa.Array
    lines: Ints
    is_text: bool = True
    """False for typed numbers with gaps, whose decimal mark is known."""


type Piece = NDArray[Any] | Waiting


def start_numbers(upload: Upload, cells: pa.ChunkedArray, lines: Ints, dtype: type) -> Piece:
    mark = upload.options.decimal or upload.earlier.decimal
    if not pa.types.is_string(cells.type) or mark == "." or not (mark or _may_be_grouped(cells)):
        with suppress(pa.ArrowException):
            values: Floats = cells.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy()
            if not len(values) or -LARGEST < values.min() <= values.max() < LARGEST:
                return values
    return Waiting(as_text(cells), lines, is_text=not is_numeric(cells.type))


def finish_numbers(upload: Upload, column: str, pieces: Sequence[Piece], dtype: type) -> Floats:
    """An empty rating is NaN. Any other empty cell is a fault."""
    waiting = [piece for piece in pieces if isinstance(piece, Waiting) and piece.is_text]
    mark = upload.options.decimal or _decimal_mark(upload, column, waiting)
    parts: list[Floats] = [np.empty(0, dtype)]
    for piece in pieces:
        if isinstance(piece, Waiting):
            text, codes = distinct(piece.text)
            values = parse_numbers(text, mark if piece.is_text else ".")
            values[matches(text, "true|yes|t|y")] = 1
            values[matches(text, "false|no|f|n")] = 0
            bad = np.isnan(values) & ~(matches(text, EMPTY) & (column == "rating"))
            if bad.any():
                _report_faults(upload, column, piece, bad[codes])
            elif upload.first_unrated is None and np.isnan(values).any():
                upload.first_unrated = int(piece.lines[np.isnan(values)[codes].argmax()])
            piece = values[codes].astype(dtype)
        parts.append(piece)
    return np.concatenate(parts)


def is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


def parse_numbers(text: pa.Array, mark: str) -> Floats:
    """NaN where a cell is no number with this decimal mark. The other mark groups thousands."""
    point, grouping = (r"\.", "[, ']") if mark == "." else (",", "[. ']")
    text = pc.replace_substring(normalized(text, "NFKC"), "\u2212", "-")
    whole = rf"\d+|[1-9]\d?\d?({grouping}\d\d\d)+"
    fits = matches(text, rf"[+-]?(({whole})({point}\d*)?|{point}\d+)(e[+-]?\d+)?")
    plain = pc.replace_substring(pc.replace_substring_regex(text, grouping, ""), ",", ".")
    values: Floats = pc.if_else(fits, plain, "nan").cast(pa.float64()).to_numpy()
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def _report_faults(upload: Upload, column: str, piece: Waiting, bad: Mask) -> None:
    huge = bad & matches(piece.text, r"[+-]?(\d+([.,]\d*)?e\+?\d+|\d{30,}|inf|infinity)")
    cause = "is no number."
    if bad.mean() > 0.5:
        cause += " If the column holds something else, skip it with the option `rename`."
    upload.fault_cells(bad & ~huge, piece.text, piece.lines, column, cause)
    upload.fault_cells(huge, piece.text, piece.lines, column, f"is beyond {LARGEST:g}.")


def _may_be_grouped(text: pa.ChunkedArray) -> bool:
    """A quick look for `1.250`, which most columns end at its first or second step."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) < len("1.250"):
        return False
    if not matches(text[:1000], rf"[^.]*|{GROUPED_BY_POINT}").all():
        return False
    return bool(pc.any(pc.match_substring(text, ".")).as_py())


def _decimal_mark(upload: Upload, column: str, waiting: list[Waiting]) -> str:
    """The mark that more cells fit. Where all fit both, the dataset's own, or else a fault."""
    text = pc.unique(pa.chunked_array([piece.text for piece in waiting], pa.string()))
    point, comma = parse_numbers(text, "."), parse_numbers(text, ",")
    if lead := int(np.isnan(point).sum() - np.isnan(comma).sum()):
        upload.settled["decimal"] = "," if lead > 0 else "."
        return "," if lead > 0 else "."
    doubtful = text.filter(np.abs(point - comma) > 0)
    if not matches(doubtful, ".*,.*").any() and not upload.report.separator:
        return "."  # As JSON and workbooks write their own numbers.
    if upload.earlier.decimal:
        return upload.earlier.decimal
    # Three decimals are usual. But a program that writes 1.250 also writes 2.000, never 2.
    uneven = matches(doubtful, ".*0").any() and matches(text, r"[+-]?[1-9]\d*").any()
    if uneven or upload.report.separator == ";" or matches(doubtful, ".*,.*").any():
        for piece in waiting:
            if len(rows := np.flatnonzero(as_mask(pc.is_in(piece.text, doubtful)))):
                cell = quote(piece.text[rows[0]].as_py())
                cause = f'{cell} can be read two ways. Set the option `decimal` to "," or ".".'
                upload.fault(int(piece.lines[rows[0]]), column, cause, "ambiguous_value")
                break
    return "."
