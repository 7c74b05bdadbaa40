"""One requirement's part in the correction of lists: its features, and the gaps in their means."""

import numpy as np
from scipy.sparse import csr_array

from fairrec.corrections.selection import Gaps
from fairrec.criteria.interface import Features, ListCriterion
from fairrec.groups.means import Averager
from fairrec.groups.membership import one_hot
from fairrec.output import Lists
from fairrec.requirements import Target
from fairrec.types import Floats, Ints, Mask


class Goal:
    def __init__(
        self, target: Target, lists: Lists, weight: Floats, consent: Mask, stand_ins: Ints
    ) -> None:
        """`weight` is each list's. `stand_ins` are the lists of some users who disclosed."""
        criterion, membership = target.criterion, target.group_model.membership
        if not isinstance(criterion, ListCriterion):
            raise TypeError("A correction of lists meets requirements about lists.")
        nothing = Features(csr_array((criterion.context.catalogue.n_items, 0)), 1.0)
        self.described = criterion.features(lists) or nothing
        self.unit = self.described.bound
        self.features: csr_array = self.described.values / self.unit

        user, means = lists.user, lists.means(self.features).toarray()
        by_user = np.bincount(user, weight, lists.n_users).astype(np.float64)
        belief = target.group_model.belief_for(np.where(by_user[:, None] > 0, means, np.nan))

        def shares(users: Mask) -> Floats:
            """Lists by groups: each list's expected weight in each group's mean among `users`."""
            parts = (weight * users[user])[:, None] * belief.probability[user]
            found: Floats = parts / parts.sum(axis=0).clip(1e-12)
            return found

        movable, refused = shares(consent), membership.not_inferred
        self.contrast = movable - movable.mean(axis=1, keepdims=True)
        self._shares, self._refused = shares(~refused), by_user @ refused / max(by_user.sum(), 1e-9)
        members = one_hot(membership.group[user[stand_ins]], membership.n_groups)
        members *= weight[stand_ins, None]
        self._stand_in_shares = members / members.sum(axis=0).clip(1e-12)
        self._pairs = np.triu_indices(membership.n_groups, 1)
        noise = (self._stand_in_shares**2).sum(axis=0)
        self._stand_in_noise = noise[self._pairs[0]] + noise[self._pairs[1]]

        averager = Averager(belief, by_user * ~refused)
        sds = [averager(column).differences[1] for column in means.T]
        self._sds = np.reshape(sds, (means.shape[1], len(self._stand_in_noise)))

    def measure(self, means: Floats, if_refused: Floats) -> tuple[Gaps, Floats]:
        """The gaps of all users' lists, from each list's `means`; and each feature's gap beyond
        noise among the stand-ins, from their means had they refused inference."""
        first, second = self._pairs
        others, refusers = (
            by_group[:, first] - by_group[:, second]
            for by_group in (means.T @ self._shares, if_refused.T @ self._stand_in_shares)
        )
        spread = if_refused.var(axis=0) if len(if_refused) else np.zeros(if_refused.shape[1])
        noise = np.sqrt(np.outer(spread, self._stand_in_noise))
        size = np.abs((1 - self._refused) * others + self._refused * refusers)
        sd = np.hypot((1 - self._refused) * self._sds, self._refused * noise)
        return Gaps(size.ravel(), sd.ravel()), (np.abs(refusers) - noise).max(axis=1).clip(0)
