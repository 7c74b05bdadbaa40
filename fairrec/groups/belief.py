"""A belief about who is in which group.

Filling in guesses hides part of a gap, and the disclosed users alone are too few. So each
undisclosed user gets probabilities from a small Bayesian softmax regression, and a mean carries
both uncertainties: each user's group, and the regression's coefficients. It lives in memory only.

Users are the last axis of the working arrays, along which numpy is fast.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from fairrec.groups.membership import Membership, one_hot
from fairrec.types import Floats, Ints

# Prior sd of the standardised covariates' coefficients, as log odds between two groups.
INTERCEPT_SD, CLASSIFIER_SD, ACTIVITY_SD = 10.0, 2.0, 0.3
NARROW, WIDE = 0.03, 1.0
"""The same for the statistic: it says little beyond the classifier, or it may say much."""
UNSEEN_SLOPE_SD = 0.25
"""How far group and statistic may go together among users who refused, at the least."""


@dataclass(frozen=True)
class Doubt:
    """Some undisclosed users, whose log odds are `coefficients . covariates` for each group."""

    users: Ints
    probability: Floats
    """Groups by users."""
    covariates: Floats
    """Groups by covariates by users."""
    spread: Floats
    """A square root of the coefficients' covariance."""


@dataclass(frozen=True)
class Belief:
    probability: Floats
    """Users by groups: the truth if disclosed, the disclosed shares if inference is refused."""
    doubts: list[Doubt]
    log_evidence: float
    """How well this prior explains the disclosed users' groups."""


def fit_belief(
    membership: Membership, logits: Floats, activity: Ints, statistic: Floats, prior_sd: float
) -> Belief:
    """`logits` are the classifier's, `activity` counts each user's rows, and `statistic` is the
    per-user figure under audit (NaN if a user has none), from a model that saw no attribute."""
    doubts, log_evidence = [], 0.0
    if membership.inferred.any():
        consent = membership.consent
        logit = standardised(logits[consent].T.copy())
        size = standardised(np.log1p(activity[consent]))
        x = _stacked(1.0, logit, size, standardised(statistic[consent]))
        prior = [INTERCEPT_SD, CLASSIFIER_SD, ACTIVITY_SD, prior_sd]
        coefficients, spread, log_evidence = _laplace(x, membership, prior)
        x = x.compress(membership.inferred[consent], axis=2)
        p = softmax(_log_odds(coefficients, x), axis=0)
        doubts.append(Doubt(np.flatnonzero(membership.inferred), p, x, spread))
    if membership.not_inferred.any():
        doubts.append(_refusals(membership, standardised(statistic)))
    probability = one_hot(membership.group, membership.n_groups)
    for doubt in doubts:
        probability[doubt.users] = doubt.probability.T
    return Belief(probability, doubts, log_evidence)


def calibrate(logits: Floats, membership: Membership) -> Floats:
    """Each user's probabilities from the classifier alone, whatever that user disclosed."""
    x = _stacked(1.0, standardised(logits[membership.consent].T.copy()))
    coefficients, *_ = _laplace(x, membership, [INTERCEPT_SD, CLASSIFIER_SD])
    chance = np.tile(membership.shares, (len(logits), 1))
    chance[membership.consent] = softmax(_log_odds(coefficients, x), axis=0).T
    return chance


def standardised(values: Floats) -> Floats:
    """To mean 0 and sd 1 along the last axis; NaN, and values that never vary, become 0."""
    present = ~np.isnan(values)
    count = present.sum(axis=-1, keepdims=True).clip(1)
    mean = values.sum(axis=-1, keepdims=True, where=present) / count
    centred = np.where(present, values - mean, 0.0)
    scaled: Floats = centred / (np.sqrt((centred**2).sum(axis=-1, keepdims=True) / count) + 1e-9)
    return scaled


def _refusals(membership: Membership, statistic: Floats) -> Doubt:
    """Nothing is guessed about these users, but their gap is not taken for zero: it may be as
    large as it is among the disclosed, in either direction."""
    users = np.flatnonzero(membership.not_inferred)
    sizes = membership.sizes(membership.disclosed)
    means = statistic @ one_hot(membership.group, membership.n_groups) / sizes
    slope_sd = max(UNSEEN_SLOPE_SD, np.ptp(means)) / np.sqrt(2)
    sds = np.column_stack([sizes**-0.5, np.full(len(sizes), slope_sd)])
    p = np.outer(membership.shares, np.ones(len(users)))
    return Doubt(users, p, _stacked(np.ones_like(p), statistic[users]), np.diag(sds.ravel()))


def _stacked(*covariates: Floats | float) -> Floats:
    return np.stack(np.broadcast_arrays(*covariates), axis=1)


def _log_odds(coefficients: Floats, x: Floats) -> Floats:
    return (coefficients.reshape(len(x), 1, -1) @ x)[:, 0]


def _laplace(
    x: Floats, membership: Membership, prior_sd: list[float]
) -> tuple[Floats, Floats, float]:
    """Fit the disclosed among the consenting users `x`, by Newton's method.

    Gives the coefficients' mode, a root of their covariance there, and the log evidence.
    """
    x = x.compress(membership.disclosed[membership.consent], axis=2)
    n_groups, width, n_users = x.shape
    target = one_hot(membership.group[membership.labelled], n_groups).T.copy()
    precision = np.tile(2 / np.square(prior_sd), n_groups)  # so a difference has `prior_sd`
    same_group = np.kron(np.eye(n_groups), np.ones((width, width)))

    def evaluate(theta: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(_log_odds(theta, x), axis=0)
        return float(precision @ theta**2 / 2 - np.vdot(target, log_p)), np.exp(log_p)

    theta = np.zeros(n_groups * width)
    cost, p = evaluate(theta)
    for _ in range(50):
        gradient = (x @ (p - target)[:, :, None]).ravel() + precision * theta
        weighted = (p[:, None] * x).reshape(-1, n_users)
        hessian = same_group * (weighted @ x.reshape(-1, n_users).T) - weighted @ weighted.T
        hessian += np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        while (attempt := evaluate(theta - step))[0] > cost:
            step /= 2
        theta, (cost, p) = theta - step, attempt
    root = np.linalg.cholesky(hessian)
    log_evidence = np.log(np.sqrt(precision) / root.diagonal()).sum() - cost
    return theta, np.linalg.inv(root).T, float(log_evidence)
