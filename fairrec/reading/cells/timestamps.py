"""Timestamps, as counts since 1970 or as dates. A time without a zone is taken as UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
lazy import pandas as pd

from fairrec.reading.cells.numbers import Piece, Waiting, parse_numbers
from fairrec.reading.cells.text import as_mask, as_text, distinct, matches
from fairrec.reading.files.upload import Upload, quote
from fairrec.types import Floats, Ints

# Each unit ends where the next would mean 1973, so a column may mix them.
UNITS = {"seconds": 1e11, "milliseconds": 1e14, "microseconds": 1e17, "nanoseconds": 1e20}
SHEET_DAYS = 25_569, 73_051
"""1970 and 2100 as a spreadsheet counts days."""
DECADES, YEAR_10000 = 20 * 365 * 86_400_000, 253_402_300_800_000
DATE_AND_CLOCK = (
    r"(?i)^(?P<date>.{6,20}?)(?:(?:T|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?[\pZ ]*(?P<half>[AP]M)? *(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?)?)?$"
)
CLEAR_DATES = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"]
ORDERS = {"day first": ["%d %m %Y", "%d %m %y"], "month first": ["%m %d %Y", "%m %d %y"]}


def start_timestamps(upload: Upload, cells: pa.ChunkedArray, lines: Ints) -> Piece:
    kinds = [pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        kinds = [pa.timestamp("ms")]
    elif _date_format(upload, cells):
        kinds = []
    for kind in kinds if not cells.null_count else []:
        with suppress(pa.ArrowException):
            safe = not pa.types.is_temporal(cells.type)
            cells[:100].cast(kind, safe=safe)  # A cast that fails still visits every cell.
            values: NDArray[Any] = cells.cast(kind, safe=safe).to_numpy()
            if kind != pa.float64() or (np.abs(values) < UNITS["nanoseconds"]).all():
                return values
    return Waiting(as_text(cells), lines)


def finish_timestamps(upload: Upload, pieces: Sequence[Piece], column: str = "timestamp") -> Ints:
    settled = [_settle_numbers(upload, column, piece) for piece in pieces]
    counts = [p for p in settled if isinstance(p, np.ndarray) and p.dtype.kind != "M" and len(p)]
    low = min((piece.min() for piece in counts), default=0)
    high = max((piece.max() for piece in counts), default=0)
    dates = iter(_read_dates(upload, column, [p for p in settled if isinstance(p, Waiting)]))
    size = sum(len(piece.lines if isinstance(piece, Waiting) else piece) for piece in settled)
    result, row = np.empty(size, np.int64), 0
    for piece in settled:
        if isinstance(piece, Waiting):
            values = np.nan_to_num(next(dates))
        elif piece.dtype.kind == "M":
            values, upload.report.timestamps = piece.astype("M8[ms]").view(np.int64), "dates"
        else:
            values, upload.report.timestamps = _read_counts(upload, piece, low, high)
        result[row : row + len(values)] = values
        row += len(values)
    return result


def _settle_numbers(upload: Upload, column: str, piece: Piece) -> Piece:
    """Text that is mostly numbers is a column of counts with some faults, not one of dates."""
    if not isinstance(piece, Waiting) or _date_format(upload, piece.text):
        return piece
    if matches(piece.text, r"[+-]?[\d,]+(\.\d*)?(e\+?\d+)?").mean() <= 0.5:
        return piece
    values = parse_numbers(piece.text, upload.options.decimal or ".")
    values = np.where(np.isnan(values), parse_numbers(piece.text, ","), values)
    bad = ~(np.abs(values) < UNITS["nanoseconds"])
    cause = "is not a count of seconds or milliseconds, as the rest of the column is."
    upload.fault_cells(bad, piece.text, piece.lines, column, cause)
    return np.where(bad, 0, values)


def _date_format(upload: Upload, cells: pa.Array) -> str | None:
    """The one that is given, or the dataset's own if these cells have its form."""
    options, kept = upload.options, upload.earlier.date_format
    if options.date_format or options.date_order or options.timestamp_unit or not kept:
        return options.date_format
    return None if np.isnan(_strptime(as_text(cells[:100]), [kept])).any() else kept


def _read_counts(
    upload: Upload, values: NDArray[Any], low: float, high: float
) -> tuple[NDArray[Any], str]:
    if unit := upload.options.timestamp_unit:
        return _within_range(upload, _milliseconds(values, unit), unit), unit
    guess, guessed_unit = _guess_counts(values, low, high)
    if not (unit := upload.earlier.timestamp_unit):
        if guessed_unit != "dates":
            upload.settled["timestamp_unit"] = guessed_unit
        return guess, guessed_unit
    # The dataset's unit holds, unless it puts a row decades from the rest and another does not.
    kept, latest = _milliseconds(values, unit), upload.latest or 0
    other = (np.abs(guess - latest) < DECADES) & (np.abs(kept - latest) >= DECADES)
    values = np.where(other, guess, kept)
    return _within_range(upload, values, unit), guessed_unit if other.all() else unit


