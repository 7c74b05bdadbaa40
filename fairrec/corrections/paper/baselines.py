"""The paper's baselines: Oracle, RegK, FLrSA and CGL.

All four train with the penalty of equation 2. They differ in which group they give each user.
"""

from collections.abc import Callable

import numpy as np

from fairrec.data.dataset import UNDISCLOSED
from fairrec.groups.membership import one_hot
from fairrec.groups.model import GroupModel
from fairrec.results import Candidate
from fairrec.spec import Method, PenaltySpec
from fairrec.types import Floats, Ints

TakeStep = Callable[[Callable[[Floats], Floats], float, float], Candidate]
"""Trains for one step, given the penalty, its strength and the finished share, and judges it."""

PATIENCE, SETTLED = 10, 2e-4
"""A lambda has converged once the gap has not fallen by this much for so many steps."""


def disclosed_groups(group_model: GroupModel) -> Ints:
    """RegK leaves out whoever did not disclose. For the oracle, everyone has."""
    return group_model.membership.group


def reconstructed_groups(group_model: GroupModel) -> Ints:
    """FLrSA trusts the guesses, and leaves out whoever refused (section 4.4)."""
    membership = group_model.membership
    return np.where(membership.disclosed, membership.group, group_model.reconstruction.guess)


def confident_groups(group_model: GroupModel) -> Ints:
    """CGL (Jung et al., 2022) replaces unsure guesses, and refusals, by random groups."""
    membership, guess = group_model.membership, group_model.reconstruction.guess
    groups = np.where(membership.disclosed, membership.group, group_model.random_groups())
    if membership.inferred.any():
        confidence = group_model.reconstruction.confidence
        # The threshold that best tells right from wrong guesses among the disclosed users.
        labelled = np.flatnonzero(membership.labelled)
        labelled = labelled[np.argsort(confidence[labelled])]
        gains = np.where(guess[labelled] == membership.group[labelled], -1, 1).cumsum()
        threshold = confidence[labelled[gains.argmax()]] if gains.max() > 0 else -np.inf
        sure = membership.inferred & (confidence > threshold)
        groups[sure] = guess[sure]
    return groups


GROUPS: dict[Method, Callable[[GroupModel], Ints]] = {
    "oracle": disclosed_groups,
    "regk": disclosed_groups,
    "flrsa": reconstructed_groups,
    "cgl": confident_groups,
}


class GapPenalty:
    """`strength * sum_s |mean of group s - mean of all|` (equation 3), over users with a group.

    With two groups this is equation 2.
    """

    def __init__(self, groups: Ints, n_groups: int, weight: Floats) -> None:
        weight = weight * (groups != UNDISCLOSED)
        members = one_hot(groups, n_groups).T * weight
        members = members[members.any(axis=1)]
        everyone = weight / max(float(weight.sum()), 1)
        self.contrasts = members / members.sum(axis=1, keepdims=True) - everyone
        self.strength = 0.0
        self.gap = np.inf
        """The penalty, without its strength, at the latest call."""

    def __call__(self, means: Floats) -> Floats:
        deviations = self.contrasts @ means
        self.gap = np.abs(deviations).sum()
        gradient: Floats = self.strength * np.sign(deviations) @ self.contrasts
        return gradient


def search_strengths(take_step: TakeStep, penalty: GapPenalty, spec: PenaltySpec) -> None:
    """Train under each lambda until it has converged, going on from the weaker one's model."""
    strengths = sorted(spec.strengths)
    for index, strength in enumerate(strengths):
        penalty.strength = strength
        least, improved = np.inf, 0
        for step in range(spec.max_steps):
            take_step(penalty, strength, (index + step / spec.max_steps) / len(strengths))
            if penalty.gap < least - SETTLED:
                least, improved = penalty.gap, step
            if step - improved >= PATIENCE:
                break
