"""What the live model can add to a record: the scores before its correction, and what users who
disclosed their group would have been served had they refused inference.

Users who refuse are corrected less, or not at all. Their groups are unknown, so the gap among them
can be seen only through others who are treated like them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.monitoring import records
from fairrec.monitoring.sample import Sample
from fairrec.output import Scores
from fairrec.recommender import Recommender

MAX_ROWS = 20_000


def uncorrected(scores: Scores, model: Recommender, dataset: Dataset) -> Scores:
    """The same pairs' scores from the base model, which are the better evidence of groups."""
    if model.model is None or model.correction is None:
        return scores
    ids = dataset.user_ids.take(scores.rows.user), dataset.item_ids.take(scores.rows.item)
    pairs = zip(*(each.to_pylist() for each in ids), strict=True)
    found = replace(model, correction=None).score(pairs)
    return replace(scores, values=np.array([each["score"] for each in found]))


def if_refused(sample: Sample, model: Recommender, disclosed: pa.Array, k: int) -> Sample:
    """The requests of the `disclosed` users, answered again without their consent.

    The callers' filters are not recorded, so a trained model chooses among the items that anyone
    was shown.
    """
    table = sample.of_users(disclosed).table
    table = table.take(np.random.default_rng(0).permutation(len(table))[:MAX_ROWS])
    user_ids = table["user_id"].unique().to_pylist()
    refusing = model.without_consent(user_ids)
    if model.model is None:
        rows = [_reranked(refusing, row) for row in table.to_pylist() if row["candidates"]]
        return Sample(records.as_table(rows))
    if table["scores"].null_count < len(table):
        pairs = [(row["user_id"], item) for row in table.to_pylist() for item in row["items"]]
        return Sample.of_scores(refusing.score(pairs))
    shown = sample.item_ids.unique().to_pylist()
    return Sample.of_lists(refusing.recommend(user_ids, k, candidates=shown), k)


def _reranked(model: Recommender, row: dict[str, Any]) -> records.Row:
    items: list[Any] = [{"item_id": item_id} for item_id in row["candidates"]]
    for item, score in zip(items, row["candidate_scores"] or (), strict=False):
        item["score"] = score
    k = len(row["items"])
    [result] = model.rerank([{"user_id": row["user_id"], "items": items}], k)
    return records.reranked_row(result, 0.0, 0.0, k, k, items, with_scores=True)
