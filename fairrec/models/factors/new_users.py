"""Factors for a user who is known only by a history, with the items' factors held fixed."""

from functools import cached_property

import numpy as np

from fairrec.logistic import sigmoid
from fairrec.models.factors.regularisation import BIAS_DECAY, history_scale
from fairrec.types import Floats, Ints
lazy from fairrec.models.factors.model import FactorModel

LEAST_REGULARISATION = 1e-6
"""With less, a short history leaves the equations singular."""


def least_squares_user(
    gram: Floats, factors: Floats, confidence: Floats, regularisation: float
) -> Floats:
    """Equation 4 of Hu, Koren and Volinsky (2008). `gram` is that of all items' factors, and the
    others have a row for each of the user's items."""
    ridge = max(regularisation, LEAST_REGULARISATION) * history_scale(len(factors))
    system = gram + ridge * np.eye(len(gram)) + factors.T * confidence @ factors
    return np.linalg.solve(system, (1 + confidence) @ factors).astype(np.float32)


class NewUsers:
    """Minimises the same loss for one user that training minimises for all."""

    def __init__(self, model: FactorModel) -> None:
        self.model = model
        self.regularisation = max(model.regularisation, LEAST_REGULARISATION)

    def fit(self, items: Ints) -> tuple[Floats, float]:
        """The factors and bias of a user who liked these distinct items."""
        factors = self.model.item_factors[items].astype(np.float64)
        if self.model.objective == "ranking":
            confidence = np.full(len(items), self.model.confidence)
            return least_squares_user(self._gram, factors, confidence, self.regularisation), 0.0
        fitted = self._logistic(factors, self.model.item_bias[items])
        return fitted[:-1].astype(np.float32), float(fitted[-1])

    @cached_property
    def _gram(self) -> Floats:
        factors = self.model.item_factors.astype(np.float64)
        gram: Floats = factors.T @ factors
        return gram

    def _logistic(self, factors: Floats, item_bias: Floats) -> Floats:
        """Newton's method on the cross-entropy of positive labels. The last entry is the bias."""
        design = np.column_stack([factors, np.ones(len(factors))])
        penalty = np.full(design.shape[1], self.regularisation)
        penalty[-1] *= BIAS_DECAY

        def loss(point: Floats) -> float:
            return float(np.logaddexp(0, -design @ point - item_bias).sum() + penalty @ point**2)

        point = np.zeros(design.shape[1])
        for _ in range(50):
            miss = sigmoid(-design @ point - item_bias)
            gradient = 2 * penalty * point - miss @ design
            hessian = (design.T * (miss * (1 - miss))) @ design + np.diag(2 * penalty)
            step = np.linalg.solve(hessian, gradient)
            if step @ gradient < 1e-9:
                break
            # A full step overshoots where the sigmoid is flat.
            current = loss(point)
            while loss(point - step) > current:
                step /= 2
            point -= step
        return point
