"""The finding for one requirement."""

from dataclasses import dataclass

from fairrec.audit import verdict
from fairrec.audit.comparison import Column, Comparison, largest_gap
from fairrec.audit.summary import count_users
from fairrec.criteria.demographic_parity import DemographicParity
from fairrec.criteria.interface import ScoreCriterion, Statistics
from fairrec.errors import FairrecError
from fairrec.output import Output
from fairrec.requirements import Target
from fairrec.results import MIN_GROUP_USERS, Exposure, Gap, Measure, RequirementFinding, Verdict
from fairrec.types import Ints, Mask

MOST_LEFT_OUT = 0.2
MOST_UNSEEN_GAP = 0.1


@dataclass(frozen=True)
class Measured:
    gap: Gap
    column: Column
    """The values that have that gap."""
    statistics: Statistics
    self_selected: bool
    unseen_gap: float
    """How far the groups differ in the share of their lists that could not be measured."""


class Check:
    """Judges one requirement on the output of a base model, and of models made from it."""

    def __init__(self, target: Target, truth: Ints | None, base: Output, users: Mask) -> None:
        """`users` are those whom the output is about."""
        self.criterion, self.group_model, self.users = target.criterion, target.group_model, users
        fixed = base if isinstance(self.criterion, ScoreCriterion) else None
        self._comparison = Comparison(self.criterion.measure, self.group_model, truth, fixed)
        self._truth, self._base = truth, base
        self._rates: Comparison | None = None

    def measure(self, output: Output) -> Measured | None:
        statistics, columns = self._comparison(output)
        unseen, unseen_gap = self._comparison.unseen(statistics)
        found = largest_gap(statistics, columns, unseen)
        return found and Measured(found[0], found[1], statistics, found[2], unseen_gap)

    def impact_ratios(self, output: Output) -> dict[str, Measure]:
        if not isinstance(self.criterion, DemographicParity):
            return {}
        self._rates = self._rates or Comparison(
            self.criterion.selection_rates, self.group_model, self._truth, self._base
        )
        statistics, columns = self._rates(output)
        ratios = (None if c.exposes_users else c.ratio(statistics.width) for c in columns)
        return {name: r for name, r in zip(statistics.names, ratios, strict=True) if r}

    def judge(self, output: Output) -> tuple[RequirementFinding, Measured]:
        spec, measured = self.criterion.spec, self.measure(output) or self._refuse(output)
        gap, column = measured.gap, measured.column
        ratio, impact_ratios = column.ratio(), self.impact_ratios(output)
        verdicts: list[Verdict] = []
        if spec.tolerance:
            verdicts.append(verdict.verdict_of(gap, spec.tolerance))
        if spec.min_ratio:
            verdicts.append(verdict.verdict_of_ratio(ratio, spec.min_ratio))
        result, reason = verdict.worst(verdicts), None

        floor = spec.min_impact_ratio or 0
        lowest = min(impact_ratios, key=lambda share: impact_ratios[share].high, default=None)
        breach = lowest and verdict.verdict_of_ratio(impact_ratios[lowest], floor) == "fail"
        if lowest and breach and result != "fail":
            result = "fail"
            reason = (
                f"Among the top {lowest} of scores, one group's selection rate is at most "
                f"{impact_ratios[lowest].high:.2f} of another's, which is below {floor:g}."
            )
        elif result == "pass" and (reason := _doubt(measured, output)):
            result = "inconclusive"
        finding = RequirementFinding(
            attribute=spec.attribute,
            criterion=spec.criterion,
            tolerance=spec.tolerance,
            min_ratio=spec.min_ratio,
            verdict=result,
            gap=Gap(**gap.model_dump(include=set(Gap.model_fields))),
            ratio=ratio,
            by_group=column.by_group(),
            category=gap.category if isinstance(gap, Exposure) else None,
            impact_ratios=impact_ratios,
            users=count_users(self.group_model.membership, self.users),
            disclosure="self_selected" if measured.self_selected else column.estimator.disclosure,
            reason=reason,
        )
        return finding, measured

    def _refuse(self, output: Output) -> Measured:
        column = next(self._comparison(output)[1], None)
        names = self.group_model.membership.names
        if column and not column.estimator.large_enough.all():
            small = (repr(names[g]) for g in (~column.estimator.large_enough).nonzero()[0])
            raise FairrecError(
                "group_too_small",
                f"Fewer than {MIN_GROUP_USERS} users of {', '.join(small)} have rows that "
                f"`{self.criterion.spec.criterion}` counts. That is too few to measure without "
                "exposing them. Join groups with `merge`, or have more users' rows judged.",
            )
        raise FairrecError(
            "exposes_users",
            f"Fewer than {MIN_GROUP_USERS} users account for nearly all of the variation in the "
            f"groups' {self.criterion.compares}, so the figures would expose them. Check for "
            "outliers, or have more users judged.",
        )


def _doubt(measured: Measured, output: Output) -> str | None:
    """The reason why too little was measured for a pass, if there is one."""
    if verdict.too_few_to_pass(measured.column.estimator):
        return (
            "Too few users were judged to represent the rest. A pass needs "
            f"{verdict.USERS_TO_PASS} in each group. For a smaller group, half of its users are "
            f"enough if {verdict.USERS_TO_PASS} are judged in all."
        )
    if output.left_out > MOST_LEFT_OUT:
        return (
            f"Over {MOST_LEFT_OUT:.0%} of the rows are of users whom the dataset does not have, "
            "and were not judged. Append those users, or leave their rows out of the file."
        )
    if measured.unseen_gap > MOST_UNSEEN_GAP and not isinstance(measured.gap, Exposure):
        return (
            "One group is shown many more items with no value than another, so the means leave "
            "out different parts of their lists. Append the missing values as `items`."
        )
    return None
