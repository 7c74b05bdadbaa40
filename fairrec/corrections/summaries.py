"""Summaries of users' histories, from which a stored correction predicts their groups.

The prediction for one person is never stored. A correction keeps each user's summary, which does
not depend on any answer, and a few weights that all users of a fold share.
"""

from dataclasses import dataclass

import numpy as np

from fairrec.data.components import history_components
from fairrec.groups.membership import Membership, one_hot
from fairrec.requirements import Target
from fairrec.types import Floats, Ints, Mask

FOLDS = 10
RIDGE = 4.0


@dataclass(frozen=True)
class Summaries:
    users: Floats
    """Each ends in 1. The histories of users without consent are not read."""
    items: Floats
    """What a liked item adds to a summary, followed by the item's weight in a history."""
    fold: Ints
    """Drawn at random for every user, so it does not show who disclosed."""

    def group_weights(self, membership: Membership, consent: Mask) -> Floats:
        """Folds by summary by groups: a ridge regression for each group's probability. A fold's
        weights come from the other folds' answers, so nobody's answer shapes their own view."""
        learned_from = membership.labelled & consent
        weights = np.zeros((FOLDS, self.users.shape[1], membership.n_groups))
        weights[:, -1] = membership.shares
        if not learned_from.any():
            return weights
        centre = self.users[consent, :-1].mean(axis=0, dtype=np.float64)
        inputs, fold = self.users[learned_from, :-1] - centre, self.fold[learned_from]
        answers = one_hot(membership.group[learned_from], membership.n_groups) - membership.shares
        ridge = RIDGE * max(float(inputs.var(axis=0).sum()), 1e-12) * np.eye(len(centre))
        folds = [(inputs[fold == each], answers[fold == each]) for each in range(FOLDS)]
        grams = np.array([x.T @ x for x, _ in folds])
        moments = np.array([x.T @ y for x, y in folds])
        for held_out in range(FOLDS):
            others = np.arange(FOLDS) != held_out
            slopes = np.linalg.solve(grams[others].sum(axis=0) + ridge, moments[others].sum(axis=0))
            weights[held_out] += np.vstack([slopes, -centre @ slopes])
        return weights


def common_consent(targets: list[Target]) -> Mask:
    """The users whose correction may use a prediction of their groups."""
    masks = [target.group_model.membership.consent for target in targets]
    consent: Mask = np.all([mask for mask in masks if mask.any()] or masks, axis=0)
    return consent


def summarise(targets: list[Target], consent: Mask, components: int) -> Summaries:
    context, seed = targets[0].criterion.context, targets[0].criterion.spec.seed
    histories = context.histories.where(consent[context.histories.user])
    fold = np.random.default_rng([seed, 7]).integers(FOLDS, size=len(consent), dtype=np.int8)
    ones = np.ones((len(consent), 1), np.float32)
    if not len(histories):
        return Summaries(ones, np.zeros((histories.n_items, 1), np.float32), fold)
    found = history_components(histories, components, seed)
    items = np.column_stack([found.items * found.rarity[:, None], found.rarity])
    return Summaries(np.hstack([found.users, ones]), items, fold)
