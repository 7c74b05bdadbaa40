"""Recorded requests for re-ranking, in the form that a correction is fitted to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.monitoring.records import lengths_of


def as_candidates(served: pa.Table) -> pa.Table:
    """One row for each candidate, as `read_scores` gives them, from a table of records.

    They have a `score` if every request had scores, and otherwise a `rank`. Of an item that a
    request named twice, the better place is kept.
    """
    lengths = lengths_of(served["candidates"])
    request = np.arange(len(served)).repeat(lengths)
    starts = (lengths.cumsum() - lengths)[request]
    scored = (lengths_of(served["candidate_scores"]) > 0)[request]
    score = (starts - np.arange(len(request))).astype(np.float64)
    score[scored] = pc.list_flatten(served["candidate_scores"]).to_numpy()
    order = np.lexsort((-score, request))
    table = pa.table(
        {
            "user_id": served["user_id"].take(request),
            "item_id": pc.list_flatten(served["candidates"]).take(order),
            "request_id": pa.array(request).cast(pa.string()),
            "timestamp": (1000 * served["time"].to_numpy()).astype(np.int64)[request],
        }
    )
    place = np.arange(len(request))
    pairs = table.append_column("place", [place]).group_by(["request_id", "item_id"])
    firsts = np.sort(pairs.aggregate([("place", "min")])["place_min"].to_numpy())
    name, values = ("score", score[order]) if scored.all() else ("rank", place - starts + 1)
    return table.append_column(name, [values]).take(firsts)
