"""The table in which served lists and scores are kept, with one row for each list or score."""

from collections.abc import Collection, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.reading.options import MAX_ID_LENGTH, PADDING
from fairrec.recommender import PairScore, Recommendations
from fairrec.types import Ints

_IDS, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float64())

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "time": pa.float64(),  # in seconds since 1970
        "draw": pa.float32(),  # uniform from 0 to 1; a sample is the rows with the lowest
        "places": pa.int32(),  # how many items were asked for
        "items": _IDS,  # best first, and only as many as are judged
        "scores": _NUMBERS,  # null where only the list is judged
        "candidates": _IDS,  # what another system's model sent to be re-ranked, or null
        "candidate_scores": _NUMBERS,  # null if their order was the ranking
    }
)
MAX_CANDIDATES = 200
"""Of one re-ranked list, the best so many are kept."""

type Row = tuple[object, ...]
"""The values of `SCHEMA`. The garbage collector soon stops looking at tuples of plain values."""

_item_id, _score = itemgetter("item_id"), itemgetter("score")


def list_row(answer: Recommendations, time: float, draw: float, k: int, kept: int) -> Row:
    """The first `kept` places of a list that was asked for `k`."""
    items = (*map(_item_id, answer["items"][:kept]),)
    return answer["user_id"], time, draw, k, items, None, None, None


def score_row(answer: PairScore, time: float, draw: float) -> Row:
    return answer["user_id"], time, draw, 1, (answer["item_id"],), (answer["score"],), None, None


def reranked_row(
    answer: Recommendations,
    time: float,
    draw: float,
    k: int | None,
    kept: int,
    candidates: Sequence[Any],
    *,
    with_scores: bool,
) -> Row:
    """As `list_row`, for a re-ranked list with the candidates that it was chosen from."""
    items, places = answer["items"][:kept], k or len(candidates)
    scored = bool(candidates) and candidates[0].get("score") is not None
    if len(candidates) > MAX_CANDIDATES:
        best = nlargest(MAX_CANDIDATES, candidates, _score) if scored else candidates
        candidates = best[:MAX_CANDIDATES]
    return (
        answer["user_id"],
        time,
        draw,
        places,
        (*map(_item_id, items),),
        (*map(_score, items),) if with_scores else None,
        (*map(_item_id, candidates),),
        (*map(float, map(_score, candidates)),) if scored else None,
    )


def as_table(rows: Sequence[Row]) -> pa.Table:
    """From rows whose ids are as a caller sent them."""
    columns = zip(*rows, strict=True) if rows else [()] * len(SCHEMA)
    return pa.table(list(map(_column, columns, SCHEMA.types, strict=True)), SCHEMA)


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


def without_users(table: pa.Table, user_ids: Collection[str]) -> pa.Table:
    return table.filter(~pc.field("user_id").isin(list(user_ids))) if user_ids else table


def lengths_of(column: pa.ChunkedArray) -> Ints:
    """How many values each row has in a column of lists."""
    lengths: Ints = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    return lengths


def _column(values: Sequence[object], kind: pa.DataType) -> pa.Array:
    if kind not in (pa.string(), _IDS):
        return pa.array(values, kind)
    try:
        column = pa.array(values, kind)
    except pa.ArrowTypeError, UnicodeEncodeError:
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
