"""The correction for users without consent, which guesses nothing about them.

In the categories that are uneven among the users who disclosed, it pulls each user's own share of
the list toward everyone's. That costs more accuracy than a guess does, as it also removes
differences of taste that have nothing to do with any group.
"""

import numpy as np

from fairrec.logistic import sigmoid
from fairrec.types import Floats

SOFTNESS = 0.3
"""The width, in `falls` or `relevance`, over which an item passes into the top k."""
NEWTON_STEPS = 5
MAX_STEP = 1.0


def reach(k: int) -> int:
    """How many of a list's best candidates take part. Lower ones would hardly ever be chosen."""
    return 5 * k + 10


def shifts(scores: Floats, features: Floats, targets: Floats, strengths: Floats, k: int) -> Floats:
    """Lists by places: what to add to the candidates' `scores`, which are in those units.

    `features` is lists by places by features. Each list gets a price for each feature, equal to
    its strength times the excess of the list's mean over the target.
    """
    n_lists, width, n_features = features.shape
    total = np.zeros(scores.shape)
    if width <= k:
        return total
    scores = np.where(np.isnan(scores), -1e30, scores)
    features = features.astype(np.float64)
    prices = np.zeros((n_lists, n_features))
    for _ in range(NEWTON_STEPS):
        shifted = scores + total
        edge = np.partition(shifted, (width - k - 1, width - k))[:, width - k - 1 : width - k + 1]
        inside = sigmoid((shifted - edge.mean(axis=1, keepdims=True)) / SOFTNESS)
        means = (inside[:, None] @ features)[:, 0] / inside.sum(axis=1, keepdims=True)
        # Items trade places about the k-th, so the means move with the features' covariance there.
        near = inside * (1 - inside) / (SOFTNESS * k) + 1e-12
        centred = features - near[:, None] @ features / near.sum(axis=1)[:, None, None]
        response = (centred * near[:, :, None]).transpose(0, 2, 1) @ centred
        residual = means - targets - prices / strengths
        step = np.linalg.solve(response + np.diag(1 / strengths), residual[:, :, None])
        moves = (features @ step)[:, :, 0]
        damping = MAX_STEP / np.abs(moves).max(axis=1, keepdims=True).clip(MAX_STEP)
        prices += damping * step[:, :, 0]
        total -= damping * moves
    total[edge[:, 0] < -1e29] = 0  # A list of at most k candidates leaves no choice.
    return total
