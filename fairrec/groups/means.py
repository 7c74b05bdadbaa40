"""What a belief implies for the groups' means of a per-user statistic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec.groups.belief import Belief
from fairrec.types import Floats


@dataclass(frozen=True)
class Means:
    """The groups' means of one statistic, as a normal distribution."""

    value: Floats
    covariance: Floats

    @cached_property
    def differences(self) -> tuple[Floats, Floats]:
        """For each pair of groups, the absolute difference and its sd."""
        a, b = np.triu_indices(len(self.value), 1)
        variance = self.covariance[a, a] + self.covariance[b, b] - 2 * self.covariance[a, b]
        return np.abs(self.value[a] - self.value[b]), np.sqrt(variance.clip(0))

    @property
    def expected_square(self) -> float:
        """`estimate^2 + sd^2` of the worst pair: what model selection minimises."""
        gap, sd = self.differences
        return float((gap**2 + sd**2).max())


class Averager:
    """Averages per-user statistics over each group, with users weighted as given."""

    def __init__(self, belief: Belief, weight: Floats) -> None:
        self.belief = belief
        totals = weight @ belief.probability
        self.leverage = weight[:, None] / np.where(totals > 0, totals, np.inf)
        """Users by groups: a user's weight in the group's mean, if the user is in it."""
        self.shares = self.leverage * belief.probability

    def __call__(self, statistic: Floats) -> Means:
        value = statistic @ self.shares
        covariance = np.zeros((len(value), len(value)))
        for doubt, (leverage, p, slopes) in zip(self.belief.sources, self._doubts, strict=True):
            # To first order, user u being in group k moves that group's mean by pull[u, k].
            pull = leverage * (statistic[doubt.users, None] - value)
            expected = pull * p
            covariance += np.diag(np.einsum("uk,uk->k", pull, expected)) - expected.T @ expected
            own = np.einsum("uk,ukf->kf", expected, doubt.covariates)
            jacobian = (np.eye(len(value))[:, :, None] * own).reshape(len(value), -1)
            root = (jacobian - expected.T @ slopes) @ doubt.spread
            covariance += root @ root.T
        return Means(value, covariance)

    @cached_property
    def _doubts(self) -> list[tuple[Floats, Floats, Floats]]:
        parts = []
        for doubt in self.belief.sources:
            p = self.belief.probability[doubt.users]
            slopes = (p[:, :, None] * doubt.covariates).reshape(len(p), -1)
            parts.append((self.leverage[doubt.users], p, slopes))
        return parts

    def gap_form(self, basis: Floats) -> Floats:
        """The matrix `G` for which `x' G x` is the expected spread of the group means of
        `basis @ x`: the squared gap's expectation, for two groups."""
        means = self.shares.T @ basis
        return _spread_form(means[:, None, :])

    def doubt_form(self, basis: Floats) -> Floats:
        """The same for the gap's variance. The columns of `basis` must be centred."""
        form = np.zeros((basis.shape[1],) * 2)
        n_groups = self.shares.shape[1]
        for doubt, (leverage, p, slopes) in zip(self.belief.sources, self._doubts, strict=True):
            columns, expected = basis[doubt.users], leverage * p
            own = (leverage * expected - expected**2).sum(axis=1)
            common = (leverage * expected).sum(axis=1) - expected.sum(axis=1) ** 2
            form += columns.T @ (columns * (2 * (own - common / n_groups))[:, None])
            roots = []
            for k in range(n_groups):
                pulled = columns * expected[:, k, None]
                jacobian = -(slopes.T @ pulled).reshape(n_groups, -1, basis.shape[1])
                jacobian[k] += doubt.covariates[:, k].T @ pulled
                roots.append(doubt.spread.T @ jacobian.reshape(-1, basis.shape[1]))
            form += _spread_form(np.array(roots))
        return form


def _spread_form(effects: Floats) -> Floats:
    """Twice the sum of squares about the groups' average; `effects` is groups by any by basis."""
    centred = (effects - effects.mean(axis=0)).reshape(-1, effects.shape[2])
    return 2 * centred.T @ centred
