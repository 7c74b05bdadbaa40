"""The part that users who are neither disclosed nor inferred play in the groups' means.

Nothing is guessed about any one of them, but their gap is not assumed to be zero. It is estimated
as the disclosed users' gap, with each measured in those users' own standard deviations, and with a
wide allowance for the two to differ.
"""

from dataclasses import dataclass

import numpy as np

from fairrec.groups.membership import Membership
from fairrec.groups.reconstruction import Z95
from fairrec.types import Floats, Ints

ALLOWANCE = 0.25
"""How far their gap may be from the disclosed users' gap: the standard deviation of that
difference, in standard deviations of the statistic."""
USUAL_VARIANCE = 2.0
"""Their variance may be this many times the disclosed users' before it suggests a hidden gap."""


@dataclass(frozen=True)
class Link:
    """Among disclosed users, each group's mean less the overall mean, in standard deviations."""

    deviation: Floats
    variance: Floats
    sd: float

    @classmethod
    def measure(cls, membership: Membership, statistic: Floats, weight: Floats) -> Link:
        """Users whose statistic is NaN do not count."""
        users = np.flatnonzero(membership.disclosed & (weight > 0) & ~np.isnan(statistic))
        group, weight = membership.group[users], weight[users]
        centre, sd = _mean_and_sd(statistic[users], weight)
        total, squares, excess = (
            np.bincount(group, values, membership.n_groups)
            for values in (weight, weight**2, weight * (statistic[users] - centre))
        )
        seen = total > 0
        total = np.where(seen, total, 1)
        deviation = excess / total / (sd or np.inf)
        variance = np.where(seen, squares / total**2, 1)
        return cls(deviation - membership.shares @ deviation, variance, sd)


class Refusers:
    """What these users add to the groups' means and to their covariance."""

    def __init__(self, membership: Membership, weight: Floats, totals: Floats) -> None:
        """`totals` is each group's expected weight, among all users."""
        self.users: Ints = np.flatnonzero(membership.not_inferred & (weight > 0))
        self.weight, self.totals, self.shares = weight[self.users], totals, membership.shares
        self.part = self.shares * self.weight.sum() / totals
        """The share of each group's weight that these users are expected to hold."""
        self._centring = np.eye(len(totals)) - self.shares
        self._share_variance = 1 / membership.sizes(membership.disclosed)

    def shift(self, statistic: Floats, link: Link) -> Floats:
        """How far each group's mean moves from where it would be with no gap among them."""
        own = statistic[self.users]
        mean, sd = _mean_and_sd(own, self.weight)
        shift: Floats = self.part * ((mean + sd * link.deviation).clip(own.min(), own.max()) - mean)
        return shift

    def hidden_variance(self, statistic: Floats, usual_sd: float) -> float:
        """What to add to a link's variance where these users differ among themselves far more than
        the disclosed users do. Such a spread could all be a gap between their groups, as when a
        caller's filter treats them by their group, so a 95% interval must reach that gap."""
        own, share = statistic[self.users], self.weight / self.weight.sum()
        mean, sd = _mean_and_sd(own, self.weight)
        error = np.linalg.norm(share * ((own - mean) ** 2 - sd**2))
        if sd**2 - 3 * error <= USUAL_VARIANCE * usual_sd**2:
            return 0.0
        smallest = self.shares[self.shares > 0].min()
        squared_gap = (1 - (usual_sd / sd) ** 2) / (smallest * (1 - smallest))
        return float(squared_gap / (2 * Z95**2))

    def covariance(self, statistic: Floats, means: Floats, link_variance: Floats) -> Floats:
        """The uncertainty that these users add to the groups' means. It comes from each user's
        unknown group, from the groups' shares, and from carrying over the disclosed users' gap."""
        mean, sd = _mean_and_sd(statistic[self.users], self.weight)
        own, offset, squares = statistic[self.users] - mean, mean - means, self.weight**2
        products = (
            squares @ own**2
            + squares @ own * np.add.outer(offset, offset)
            + squares.sum() * np.outer(offset, offset)
        )
        covariance: Floats = (
            products * self._draws
            + np.outer(offset, offset) * self._spread(self._share_variance)
            + sd**2 * self._spread(ALLOWANCE**2 / 2 + link_variance)
        )
        return covariance

    def variance_form(self, basis: Floats, link: Link | None) -> Floats:
        """As `Averager.variance_form`. Their expected gap counts as variance here: a correction
        should narrow it, and not offset it by a gap the other way among other users."""
        columns, share = basis[self.users], self.weight / self.weight.sum()
        mean = share @ columns
        unseen = self._spread(ALLOWANCE**2 / 2 + (link.variance if link else 0 * self.part))
        if link:
            unseen += np.outer(self.part * link.deviation, self.part * link.deviation)
        form: Floats = (
            columns.T
            * (_between(self._draws) * self.weight**2 + _between(unseen) * share)
            @ columns
        )
        form += np.outer(mean, mean) * _between(self._spread(self._share_variance) - unseen)
        return form

    @property
    def _draws(self) -> Floats:
        """The covariance of one user's membership, over the groups' totals."""
        draws: Floats = self.shares[:, None] * self._centring / np.outer(self.totals, self.totals)
        return draws

    def _spread(self, variance: Floats) -> Floats:
        """The means' covariance if each group has an independent error, but the total is fixed."""
        effect = self.part[:, None] * self._centring
        covariance: Floats = effect * variance @ effect.T
        return covariance


def _between(covariance: Floats) -> float:
    """Twice the expected sum of squares about the groups' average: for two, the gap's variance."""
    return float(2 * (covariance.trace() - covariance.sum() / len(covariance)))


def _mean_and_sd(values: Floats, weight: Floats) -> tuple[float, float]:
    if not len(values) or not np.ptp(values):
        return float(values[:1].sum()), 0.0
    mean = weight @ values / weight.sum()
    return float(mean), float(np.sqrt(weight @ (values - mean) ** 2 / weight.sum()))
