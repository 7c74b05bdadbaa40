"""A small Bayesian softmax regression, fitted by Newton's method.

Covariates are groups by covariates by users: numpy is fast along the last axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from fairrec.types import Floats, Ints

BLOCK_USERS = 4096
"""So that the Hessian's temporaries stay in the processor's cache."""


@dataclass(frozen=True)
class Regression:
    """Laplace's approximation to the coefficients' posterior."""

    coefficients: Floats
    """The mode: groups by covariates."""
    spread: Floats
    """A square root of the covariance of the flattened coefficients."""
    log_evidence: float

    def predict(self, x: Floats) -> Floats:
        """Groups by users."""
        probability: Floats = softmax(_log_odds(self.coefficients, x), axis=0)
        return probability


def regress(
    x: Floats, group: Ints, prior_sd: list[float], start: Floats | None = None
) -> Regression:
    """`prior_sd` is that of a difference between two groups' coefficients, for each covariate."""
    n_groups, width, n_users = x.shape
    precision = np.tile(2 / np.square(prior_sd), n_groups)
    same_group = np.kron(np.eye(n_groups), np.ones((width, width)))

    def evaluate(theta: Floats) -> tuple[float, Floats, Floats]:
        """The negative log posterior, its gradient and its Hessian."""
        cost, gradient, hessian = precision @ theta**2 / 2, precision * theta, np.diag(precision)
        for at in range(0, n_users, BLOCK_USERS):
            block = np.ascontiguousarray(x[:, :, at : at + BLOCK_USERS])
            target = group[at : at + BLOCK_USERS] == np.arange(n_groups)[:, None]
            log_p = log_softmax(_log_odds(theta, block), axis=0)
            p = np.exp(log_p)
            cost -= np.vdot(target, log_p)
            gradient += (block @ (p - target)[:, :, None]).ravel()
            weighted = (p[:, None] * block).reshape(len(theta), -1)
            hessian += same_group * (weighted @ block.reshape(len(theta), -1).T)
            hessian -= weighted @ weighted.T
        return float(cost), gradient, hessian

    theta = np.zeros(n_groups * width) if start is None else start.ravel()
    cost, gradient, hessian = evaluate(theta)
    for _ in range(50):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-5:  # the squared distance from the mode, in standard deviations
            break
        while (attempt := evaluate(theta - step))[0] > cost:
            step /= 2
        theta, (cost, gradient, hessian) = theta - step, attempt
    root = np.linalg.cholesky(hessian)
    log_evidence = np.log(np.sqrt(precision) / root.diagonal()).sum() - cost
    return Regression(theta.reshape(n_groups, width), np.linalg.inv(root).T, float(log_evidence))


def _log_odds(coefficients: Floats, x: Floats) -> Floats:
    return (coefficients.reshape(len(x), 1, -1) @ x)[:, 0]
