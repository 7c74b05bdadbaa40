"""Each group's mean of a per-user statistic, given each user's probability of each group."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairrec.groups.belief import Belief
from fairrec.groups.refusers import Link, Refusers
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

    def least_ratios(self, z: float) -> Floats:
        """Groups by groups: Fieller's lower bound, at `z` sds, of one mean over another.

        Unlike a bound on the logarithm, it holds for a mean at or near zero.
        """
        a, b, shared = self.value[:, None], self.value, z**2 * self.covariance
        of_b = shared.diagonal()
        of_a = of_b[:, None]
        square = a**2 * of_b + b**2 * of_a - 2 * a * b * shared - of_a * of_b + shared**2
        below = a * b - shared + np.sqrt(square.clip(0))
        above = (a**2 - of_a).clip(0)
        ratios: Floats = np.where(above > 0, np.inf, np.zeros_like(below))
        np.divide(above, below, out=ratios, where=below > 0)
        np.fill_diagonal(ratios, 1)
        return ratios


class Averager:
    """Averages per-user statistics over each group, with users weighted as given."""

    def __init__(self, belief: Belief, weight: Floats, evidence: Floats | None = None) -> None:
        """The gap among users who refused is estimated from the disclosed users. If `weight`
        leaves those out, `evidence` gives their weights for that estimate."""
        self._belief = belief
        self._evidence = belief.stand_ins * (weight if evidence is None else evidence)
        totals = weight @ belief.probability
        totals[totals == 0] = np.inf
        self._weight, self._totals = weight, totals
        self._leverage = weight[belief.membership.inferred] / totals[:, None]
        """Groups by inferred users: a user's weight in a group's mean, if in that group."""
        counted = weight[belief.membership.not_inferred].any()
        self._refusers = Refusers(belief.membership, weight, totals) if counted else None

    @cached_property
    def shares(self) -> Floats:
        """Users by groups: each user's expected weight in each group's mean."""
        shares: Floats = self._weight[:, None] * self._belief.probability / self._totals
        return shares

    def __call__(self, statistic: Floats, *, if_refused: Floats | None = None) -> Means:
        """`if_refused` is what the statistic would be had each user been treated as one without
        consent, or NaN. Only disclosed users' values are read."""
        value = (statistic * self._weight) @ self._belief.probability / self._totals
        covariance = np.zeros((len(value), len(value)))
        if self._refusers:
            own = Link.measure(self._belief.membership, statistic, self._evidence)
            link = self._link(own, if_refused)
            hidden = self._refusers.hidden_variance(statistic, max(own.sd, link.sd))
            value = value + self._refusers.shift(statistic, link)
            covariance += self._refusers.covariance(statistic, value, link.variance + hidden)
        if posterior := self._belief.posterior:
            # To first order, user u being in group k moves that group's mean by pull[k, u].
            pull = self._leverage * (statistic[posterior.users] - value[:, None])
            expected = pull * posterior.probability
            covariance += np.diag(np.vecdot(pull, expected)) - expected @ expected.T
            root = posterior.root(pull, np.arange(len(value)))
            covariance += root @ root.T
        return Means(value, covariance)

    def _link(self, link: Link, if_refused: Floats | None) -> Link:
        membership, fitted = self._belief.membership, self._belief.link
        if if_refused is not None:
            return Link.measure(membership, if_refused, self._evidence)
        if fitted is None:
            return link
        # A correction that closed the gap among disclosed users may have left the others' open.
        closed = max(0.0, float(np.ptp(fitted.deviation) - np.ptp(link.deviation)))
        return replace(link, variance=link.variance + closed**2 / 2)

    def gap_form(self, basis: Floats) -> Floats:
        """The matrix `G` for which `x' G x` is the spread of the expected group means of
        `basis @ x`. For two groups, that is the square of the expected gap. The gap
        among users who refused is in `variance_form` instead."""
        return _spread_form((self.shares.T @ basis)[:, None])

    def variance_form(self, basis: Floats) -> Floats:
        """Like `gap_form`, for the gap's variance. The columns of `basis` must be centred."""
        form = np.zeros((basis.shape[1],) * 2)
        n_groups = self.shares.shape[1]
        if posterior := self._belief.posterior:
            columns = basis[posterior.users].T.copy()
            expected = self._leverage * posterior.probability
            squares = (self._leverage * expected).sum(axis=0)
            each, common = squares - (expected**2).sum(axis=0), squares - expected.sum(axis=0) ** 2
            form += columns * 2 * (each - common / n_groups) @ columns.T
            roots = [
                posterior.root(columns * row, np.full(len(columns), k)).T
                for k, row in enumerate(self._leverage)
            ]
            form += _spread_form(np.array(roots))
        if self._refusers:
            form += self._refusers.variance_form(basis, self._belief.link)
        return form


def _spread_form(effects: Floats) -> Floats:
    """Twice the sum of squares about the groups' average; `effects` is groups by any by basis."""
    centred = (effects - effects.mean(axis=0)).reshape(-1, effects.shape[2])
    form: Floats = 2 * centred.T @ centred
    return form
