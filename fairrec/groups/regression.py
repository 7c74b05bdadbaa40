"""A small Bayesian softmax regression, fitted by Newton's method.

Users are along the last axis of every array, where numpy is fast.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fairrec.types import Floats, Ints, Mask

BLOCK_USERS = 4096
"""So that the Hessian's temporaries stay in the processor's cache."""
CURVATURE_USERS, CURVATURE_USERS_PER_GROUP = 8000, 1000
"""The Hessian costs most, and a sample of this size gives the sds to within about 2%."""


@dataclass(frozen=True)
class Covariates:
    """Each group has a coefficient for every shared covariate, then for each of its own."""

    shared: Floats
    """Covariates by users."""
    own: Floats
    """Groups by covariates by users."""

    def of(self, users: slice | Mask) -> Covariates:
        if isinstance(users, slice):
            return Covariates(self.shared[..., users], self.own[..., users])
        return Covariates(self.shared.compress(users, axis=-1), self.own.compress(users, axis=-1))

    def stacked(self) -> Floats:
        """Groups by covariates by users."""
        shared = np.broadcast_to(self.shared, (len(self.own), *self.shared.shape))
        return np.concatenate([shared, self.own], axis=1)

    def log_odds(self, coefficients: Floats) -> Floats:
        """Groups by users, from groups by covariates."""
        shared, own = np.split(coefficients, [len(self.shared)], axis=1)
        log_odds: Floats = shared @ self.shared + np.einsum("kc,kcu->ku", own, self.own)
        return log_odds

    def sums(self, weights: Floats) -> Floats:
        """Groups by covariates, summed over users with weights that are groups by users."""
        return np.hstack([weights @ self.shared.T, np.vecdot(self.own, weights[:, None])])

    def slopes(self, probability: Floats, weights: Floats, groups: Ints) -> Floats:
        """How each row of `weights * probability[groups]`, summed over users, moves with the
        flattened coefficients."""
        rows, n_shared = np.arange(len(groups)), len(self.shared)
        slopes = np.zeros((len(groups), len(self.own), n_shared + self.own.shape[1]))
        for users in blocks(weights.shape[1]):
            p, x = probability[:, users], self.of(users)
            expected = weights[:, users] * p[groups]
            through_total = expected @ (p[:, None] * x.stacked()).reshape(slopes[0].size, -1).T
            slopes -= through_total.reshape(slopes.shape)
            slopes[rows, groups] += Covariates(x.shared, x.own[groups]).sums(expected)
        return slopes.reshape(len(groups), -1)


@dataclass(frozen=True)
class Regression:
    """Laplace's approximation to the coefficients' posterior."""

    coefficients: Floats
    """Groups by covariates."""
    spread: Floats
    """A square root of the covariance of the flattened coefficients."""
    log_evidence: float = 0.0

    def predict(self, x: Covariates) -> Floats:
        """Groups by users."""
        return normalised(x.log_odds(self.coefficients))[0]


def regress(
    x: Covariates, group: Ints, prior_sd: list[float], start: Floats | None = None
) -> Regression:
    """`prior_sd` is that of a difference between two groups' coefficients, for each covariate."""
    n_groups = len(x.own)
    precision = np.tile(2 / np.square(prior_sd), n_groups)
    sampled, stands_for = _curvature_sample(group, n_groups)
    stacked = x.of(sampled).stacked() * np.sqrt(stands_for)

    def evaluate(theta: Floats) -> tuple[float, Floats, Floats]:
        cost, gradient, hessian = precision @ theta**2 / 2, precision * theta, np.diag(precision)
        of_sample = []
        for users in blocks(len(group)):
            block, target = x.of(users), group[users] == np.arange(n_groups)[:, None]
            log_odds = block.log_odds(theta.reshape(n_groups, -1))
            p, log_total = normalised(log_odds)
            cost += log_total.sum() - np.vdot(target, log_odds)
            gradient += block.sums(p - target).ravel()
            of_sample.append(p.compress(sampled[users], axis=1))
        p = np.hstack(of_sample)
        for users in blocks(len(stands_for)):
            hessian += information(stacked[..., users], p[:, users])
        return float(cost), gradient, hessian

    theta = np.zeros(len(precision)) if start is None else start.ravel()
    theta, hessian, cost = minimise(evaluate, theta, tolerance=0.01)
    root = np.linalg.cholesky(hessian)
    log_evidence = np.log(np.sqrt(precision) / root.diagonal()).sum() - cost
    return Regression(theta.reshape(n_groups, -1), np.linalg.inv(root).T, float(log_evidence))


def _curvature_sample(group: Ints, n_groups: int) -> tuple[Mask, Floats]:
    """Which users the Hessian is taken from, and for how many each of them stands. A small group
    is taken whole, since its few users hold all that is known of it."""
    wanted = max(CURVATURE_USERS / n_groups, CURVATURE_USERS_PER_GROUP)
    stands_for = (np.bincount(group, minlength=n_groups) / wanted).clip(1)[group]
    sampled = np.random.default_rng(0).random(len(group)) * stands_for < 1
    return sampled, stands_for[sampled]


def minimise(
    evaluate: Callable[[Floats], tuple[float, Floats, Floats]], point: Floats, tolerance: float
) -> tuple[Floats, Floats, float]:
    """The mode, the Hessian near it, and the cost there.

    `evaluate` gives the negative log posterior, its gradient and its Hessian. `tolerance` is a
    squared distance from the mode, in standard deviations, within which the last step is trusted.
    """
    cost, gradient, hessian = evaluate(point)
    for _ in range(50):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tolerance:
            return point - step, hessian, cost - gradient @ step / 2
        while (attempt := evaluate(point - step))[0] > cost:
            step /= 2
        point, (cost, gradient, hessian) = point - step, attempt
    return point, hessian, cost


def information(stacked: Floats, probability: Floats) -> Floats:
    """Fisher's information about the flattened coefficients, from these users' groups."""
    weighted = probability[:, None] * stacked
    flat = weighted.reshape(-1, probability.shape[1])
    found: Floats = block_diag(*(weighted @ stacked.mT)) - flat @ flat.T
    return found


def normalised(log_odds: Floats) -> tuple[Floats, Floats]:
    """The softmax over groups, and the logarithm of its denominator, for one exponential."""
    top = log_odds.max(axis=0)
    odds = log_odds - top
    total = np.exp(odds, out=odds).sum(axis=0)
    odds *= 1 / total
    return odds, top + np.log(total)


def blocks(n_users: int) -> list[slice]:
    return [slice(at, at + BLOCK_USERS) for at in range(0, n_users, BLOCK_USERS)]


def standardised(values: Floats) -> Floats:
    """To mean 0 and sd 1 along the last axis; NaN, and values that never vary, become 0."""
    present = ~np.isnan(values)
    count = present.sum(axis=-1, keepdims=True).clip(1)
    mean = values.sum(axis=-1, keepdims=True, where=present) / count
    centred = np.where(present, values - mean, 0.0)
    scaled: Floats = centred / (np.sqrt((centred**2).sum(axis=-1, keepdims=True) / count) + 1e-9)
    return scaled
