"""DRFO's ambiguity sets: the memberships that the reconstruction's errors leave possible.

The paper's Q has a weight for each row. A user's rows share one, so here Q is a user's degree of
membership `x = q |D_s|`, between 0 and 1: nobody is in a group more than once. That bound is not
in equation 10. It keeps the truth inside the set, and keeps Q from piling onto one extreme user.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from fairrec.groups.membership import one_hot
from fairrec.groups.model import GroupModel
from fairrec.types import Floats, Ints


@dataclass(frozen=True)
class Ball:
    """The memberships of one group, among some users, within total variation `rho` of the guess."""

    group: int
    members: Ints
    """The users guessed to be in the group."""
    others: Ints
    weight: Floats
    """For all users."""
    rho: float

    def project(self, point: Floats) -> None:
        """Move `point`, at these users, to the nearest in the ball by weighted distance.

        At the optimum all members move by one amount and all others by another, before clipping.
        The two are equal unless more weight than `rho` allows would then change hands.
        """
        inside, outside = point[self.members], point[self.others]
        weight_in, weight_out = self.weight[self.members], self.weight[self.others]
        mass = float(weight_in.sum())

        def kept(shift: float) -> float:
            return float(weight_in @ (inside - shift).clip(0, 1))

        def gained(shift: float) -> float:
            return float(weight_out @ (outside - shift).clip(0, 1))

        def solve(total: Callable[[float], float], wanted: float, *sides: Floats) -> float:
            # The margin keeps rounding from turning the bracket's end, where all is kept, negative.
            wanted *= 1 - 1e-12
            low, high = min(map(np.min, sides)) - 1 - 1e-6, max(map(np.max, sides))
            return float(brentq(lambda shift: total(shift) - wanted, low, high, xtol=1e-9))

        allowed = self.rho * mass
        shift_in, shift_out = np.inf, -np.inf
        if allowed < min(mass, float(weight_out.sum())):  # An ascent mostly ends on the edge.
            shift_in = solve(kept, mass - allowed, inside)
            shift_out = solve(gained, allowed, outside)
        if shift_in > shift_out:
            shift_in = shift_out = solve(lambda s: kept(s) + gained(s), mass, inside, outside)
        point[self.members] = (inside - shift_in).clip(0, 1)
        point[self.others] = (outside - shift_out).clip(0, 1)


class AmbiguitySet:
    """One ball for each group among the inferred users, and one of radius 1 among those who
    refused, around groups drawn at random (the paper's section 3.3)."""

    def __init__(self, group_model: GroupModel, weight: Floats) -> None:
        membership, reconstruction = group_model.membership, group_model.reconstruction
        assigned = np.select(
            [membership.disclosed, membership.inferred],
            [membership.group, reconstruction.guess],
            group_model.random_groups(),
        )
        self.centre = np.ascontiguousarray(one_hot(assigned, membership.n_groups).T)
        """Groups by users."""
        totals = self.centre @ weight
        self._leverage = weight / np.where(totals > 0, totals, np.inf)[:, None]
        self.balls = []
        for group, name in enumerate(membership.names):
            rho = reconstruction.quality.rho[name].estimate if reconstruction.quality else 1.0
            for stratum, radius in ((membership.inferred, rho), (membership.not_inferred, 1.0)):
                members, others = (
                    np.flatnonzero(stratum & (weight > 0) & side)
                    for side in (assigned == group, assigned != group)
                )
                if len(members) and len(others):
                    self.balls.append(Ball(group, members, others, weight, radius))

    def project(self, memberships: Floats) -> Floats:
        projected = self.centre.copy()
        for ball in self.balls:
            for users in (ball.members, ball.others):
                projected[ball.group, users] = memberships[ball.group, users]
            ball.project(projected[ball.group])
        return projected

    def shares(self, memberships: Floats) -> Floats:
        """Groups by users: each user's weight in each group's mean, with equation 5's etas."""
        shares: Floats = memberships * self._leverage
        return shares

    def worst_gap(self, statistic: Floats) -> float:
        """The largest gap between two groups. Projecting a far point maximises along it."""
        direction = 1e6 * (statistic - statistic.mean()) / (np.ptp(statistic) + 1e-12)
        highest, lowest = (
            self.shares(self.project(self.centre + sign * direction)) @ statistic
            for sign in (1, -1)
        )
        gaps = highest[:, None] - lowest
        return float(gaps[~np.eye(len(gaps), dtype=bool)].max())
