"""Item value: the groups' lists have the same mean of a numeric item column, such as salary."""

from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from fairrec.criteria.interface import Features, ListCriterion, Statistics, lists_of, unknown_name
from fairrec.data.profile import Profile
from fairrec.errors import FairrecError
from fairrec.output import Lists, Output
from fairrec.spec import Requirement
from fairrec.types import Floats


class ItemValue(ListCriterion):
    title = "Item value"
    compares = "mean values of the listed items"
    default_bound: ClassVar[dict[str, float]] = {"min_ratio": 0.95}
    options = ("min_ratio", "column")
    meaning = "Do the items in every group's top {k} have the same {column}, on average?"
    figure = "mean {column}"
    shortfall = (
        "The group {lowest} gets the lists with the lowest {figure}: {low}, against {high} for "
        "{highest}."
    )
    leaves_out = "Which items make up each group's mean {column}."

    @classmethod
    def resolve(
        cls, requirement: Requirement, profile: Profile, score_tolerance: float | None
    ) -> Requirement:
        if requirement.column is None:
            cause = "`item_value` needs `column`: a numeric column of the items file."
            raise FairrecError("missing_column", cause)
        if requirement.column not in profile.item_values:
            raise unknown_name("numeric item column", [requirement.column], profile.item_values)
        return super().resolve(requirement, profile, score_tolerance)

    @property
    def _values(self) -> Floats:
        values = self.context.catalogue.item_values[self.spec.column or ""]
        if self.spec.min_ratio and (values < 0).any():
            raise FairrecError(
                "negative_values",
                f"{self.spec.column!r} has negative values, so a ratio of its means has no "
                "meaning. State a `tolerance` instead.",
            )
        return values

    def measure(self, output: Output, reference: Output) -> Statistics:
        """Items with no value are left out of a mean, and a user weighs less by their share."""
        lists, values = lists_of(output), self._values
        places = lists.places(len(values))
        valued = places @ ~np.isnan(values)
        weight = self.weight(lists.counts)
        missing = 1 - weight @ valued / max(weight.sum(), 1)
        fact = f"{missing:.1%} of the listed items have no {self.spec.column!r}"
        if missing > 0.9:
            raise FairrecError("missing_values", f"{fact}. Append their values as `items`.")
        means = places @ np.nan_to_num(values) / np.where(valued > 0, valued, 1)
        if missing < 1e-9:
            return Statistics(means[:, None], weight)
        unseen = Statistics((1 - valued).round(9)[:, None], weight)
        notes = [f"{fact}, and are not in the groups' means of it."]
        return Statistics(means[:, None], weight * valued, unseen=unseen, notes=notes)

    def features(self, lists: Lists) -> Features:
        statistics = self.measure(*[Output(lists=lists)] * 2)
        mean = float(np.average(statistics.column(0), weights=statistics.weight))
        by_ratio = self.spec.min_ratio and max(1 - self.spec.min_ratio, 1e-3) * mean
        bound = min(filter(None, [self.spec.tolerance, by_ratio]), default=1.0)
        centred = csr_array(np.nan_to_num(self._values - mean)[:, None])
        return Features(centred, bound, column=(self.spec.column or "", mean))
