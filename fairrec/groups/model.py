"""Everything that is known or may be guessed about groups, in one place."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairrec.data.dataset import UNDISCLOSED
from fairrec.data.split import Rows
from fairrec.groups.belief import Belief, BeliefFitter
from fairrec.groups.classifier import read_histories
from fairrec.groups.membership import Membership, one_hot
from fairrec.groups.naming import renumbered
from fairrec.groups.reconstruction import (
    Reconstruction,
    flipped_guesses,
    guess_groups,
    no_reconstruction,
    reconstruct,
)
from fairrec.results import MIN_GROUP_USERS
from fairrec.spec import AuditSpec
from fairrec.types import Floats, Ints


@dataclass(frozen=True)
class GroupModel:
    membership: Membership
    reconstruction: Reconstruction
    activity: Ints
    """Each user's number of rows."""
    seed: int
    positivity: Floats | None = None
    """The share of each user's rows that are positive, NaN without a row."""
    tastes: Floats | None = None
    """The histories' first principal components, with a column for each user who consented."""

    def beliefs(self, statistic: Floats) -> tuple[Belief, Belief]:
        """The belief that gives the estimate, and an alternative that the interval must also
        cover."""
        return self.fitter.pair(statistic)

    def belief_for(self, statistics: Floats) -> Belief:
        """One belief for many statistics at once: users by columns, NaN where a user has none."""
        return self.fitter.for_all(statistics)

    def truth(self, stated: Membership | None) -> Ints | None:
        """Every user's group as numbered here, negative if left out. None unless all are known."""
        if stated is None or not (stated.disclosed | stated.left_out).all():
            return None
        return _in_numbering_of(self.membership, stated)

    @cached_property
    def fitter(self) -> BeliefFitter:
        positivity = np.zeros(len(self.activity)) if self.positivity is None else self.positivity
        return BeliefFitter(
            self.membership, self.reconstruction, self.activity, positivity, self.tastes
        )

    def random_groups(self) -> Ints:
        """A group for each user, drawn by the disclosed shares and from nothing about the user."""
        random = np.random.default_rng([self.seed, 4])
        membership = self.membership
        drawn = random.choice(membership.n_groups, len(self.activity), p=membership.shares)
        return np.where(membership.left_out, UNDISCLOSED, drawn)


def learn_groups(rows: Rows, stated: Membership, spec: AuditSpec) -> GroupModel:
    """Hide the `stated` groups that `spec.simulate` asks to hide, and then infer the groups of
    the undisclosed users who consented."""
    simulate = spec.simulate
    membership = stated.simulated(simulate, spec.seed) if simulate else stated
    membership = membership.without_rare_groups()
    if membership.sizes(membership.labelled).min() < MIN_GROUP_USERS:
        membership = replace(membership, consent=np.zeros_like(membership.consent))
    if not membership.consent.any():
        return GroupModel(membership, no_reconstruction(membership), rows.counts, spec.seed)
    if simulate and simulate.flip_ratio is not None:
        guess = flipped_guesses(
            _in_numbering_of(membership, stated), membership, simulate.flip_ratio, spec.seed
        )
        logits, tastes = one_hot(guess, membership.n_groups), None
    else:
        logits, tastes = read_histories(rows, membership, spec.seed)
        guess = guess_groups(logits, membership, rows.counts)
    reconstruction = reconstruct(logits, guess, membership, rows.counts)
    positivity = rows.where(rows.positive).counts / np.where(rows.counts > 0, rows.counts, np.nan)
    return GroupModel(membership, reconstruction, rows.counts, spec.seed, positivity, tastes)


def _in_numbering_of(membership: Membership, stated: Membership) -> Ints:
    numbers = {name: number for number, name in enumerate(membership.names)}
    return renumbered(stated.group, [numbers.get(name, UNDISCLOSED) for name in stated.names])
