"""A belief about who is in which group.

Filling in guesses hides part of a gap, and the disclosed users alone are too few. So each
undisclosed user gets probabilities from a small Bayesian softmax regression, and a mean carries
both uncertainties: each user's group, and the regression's coefficients. It lives in memory only.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from fairrec.groups.membership import Membership, one_hot
from fairrec.types import Floats, Ints

# Prior sd of the standardised covariates' coefficients, as log odds between two groups.
INTERCEPT_SD, CLASSIFIER_SD, ACTIVITY_SD = 10.0, 2.0, 0.3
NARROW, WIDE = 0.07, 1.0
"""The same for the statistic: it says little beyond the classifier, or it may say much."""
UNSEEN_SLOPE_SD = 0.25
"""How far group and statistic may go together among users who refused, at the least."""


@dataclass(frozen=True)
class Belief:
    probability: Floats
    """Users by groups: the truth if disclosed, the disclosed shares if inference is refused."""
    sources: list["Doubt"]
    log_evidence: float
    """How well this prior explains the disclosed users' groups."""


@dataclass(frozen=True)
class Doubt:
    """Some undisclosed users, whose log odds are `covariates . coefficients` for each group."""

    users: Ints
    covariates: Floats
    """Users by groups by covariates."""
    spread: Floats
    """A square root of the coefficients' covariance."""


def fit_belief(
    membership: Membership, logits: Floats, activity: Ints, statistic: Floats, prior_sd: float
) -> Belief:
    """`logits` are the classifier's, `activity` counts each user's rows, and `statistic` is the
    per-user figure under audit (NaN if a user has none), from a model that saw no attribute."""
    n_groups = membership.n_groups
    probability = one_hot(membership.group, n_groups)
    statistic = standardised(statistic)
    sources, log_evidence = [], 0.0
    if membership.inferred.any():
        consent = membership.consent
        x = np.ones((consent.sum(), n_groups, 4))
        x[:, :, 1] = standardised(logits[consent])
        x[:, :, 2] = standardised(np.log1p(activity[consent]))[:, None]
        x[:, :, 3] = standardised(statistic[consent])[:, None]
        prior = np.array([INTERCEPT_SD, CLASSIFIER_SD, ACTIVITY_SD, prior_sd])
        known = membership.disclosed[consent]
        target = probability[membership.labelled]
        coefficients, spread, log_evidence = _laplace(x[known], target, prior)
        users = np.flatnonzero(membership.inferred)
        probability[users] = softmax((x[~known] * coefficients).sum(axis=2), axis=1)
        sources.append(Doubt(users, x[~known], spread))
    if membership.not_inferred.any():
        probability[membership.not_inferred] = membership.shares
        sources.append(_refusals(membership, statistic))
    return Belief(probability, sources, log_evidence)


def _refusals(membership: Membership, statistic: Floats) -> Doubt:
    """Nothing is guessed about these users, but their gap is not taken for zero: it may be as
    large as it is among the disclosed, in either direction."""
    users = np.flatnonzero(membership.not_inferred)
    sizes = membership.sizes(membership.disclosed)
    means = one_hot(membership.group, membership.n_groups).T @ statistic / sizes
    slope_sd = max(UNSEEN_SLOPE_SD, np.ptp(means)) / np.sqrt(2)
    x = np.ones((len(users), membership.n_groups, 2))
    x[:, :, 1] = statistic[users, None]
    sds = np.column_stack([sizes**-0.5, np.full(len(sizes), slope_sd)])
    return Doubt(users, x, np.diag(sds.ravel()))


def standardised(values: Floats) -> Floats:
    """Each column to mean 0 and sd 1; NaN, and all of a constant column, become 0."""
    masked = np.ma.masked_invalid(values)
    scaled: Floats = ((masked - masked.mean(axis=0)) / (masked.std(axis=0) + 1e-9)).filled(0.0)
    return scaled


def _laplace(x: Floats, target: Floats, prior_sd: Floats) -> tuple[Floats, Floats, float]:
    """The regression's mode by Newton's method, a root of its covariance, and its evidence."""
    n_users, n_groups, width = x.shape
    precision = np.tile(2 / prior_sd**2, n_groups)  # a difference of two then has `prior_sd`

    def cost(theta: Floats) -> float:
        log_p = log_softmax((x * theta.reshape(n_groups, width)).sum(axis=2), axis=1)
        return float(precision @ theta**2 / 2 - (target * log_p).sum())

    theta = np.zeros(n_groups * width)
    for _ in range(50):
        p = softmax((x * theta.reshape(n_groups, width)).sum(axis=2), axis=1)
        gradient = np.einsum("uk,ukf->kf", p - target, x).ravel() + precision * theta
        weighted = (p[:, :, None] * x).reshape(n_users, -1)
        same_group = np.kron(np.eye(n_groups), np.ones((width, width)))
        hessian = same_group * (weighted.T @ x.reshape(n_users, -1)) - weighted.T @ weighted
        hessian += np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-8:
            break
        current = cost(theta)
        while cost(theta - step) > current:
            step /= 2
        theta -= step
    root = np.linalg.cholesky(hessian)
    log_evidence = np.log(np.sqrt(precision) / root.diagonal()).sum() - cost(theta)
    return theta.reshape(n_groups, width), np.linalg.inv(root).T, float(log_evidence)
