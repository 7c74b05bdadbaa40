"""Selection rate: the same share of each group's rows scores high enough to be selected."""

from typing import ClassVar

import numpy as np

from fairrec.criteria.interface import Aim, ScoreCriterion
from fairrec.data.profile import Profile
from fairrec.errors import FairrecError
from fairrec.spec import AuditSpec, Requirement
from fairrec.types import Floats

FOUR_FIFTHS = 0.8
DEFAULT_TOP_SHARE = 0.5


def in_top_share(scores: Floats, reference: Floats, share: float) -> Floats:
    """1 for a score in the top `share` of `reference`, and 0 below it.

    Scores that tie at the cut are all in or all out, whichever comes nearer to the share. Splitting
    the places among them would hide, in a file of yes and no, that one group never gets a yes.
    """
    places = max(1, len(reference) - 1 - int((len(reference) - 1) * (1 - share)))
    cut = np.partition(reference, -places)[-places]
    above, reaching = np.count_nonzero(reference > cut), np.count_nonzero(reference >= cut)
    ties_are_in = not above or (reaching < len(reference) and reaching - places <= places - above)
    selected: Floats = (scores >= cut if ties_are_in else scores > cut).astype(np.float64)
    return selected


class SelectionRate(ScoreCriterion):
    title = "Selection rate"
    compares = "selection rates"
    default_bound: ClassVar[dict[str, float]] = {"min_ratio": FOUR_FIFTHS}
    options = ("min_ratio", "threshold", "top_share")
    figure = "selection rate"
    leaves_out = "Selection at any other cut, and the order of those who are selected."
    is_share = True

    @classmethod
    def explain(cls, spec: AuditSpec) -> str:
        if spec.threshold is None:
            selected = f"in the top {100 * (spec.top_share or DEFAULT_TOP_SHARE):g}% of all scores"
        else:
            selected = f"above {spec.threshold:g}"
        return (
            "Are the groups selected equally often? A group's selection rate is the share of its "
            f"scores that are {selected}."
        )

    @classmethod
    def resolve(
        cls, requirement: Requirement, profile: Profile, score_tolerance: float | None
    ) -> Requirement:
        if requirement.threshold is None and requirement.top_share is None:
            requirement = requirement.model_copy(update={"top_share": DEFAULT_TOP_SHARE})
        return super().resolve(requirement, profile, score_tolerance)

    def row_values(self, scores: Floats, reference: Floats) -> Floats:
        if self.spec.threshold is None:
            return in_top_share(scores, reference, self.spec.top_share or DEFAULT_TOP_SHARE)
        if not reference.min() <= self.spec.threshold < reference.max():
            raise FairrecError(
                "threshold_out_of_range",
                f"The scores run from {reference.min():g} to {reference.max():g}, so a `threshold` "
                f"of {self.spec.threshold:g} selects all of them or none. Choose one in between.",
            )
        return (scores > self.spec.threshold).astype(np.float64)

    def aims(self) -> list[Aim]:
        spec = self.spec
        return [Aim(spec.tolerance, spec.min_ratio, spec.top_share, spec.threshold)]
