"""A fair chance for items without rows.

Factors that are predicted from text lie near the average, so such an item would never reach a list
and never get a row. Its score is therefore lifted until it has its share of the places. The users
whose taste it suits best see it first.
"""

import numpy as np

from fairrec.types import Floats, Mask
lazy from fairrec.models.blend.model import Blend

AUDIENCE = 1000
_MAX_CELLS = 2**23


class Audience:
    """A sample of the users, and the score that it takes to enter each one's list."""

    def __init__(self, model: Blend, k: int, allowed: Mask | None) -> None:
        active = np.flatnonzero(model.timelines.counts)
        users = active[:: len(active) // AUDIENCE + 1]
        seen = model.timelines if model.timelines.habit is None else None
        scores = model.top_k(users, k, seen=seen, allowed=allowed)[1]
        self.tastes = model.tastes[users, :-1]
        self.edge = np.nan_to_num(np.fmin.reduce(scores, axis=1)).astype(np.float32)

    def margins(self, factors: Floats) -> Floats:
        """Items by users: how far each score is above the user's edge, which is mostly negative."""
        users = slice(None, None, len(factors) * len(self.edge) // _MAX_CELLS + 1)
        margins: Floats = factors @ self.tastes[users].T - self.edge[users]
        return margins


def common_lift(margins: Floats, chance: float) -> float:
    """One lift for all, with which the average item enters this share of lists. It keeps the order
    among the items."""
    return -float(np.quantile(margins, 1 - min(chance, 1))) if margins.size else 0.0


def equal_lifts(margins: Floats, chance: float) -> Floats:
    """A lift for each item, with which each enters about this share of lists."""
    if not margins.size:
        return np.zeros(len(margins), np.float32)
    own: Floats = -np.quantile(margins, 1 - min(chance, 1), axis=1).astype(np.float32)
    # The sample cannot show a chance below one in its size, but the items together can.
    return own + np.float32(common_lift(margins + own[:, None], chance))
