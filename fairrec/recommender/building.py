"""Give a model and its correction the ids of the dataset that they were fitted to."""

from collections import defaultdict

import numpy as np
import pyarrow.compute as pc

from fairrec.corrections.interface import Correction
from fairrec.data.dataset import Dataset
from fairrec.data.split import Rows
from fairrec.models.interface import TrainableModel
from fairrec.models.top_k import NO_ITEM, Seen
from fairrec.recommender.labels import Catalogue, Users
from fairrec.recommender.recommender import Recommender
from fairrec.recommender.usage import Usage
from fairrec.spec import OUTSIDE


def build_recommender(
    kind: str,
    model: TrainableModel,
    correction: Correction | None,
    seen: Rows,
    dataset: Dataset,
    unfiltered: Dataset,
    usage: Usage | None = None,
) -> Recommender:
    """`dataset` numbers its users and items as the model does.

    Users whom a filter took out of `unfiltered` are not in the model, but what they have seen and
    what they refused still count.
    """
    user_ids, counts, items = dataset.user_ids.to_pylist(), seen.counts, seen.item
    if unfiltered.n_users > dataset.n_users:
        left_out = ~np.asarray(pc.is_in(unfiltered.user_ids, dataset.user_ids))
        rows = left_out[unfiltered.user]
        numbers = pc.index_in(unfiltered.item_ids, dataset.item_ids).fill_null(NO_ITEM)
        user, item = unfiltered.user[rows], np.asarray(numbers)[unfiltered.item[rows]]
        user, item = user[item != NO_ITEM], item[item != NO_ITEM]
        counts = np.append(counts, np.bincount(user, minlength=len(left_out))[left_out])
        items = np.append(items, item)
        user_ids += unfiltered.user_ids.filter(left_out).to_pylist()
    users = Users(user_ids, _refused(correction, dataset, unfiltered))
    popularity = np.bincount(seen.item[seen.positive], minlength=seen.n_items) / seen.n_users
    seen_items = Seen.from_counts(counts, items)
    parts = users, _catalogue(dataset), seen_items, popularity
    return Recommender(kind, model, correction, *parts, usage or Usage())


def build_reranker(correction: Correction | None, dataset: Dataset) -> Recommender:
    """For another system's model, of which there is only the correction."""
    users = Users(dataset.user_ids.to_pylist(), _refused(correction, dataset, dataset))
    nothing = Seen.from_counts(np.zeros(dataset.n_users, int), np.zeros(0, int))
    return Recommender(OUTSIDE, None, correction, users, _catalogue(dataset), nothing, np.zeros(0))


def _refused(
    correction: Correction | None, dataset: Dataset, unfiltered: Dataset
) -> frozenset[str]:
    if not (correction and correction.assumes_consent):
        return frozenset()
    listed = unfiltered.user_table()  # It also has users who refused before their first row.
    refusing = listed["user_id"].filter(pc.invert(listed["allow_inference"]))
    return frozenset(refusing.filter(pc.invert(pc.is_in(refusing, dataset.user_ids))).to_pylist())


def _catalogue(dataset: Dataset) -> Catalogue:
    members = defaultdict(list)
    if (lists := dataset.categories) is not None:
        numbers = pc.list_parent_indices(lists).to_pylist()
        for number, name in zip(numbers, lists.flatten().to_pylist(), strict=True):
            members[name].append(number)
    titles = [None] * dataset.n_items if dataset.titles is None else dataset.titles.to_pylist()
    dates = dataset.available_from, dataset.available_until
    return Catalogue(dataset.item_ids.to_pylist(), titles, dict(sorted(members.items())), *dates)
