"""A simulated site whose true gap is known, and the lists that it serves to whoever comes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED
from fairrec.data.sample import LEANING, sample_dataset
from fairrec.monitoring import records
from fairrec.monitoring.sample import Sample
from fairrec.spec import AuditSpec
from tests.logs import gender, items_in
from tests.runs import with_attribute

K = 10
SPEC = AuditSpec(attribute="gender", criterion="exposure", tolerance=0.03, assume_consent=True)


class Site:
    """Each list is drawn anew from its user's own mix of categories, and some users come far more
    often than others. Over all visits, the most uneven category's gap is exactly `gap`."""

    def __init__(self, gap, users=4000, disclosed=1.0, seed=0):
        full = sample_dataset(users=users, items=240, rows_per_user=30, disclosed=1, seed=seed)
        self.random, self.group = np.random.default_rng(seed), gender(full)
        self.pools = np.array([items_in(full, name)[:K] for name in LEANING])
        self.rate = self.random.lognormal(-0.5, 1, users)
        own = np.zeros((users, len(LEANING)))
        np.add.at(own, (full.user, full.item % 24 // 3), 1)
        own /= own.sum(axis=1, keepdims=True)
        means = np.array([np.average(own, 0, self.rate * (self.group == g)) for g in (0, 1)])
        # Scaling each user's mix by group leaves users as different from each other as they were.
        wanted = means.mean(axis=0) + (means - means.mean(axis=0)) * gap / np.ptp(means, 0).max()
        for _ in range(30):
            own *= (wanted / means)[self.group]
            own /= own.sum(axis=1, keepdims=True)
            means = np.array([np.average(own, 0, self.rate * (self.group == g)) for g in (0, 1)])
        self.mix, self.gap = own, np.ptp(means, 0).max()
        stated = np.where(self.random.random(users) < disclosed, self.group, UNDISCLOSED)
        consent = np.full(users, ALLOWED if disclosed < 1 else REFUSED)  # which skips a classifier
        self.dataset = replace(with_attribute(full, stated), consent=consent)

    def visit(self, lists):
        """The users and the items of about so many lists."""
        counts = self.random.poisson(self.rate * lists / self.rate.sum())
        user = np.arange(len(counts)).repeat(counts)
        draws = self.random.random((len(user), K, 1))
        category = (draws > self.mix[user].cumsum(axis=1)[:, None, :-1]).sum(axis=2)
        return user, self.pools[category, np.arange(K)]

    def true_gap(self, user, items):
        """Of these lists, counted directly."""
        shares = np.array([np.isin(items, pool).mean(axis=1) for pool in self.pools])
        women = self.group[user] == 0
        return np.abs(shares[:, women].mean(axis=1) - shares[:, ~women].mean(axis=1)).max()

    def sample(self, user, items, share=1.0):
        """`items` is padded with -1."""
        listed = items >= 0
        ids = self.dataset.item_ids.take(items[listed]).cast(pa.string())
        columns = {
            "user_id": self.dataset.user_ids.take(user),
            "time": np.zeros(len(user)),
            "draw": self.random.random(len(user), np.float32),
            "places": np.full(len(user), K),
            "items": pa.ListArray.from_arrays(np.append(0, listed.sum(axis=1).cumsum()), ids),
        }
        empty = {field.name: pa.nulls(len(user), field.type) for field in records.SCHEMA}
        table = pa.table(empty | columns).cast(records.SCHEMA)
        return Sample.of_batches([table], len(user), share)
