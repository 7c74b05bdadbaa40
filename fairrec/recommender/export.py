"""Every user's list as one table, made a part at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from fairrec.models.top_k import NO_ITEM, empty_lists
from fairrec.progress import OnProgress, Progress, silent
from fairrec.recommender.recommender import Recommender
from fairrec.recommender.usage import Event
from fairrec.types import Mask

SCHEMA = pa.schema(
    {"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int32(), "score": pa.float64()}
)
_PART_ROWS = 2**17


def all_lists(
    model: Recommender,
    k: int,
    *,
    exclude_seen: bool | None = None,
    allowed: Mask | None = None,
    recent: Mapping[str, Iterable[Event]] | None = None,
    now: float | None = None,
    on_progress: OnProgress = silent,
) -> Iterator[pa.Table]:
    """The lists of all trained users, by user id and then by rank, which starts at 1. Those of
    other users who have `recent` events follow. The arguments are as for `Recommender.recommend`.
    """
    recent, now = recent or {}, time.time() * 1000 if now is None else now
    trained = model.users.ids[: model.n_trained]
    user_ids = trained + sorted(recent.keys() - trained)
    item_ids = pa.array(model.catalogue.ids, pa.string())
    k = min(k, len(item_ids))
    size = max(1, _PART_ROWS // k)
    seen = model.seen if model.excludes_seen(exclude_seen) else None
    listable = model.listable(allowed, now)
    for start in range(0, len(user_ids), size):
        on_progress(Progress(fraction=start / len(user_ids), stage="lists"))
        ids = user_ids[start : start + size]
        items, scores = empty_lists(len(ids), k)
        plain = np.flatnonzero([id_ not in recent for id_ in ids])
        items[plain], scores[plain] = model.corrected.top_k(
            start + plain, k, seen=seen, allowed=listable
        )
        for row in np.setdiff1d(range(len(ids)), plain):
            own = {ids[row]: recent[ids[row]]}
            [answer] = model.recommend(
                own, k, exclude_seen=exclude_seen, recent=own, available=allowed, now=now
            )
            found = answer["items"]
            items[row, : len(found)] = model.catalogue.known(each["item_id"] for each in found)
            scores[row, : len(found)] = [each["score"] for each in found]
        rows, place = listed = (items != NO_ITEM).nonzero()
        owners = pa.array(ids, pa.string()).take(rows)
        yield pa.table(
            [owners, item_ids.take(items[listed]), place + 1, scores[listed]], schema=SCHEMA
        )
