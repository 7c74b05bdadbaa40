"""A fine-tuning step that does not reveal what a user disclosed.

The paper's penalty pulls each disclosed user by that user's own group, so the change in their
scores gives the answer away. Projected onto a few functions of the history, the gradient still
points downhill, and no user's pull depends on their own answer.
"""

from collections.abc import Callable

import numpy as np

from fairrec.corrections.scores.correction import history_terms
from fairrec.corrections.scores.path import orthonormalising, own_strata
from fairrec.groups.belief import standardised
from fairrec.groups.model import GroupModel
from fairrec.types import Floats


def projection(
    base_means: Floats, weight: Floats, group_model: GroupModel
) -> Callable[[Floats], Floats]:
    """The function that turns the penalty's gradient, in the users' mean scores, into the
    projected gradient that training follows."""
    consent, share = group_model.membership.consent, weight / weight.sum()
    level = np.where(weight > 0, base_means - share @ base_means, 0.0)
    activity = standardised(np.log1p(group_model.activity))
    terms = history_terms(level, activity, [group_model.reconstruction.chance], consent)
    strata = own_strata([group_model], consent)
    terms = np.hstack([terms, *(terms * users[:, None] for users in strata.T)])
    basis = terms @ orthonormalising(terms, share)
    return lambda gradient: share * (basis @ (gradient @ basis))
