"""The numbers that training leaves behind."""

from dataclasses import dataclass

from fairrec.spec import Objective
from fairrec.types import Floats, Mask


@dataclass(frozen=True)
class Weights:
    """A score is `P_u . Q_i + b_u + b_i`, through a sigmoid for `rating`. Arrays are float32."""

    objective: Objective
    user_factors: Floats
    item_factors: Floats
    user_bias: Floats
    item_bias: Floats
    regularisation: float
    """Weight of `|P_u|^2` against a user's summed loss; a new user is fitted with it."""
    confidence: float = 0.0
    """`ranking`: an observed pair weighs `1 + confidence`, any other 1."""
    corrected_item_factors: Floats | None = None
    """With an exposure correction, `Q` for the users in `corrected_users`."""
    corrected_users: Mask | None = None
    """The correction rests on an implicit guess, so users without consent are left out of it."""
    corrects_new_users: bool = False
    """Whether consent is assumed for a user who is known only by a history."""