def _milliseconds(values: NDArray[Any], unit: str) -> Floats:
    if unit == "spreadsheet days":
        values, unit = np.round((values - SHEET_DAYS[0]) * 86_400.0), "seconds"
    milliseconds: Floats = np.round(values * 1000.0 ** (1 - list(UNITS).index(unit)))
    return milliseconds


def _within_range(upload: Upload, milliseconds: NDArray[Any], unit: str) -> NDArray[Any]:
    if (np.abs(milliseconds) >= YEAR_10000).any():
        cause = f"as {unit}, timestamps pass the year 9999. Set the option `timestamp_unit`."
        raise upload.refusal("invalid_value", cause)
    return milliseconds


def _guess_counts(values: NDArray[Any], low: float, high: float) -> tuple[NDArray[Any], str]:
    if SHEET_DAYS[0] <= low and high <= SHEET_DAYS[1]:
        return _milliseconds(values, "spreadsheet days"), "spreadsheet days"
    if low >= 1970_01_01 and high <= 2100_01_01:
        text, codes = distinct(pa.array(values))
        if not np.isnan(days := _strptime(text, ["%Y%m%d"])).any():
            return days[codes], "dates"
    limits = list(UNITS.values())
    unit = int(np.searchsorted(limits, high, "right"))
    if unit == 0 and values.dtype.kind == "i" and low > -limits[0]:
        return values * 1000, "seconds"
    scale = 1000.0 ** (1 - np.searchsorted(limits, np.abs(values), "right"))
    return np.round(values * scale), list(UNITS)[unit]


def _read_dates(upload: Upload, column: str, waiting: list[Waiting]) -> list[Floats]:
    if not waiting:
        return []
    cells = pa.chunked_array([piece.text for piece in waiting], pa.string())
    lines = np.concatenate([piece.lines for piece in waiting])
    text, codes = distinct(cells)
    if pattern := _date_format(upload, cells):
        if order := re.match(r"[^%]*%([dm])[^%]*%[dm]", pattern):
            upload.settled["date_order"] = "day first" if order[1] == "d" else "month first"
        try:
            readings = {pattern: _strptime(text, [pattern])}
        except ValueError, re.error:
            raise upload.refusal(
                "invalid_options", "`date_format` is not a valid strptime format."
            ) from None
    else:
        parts = pc.extract_regex(text, DATE_AND_CLOCK)
        days, day = distinct(pc.struct_field(parts, "date"))
        days, clock = pc.replace_substring_regex(days, "[-./, ]+", " "), _clock(parts)
        readings = {
            f"dates, {order}": _strptime(days, CLEAR_DATES + patterns)[day] + clock
            for order, patterns in ORDERS.items()
            if (upload.options.date_order or upload.earlier.date_order) in (order, None)
        }
    (name, values), *others = sorted(readings.items(), key=lambda entry: np.isnan(entry[1]).sum())
    for _, other in others:
        if np.array_equal(values, other, equal_nan=True):
            name = "dates"
        elif np.array_equal(np.isnan(values), np.isnan(other)):
            row = np.flatnonzero((np.abs(values - other) > 0)[codes])[0]
            cause = (
                f"{quote(cells[row].as_py())} fits with the day first and with the month first. "
                "Set the option `date_order` to `day first` or `month first`."
            )
            upload.fault(int(lines[row]), column, cause, "ambiguous_value")
        else:
            upload.settled["date_order"] = name.removeprefix("dates, ")
    upload.report.timestamps = name
    advice = "Correct it, or set the option `date_order` or `date_format`."
    cause = f"is not a timestamp (read as {name}). {advice}"
    upload.fault_cells(np.isnan(values)[codes], cells, lines, column, cause)
    return np.split(
        values[codes], np.cumsum([len(piece.lines) for piece in waiting[:-1]], dtype=int)
    )


def _clock(parts: pa.StructArray) -> Floats:
    """Milliseconds from midnight in UTC."""

    def number(name: str) -> Floats:
        digits = pc.utf8_lpad(pc.struct_field(parts, name).fill_null(""), 1, "0")
        return np.array(digits.cast(pa.float64()))

    half, hour = pc.struct_field(parts, "half"), number("hour")
    hour = np.where(matches(half, "am|pm"), hour % 12 + 12 * matches(half, "pm"), hour)
    east = np.where(as_mask(pc.equal(pc.struct_field(parts, "sign"), "-")), -1, 1)
    minutes = (
        60 * hour + number("minute") - east * (60 * number("zone_hour") + number("zone_minute"))
    )
    milliseconds: Floats = np.floor(1000 * (60 * minutes + number("second")) + 1e-4)
    return milliseconds


def _strptime(text: pa.Array, patterns: list[str]) -> Floats:
    """Milliseconds by the first pattern that fits, or NaN. Arrow's would accept 31 February."""
    cells, result = text.to_pandas(), np.full(len(text), np.nan)
    for pattern in patterns:
        left = np.isnan(result)
        dates = pd.to_datetime(cells[left], format=pattern, errors="coerce", utc=True)
        moments = dates.dt.tz_localize(None).to_numpy().astype("M8[ms]")
        result[left] = np.where(np.isnat(moments), np.nan, moments.view(np.int64))
    return result
