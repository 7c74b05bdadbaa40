"""The table in which served lists and scores are kept, with one row for each list or score."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.reading.options import MAX_ID_LENGTH, PADDING
from fairrec.types import Ints

_IDS, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float64())

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "time": pa.float64(),  # in seconds since 1970
        "draw": pa.float32(),  # uniform from 0 to 1; a sample is the rows with the lowest
        "places": pa.int32(),  # how many items were asked for
        "items": _IDS,  # best first
        "scores": _NUMBERS,  # null where only the list is judged
        "candidates": _IDS,  # what another system's model sent to be re-ranked, or null
        "candidate_scores": _NUMBERS,  # null if their order was the ranking
    }
)


def as_table(rows: Sequence[Sequence[object]]) -> pa.Table:
    """From rows with the values of `SCHEMA`, whose ids are as a caller sent them."""
    columns = zip(*rows, strict=True) if rows else [()] * len(SCHEMA)
    return pa.table(list(map(_column, columns, SCHEMA.types)), SCHEMA)


def pack(table: pa.Table) -> bytes:
    """The table as a compressed Arrow stream."""
    packed = pa.BufferOutputStream()
    with pa.CompressedOutputStream(packed, "zstd") as sink, pa.ipc.new_stream(sink, SCHEMA) as file:
        file.write_table(table)
    content: bytes = packed.getvalue().to_pybytes()
    return content


def unpack(content: bytes) -> pa.Table:
    """The table that `pack` was given."""
    with pa.CompressedInputStream(pa.BufferReader(content), "zstd") as source:
        return pa.ipc.open_stream(source).read_all()


def lengths_of(column: pa.ChunkedArray) -> Ints:
    """How many values each row has in a column of lists."""
    lengths: Ints = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    return lengths


def _column(values: Sequence[object], kind: pa.DataType) -> pa.Array:
    if kind not in (pa.string(), _IDS):
        return pa.array(values, kind)
    try:
        column = pa.array(values, kind)
    except (pa.ArrowTypeError, UnicodeEncodeError):
        column = pa.array(map(_as_text, values), kind)
    if kind != _IDS:
        return _stored(column)
    return pa.ListArray.from_arrays(column.offsets, _stored(column.values), mask=column.is_null())


def _as_text(value: object) -> object:
    """An id may be a whole number, or text that was cut inside a character."""
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return None if value is None else str(value).encode(errors="replace").decode()


def _stored(ids: pa.Array) -> pa.Array:
    """As a dataset holds them. One that is too long for any dataset is cut, and stays unknown."""
    ids = pc.utf8_trim(ids, PADDING)
    if (pc.max(pc.binary_length(ids)).as_py() or 0) <= MAX_ID_LENGTH:
        return ids
    return pc.utf8_slice_codeunits(ids, 0, MAX_ID_LENGTH + 1)
