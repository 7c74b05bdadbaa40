"""Stand-ins for categories, so that the whole catalogue is judged where items have none."""

import numpy as np
from scipy.sparse import csr_array
lazy from sklearn.cluster import kmeans_plusplus
lazy from sklearn.preprocessing import normalize

from fairrec.data.split import Rows
from fairrec.groups.membership import Membership
from fairrec.types import Floats, Ints
lazy from fairrec.data.components import history_components

CLUSTERS = 12
FOLDS = 5


def clusters(histories: Rows, n_items: int, seed: int) -> tuple[Ints, Ints]:
    """Clusters of items that the same users choose: each item's (-1 for an item with no rows),
    and each cluster's most popular item."""
    popularity = np.bincount(histories.item, minlength=n_items)
    items = np.flatnonzero(popularity)
    # The first component is popularity itself.
    points = normalize(history_components(histories, CLUSTERS + 1, seed).items[items, 1:])
    count, weight = min(CLUSTERS, len(items)), popularity[items]
    centres, _ = kmeans_plusplus(points, count, sample_weight=weight, random_state=seed)
    for _ in range(10):
        nearest = (points @ centres.T).argmax(axis=1)
        centres = normalize((nearest == np.arange(count)[:, None]) * weight @ points)
    by_popularity = np.argsort(-weight, kind="stable")
    used, first = np.unique(nearest[by_popularity], return_index=True)
    cluster = np.full(n_items, -1)
    cluster[items] = np.searchsorted(used, nearest)
    return cluster, items[by_popularity[first]]


def leaning_shares(places: csr_array, learned_from: csr_array, membership: Membership) -> Floats:
    """Users by groups: the share of a user's lists in the columns of `places`, which are items or
    categories, that the group gets more of than the other groups do.

    The gap in that share measures how far the groups' distributions are apart, along
    lines that no cluster follows. Each user's sets come from the disclosed users of other folds,
    since sets that were chosen on the same lists would show a gap in pure noise.
    """
    n_users, n_groups = places.shape[0], membership.n_groups
    fold = np.random.default_rng(0).permutation(n_users) % FOLDS
    shares = np.zeros((n_users, n_groups))
    for held_out in range(FOLDS):
        others = np.flatnonzero(membership.disclosed & (fold != held_out))
        member = np.ones(len(others)), (membership.group[others], others)
        totals = (csr_array(member, (n_groups, n_users)) @ learned_from).toarray()
        means = totals / totals.sum(axis=1, keepdims=True).clip(1e-9)
        leans = means > means.mean(axis=0) * (1 + 1e-9)
        users = np.flatnonzero(fold == held_out)
        shares[users] = places[users] @ leans.T.astype(np.float64)
    return shares
