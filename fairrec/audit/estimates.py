"""Group means and gaps of any per-user statistic, with intervals."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.stats import norm

from fairrec.audit.chance import Chance, of_visitors
from fairrec.groups.ambiguity import AmbiguitySet
from fairrec.groups.belief import Belief, Disclosure
from fairrec.groups.means import Averager, Means
from fairrec.groups.model import GroupModel
from fairrec.groups.reconstruction import Z95
from fairrec.results import MIN_GROUP_USERS, Gap, Measure
from fairrec.types import Floats, Ints, Mask

ROUNDING = 1e-12
"""How far below zero rounding may take a mean of rates."""


class Estimator:
    """Estimates come from the first belief; intervals are the smallest that hold every belief's.

    `weight` is how much each user counts. `truth` is used for the `true` figures alone.
    `if_refused`, where a method takes it, is as for `Averager`.
    """

    def __init__(
        self,
        group_model: GroupModel,
        beliefs: Sequence[Belief],
        weight: Floats,
        truth: Ints | None,
        evidence: Floats | None = None,
    ) -> None:
        self.group_model = group_model
        self.beliefs = beliefs
        self.weight = weight
        self.truth = truth
        self._evidence = weight if evidence is None else evidence
        self.averagers = [Averager(belief, weight, evidence) for belief in beliefs]
        self._chance: Chance | None = None

    def among(self, users: Mask) -> Self:
        return type(self)(
            self.group_model, self.beliefs, self.weight * users, self.truth, self._evidence
        ).allowing_for(self._chance)

    def allowing_for(self, chance: Chance | None) -> Self:
        """The same estimates, with intervals that also cover the chance in live traffic."""
        widened = copy(self)
        widened._chance = chance
        return widened

    @property
    def disclosure(self) -> Disclosure | None:
        """Whether who disclosed looks random; None where that cannot be tested."""
        return self.beliefs[0].disclosure

    @cached_property
    def large_enough(self) -> Mask:
        """The groups with enough users that a figure exposes none of them."""
        expected_users: Floats = (self.weight > 0) @ self.beliefs[0].probability
        return expected_users > MIN_GROUP_USERS - 1e-6

    @cached_property
    def _ambiguity(self) -> AmbiguitySet:
        return AmbiguitySet(self.group_model, self.weight)

    def by_group(
        self, statistic: Floats, *, if_refused: Floats | None = None
    ) -> dict[str, Measure | None]:
        """Each group's mean, or None for one that is too small."""
        fits = self._means(statistic, if_refused)
        values = np.array([fit.value for fit in fits])
        margins = Z95 * np.sqrt([fit.covariance.diagonal().clip(0) for fit in fits])
        low, high = (values - margins).min(axis=0), (values + margins).max(axis=0)
        true = self._known_means(statistic, self.truth)
        return {
            name: Measure(estimate=values[0, k], low=low[k], high=high[k], true=_number(true[k]))
            if self.large_enough[k]
            else None
            for k, name in enumerate(self.group_model.membership.names)
        }

    def difference(
        self, statistic: Floats, *, among_tests: int = 1, if_refused: Floats | None = None
    ) -> Measure | None:
        """The largest gap between two groups, or None if a group is too small.

        The largest of many estimates is too high by chance, so the lower end allows for the
        number of pairs, times `among_tests` if this is one of several gaps that compete.
        """
        if not self.large_enough.all():
            return None
        means = self._means(statistic, if_refused)
        strict, wary = self._for_failing(means, statistic, among_tests)
        fits, wary_fits = ([fit.differences for fit in each] for each in (means, wary))
        return Measure(
            estimate=fits[0][0].max(),
            low=max(0.0, min((gap - strict * sd).max() for gap, sd in wary_fits)),
            high=max((gap + Z95 * sd).max() for gap, sd in fits),
            true=_number(np.ptp(self._known_means(statistic, self.truth))),
        )

    def gap(
        self, statistic: Floats, *, among_tests: int = 1, if_refused: Floats | None = None
    ) -> Gap | None:
        """`difference`, together with the gap among disclosed users and, if known, the true gap."""
        difference = self.difference(statistic, among_tests=among_tests, if_refused=if_refused)
        if difference is None:
            return None
        disclosed = self._known_means(statistic, self.group_model.membership.group)
        return Gap(
            **difference.model_dump(),
            disclosed_only=_number(np.ptp(disclosed)),
            worst_case=max(0.0, self._ambiguity.worst_gap(statistic)),
        )

    def ratio(
        self, statistic: Floats, *, among_tests: int = 1, if_refused: Floats | None = None
    ) -> Measure | None:
        """The lowest group mean over the highest, and 1 if all are zero. None if a mean is
        negative or a group is too small. The upper end allows for chance as in `difference`."""
        fits = self._means(statistic, if_refused)
        if not self.large_enough.all() or fits[0].value.min() < -ROUNDING:
            return None
        true = _number(_lowest_over_highest(self._known_means(statistic, self.truth)))
        estimate = _lowest_over_highest(fits[0].value)
        if not fits[0].value.any():
            return Measure(estimate=1, low=1, high=1, true=true)
        strict, wary = self._for_failing(fits, statistic, among_tests)
        return Measure(
            estimate=estimate,
            low=min(estimate, *(fit.least_ratios(Z95).min() for fit in fits)),
            high=max(estimate, *(1 / fit.least_ratios(strict).max() for fit in wary)),
            true=true,
        )

    def _means(self, statistic: Floats, if_refused: Floats | None) -> list[Means]:
        fits = [average(statistic, if_refused=if_refused) for average in self.averagers]
        if self._chance is None:
            return fits
        probability = self.beliefs[0].probability
        variance = self._chance.of_sampling(statistic, self.weight, probability, fits[0].value)
        return _widened(fits, variance)

    def _for_failing(
        self, fits: list[Means], statistic: Floats, among_tests: int
    ) -> tuple[float, list[Means]]:
        """The number of sds, and the means, for the end of an interval that can show a failure."""
        tests = len(fits[0].differences[0]) * among_tests
        if self._chance is None:
            return norm.isf(0.025 / tests), fits
        tail = self._chance.false_alarm_rate / 2 / tests
        variance = of_visitors(statistic, self.weight, self.beliefs[0].probability, tail)
        return norm.isf(tail), _widened(fits, variance)

    def _known_means(self, statistic: Floats, group: Ints | None) -> Floats:
        """Plain means over the users whose group is given; NaN where they are too few."""
        n_groups = self.group_model.membership.n_groups
        if group is None:
            return np.full(n_groups, np.nan)
        counted = (group >= 0) & (self.weight > 0)
        group, weight = group[counted], self.weight[counted]
        enough = np.bincount(group, minlength=n_groups) >= MIN_GROUP_USERS
        totals = np.where(enough, np.bincount(group, weight, n_groups), np.nan)
        return np.bincount(group, weight * statistic[counted], n_groups) / totals


def rests_on_few(statistic: Floats, weight: Floats) -> bool:
    """Whether a few users account for nearly all of the variation. The groups' means would then
    reveal which groups those users are in, or are inferred to be in."""
    counted = weight > 0
    if not counted.any():
        return False
    pull = np.sort(weight[counted] * np.abs(statistic[counted] - np.median(statistic[counted])))
    return bool(pull[1 - MIN_GROUP_USERS :].sum() > 0.9 * pull.sum())


def _widened(fits: list[Means], variance: Floats) -> list[Means]:
    return [Means(fit.value, fit.covariance + np.diag(variance)) for fit in fits]


def _lowest_over_highest(means: Floats) -> float:
    """NaN if a mean is unknown or negative."""
    if not means.min() >= -ROUNDING:
        return np.nan
    return max(0.0, float(means.min() / means.max())) if means.max() > 0 else 1.0


def _number(value: float | np.floating) -> float | None:
    return None if np.isnan(value) else float(value)
