"""The dates between which an item is available. Unlike a timestamp, they may be empty."""

import numpy as np
import pyarrow as pa

from fairrec.reading.cells.answers import is_blank
from fairrec.reading.cells.text import as_text, matches
from fairrec.reading.cells.timestamps import finish_timestamps, start_timestamps
from fairrec.reading.files.upload import Upload
from fairrec.types import Ints

NO_LIMIT = r"none|never|always|-?infinity|9999-.*|0000-00-00.*|0001-01-01.*"
"""Databases write "no limit" as their first or last date."""


def read_dates(upload: Upload, name: str, cells: pa.ChunkedArray, lines: Ints) -> pa.Array:
    """Milliseconds since 1970, or null for no limit."""
    text = as_text(cells)
    given = ~(is_blank(text) | matches(text, NO_LIMIT))
    moments = np.zeros(len(cells), np.int64)
    if given.any():
        cells = cells if pa.types.is_temporal(cells.type) else pa.chunked_array([text])
        piece = start_timestamps(upload, cells.filter(given), lines[given])
        moments[given] = finish_timestamps(upload, [piece], name)
        # The file's other column of dates is written in the same way.
        upload.earlier = upload.conventions()
    return pa.array(moments, mask=~given)
