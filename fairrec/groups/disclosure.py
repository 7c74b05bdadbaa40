"""Test whether the users who disclosed are a random sample of equally active users.

Disclosing might depend on the group, or on a trait in a way that differs between groups. It then
also depends on the classifier's score (its `view`), or on that score times the trait. Both are
known for undisclosed users too, so the dependence can be tested.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import pinvh
from scipy.sparse import csc_array
from scipy.stats import chi2

from fairrec.groups.membership import Membership
from fairrec.groups.regression import blocks, standardised
from fairrec.types import Floats, Ints

POSITIVITY_LEVEL = 0.015
BROAD_LEVEL = TASTE_LEVEL = SHARES_LEVEL = 0.005
"""The false alarm rate of each test that all statistics share. The test of positivity by group
gets the largest, since that kind of self-selection is what biases a gap in scores."""
STATISTIC_LEVEL = 0.01 / 200
"""The false alarm rate of one statistic's own test. An audit makes up to 200 of them."""
MIN_USERS = 20
"""The test needs this many disclosed users, and as many inferred ones."""
BANDS, BAND_USERS = 32, 100
SHARE_SD = 0.005
"""The standard deviation of the error in a stated population share, which is usually rounded."""
REFUSERS_SHARE_SD = 0.1
"""How far a group's share among those who refused may be from its share among the inferred."""


@dataclass(frozen=True)
class KnownShares:
    """The groups' shares of the inferred users, as the population's shares imply them."""

    value: Floats
    variance: Floats

    @classmethod
    def of(cls, membership: Membership) -> Self | None:
        if membership.population is None:
            return None
        compared, inferred = np.count_nonzero(~membership.left_out), membership.inferred.sum()
        silent = inferred + membership.not_inferred.sum()
        rest = (membership.population * compared - membership.sizes(membership.disclosed)).clip(1)
        value = rest / rest.sum()
        stated = (SHARE_SD * compared / silent) ** 2
        refused = (REFUSERS_SHARE_SD * (1 - inferred / silent)) ** 2
        return cls(value, stated + refused + value / inferred)


class DisclosureTest:
    """Score tests within bands of activity. Every array is over the users with consent."""

    def __init__(
        self,
        membership: Membership,
        chance: Floats,
        size: Floats,
        positivity: Floats,
        tastes: Floats,
    ) -> None:
        """`chance` is groups by users. `size` and `positivity` are standardised."""
        self._membership, self._chance = membership, chance
        self._traits, self._positivity = [np.ones(len(size)), size, positivity], positivity
        self._tastes = standardised(tastes)
        disclosed = membership.disclosed[membership.consent]
        self._band = band = bands_of(size)
        counts = np.bincount(band)
        self._band_means = csc_array((1 / counts[band], (np.arange(len(band)), band)))
        rate = (np.bincount(band, disclosed) / counts)[band]
        self._residual, self._sd = disclosed - rate, np.sqrt(rate * (1 - rate))

    @cached_property
    def flags_all(self) -> bool:
        """Whether disclosing depends on the group or on the history, which biases any statistic."""
        lean = self._chance - self._chance.mean(axis=1, keepdims=True)
        return (
            self._surprise(self._traits, self._chance, BROAD_LEVEL) > 0
            or self._surprise([self._positivity], lean, POSITIVITY_LEVEL) > 0
            or self._shares_p_value() < SHARES_LEVEL
            or self.telling_taste is not None
        )

    @cached_property
    def telling_taste(self) -> Floats | None:
        """The mix of tastes that disclosing depends on most, in any group, if it depends on any
        beyond what the other traits explain."""
        if not len(self._tastes):
            return None
        traits, chance = [*self._traits, *self._tastes], self._chance
        slopes, distance, freedom = self._fit(traits, chance, self._sd)
        _, explained, used = self._fit(self._traits, chance, self._sd)
        if distance - explained <= chi2.isf(TASTE_LEVEL, max(freedom - used, 1)):
            return None
        effects = slopes[len(self._traits) :].T @ self._tastes
        effects *= chance.mean(axis=1, keepdims=True)  # a small group's slopes are mostly noise
        taste: Floats = np.linalg.eigh(effects @ effects.T)[1][:, -1] @ effects
        return taste

    def surprise(self, statistic: Floats) -> float:
        """How clearly disclosing depends on this standardised statistic in some group. The
        result is above 0 if the dependence is significant."""
        return self._surprise([statistic], self._chance, STATISTIC_LEVEL)

    def _shares_p_value(self) -> float:
        known = KnownShares.of(self._membership)
        if known is None:
            return 1.0
        sizes = self._membership.sizes(self._membership.labelled)
        shares = sizes / sizes.sum()
        variance = known.variance + np.maximum(known.value, shares) / sizes.sum()
        return float(chi2.sf(np.sum((shares - known.value) ** 2 / variance), len(sizes) - 1))

    def _surprise(self, traits: list[Floats], views: Floats, level: float) -> float:
        """The chi-squared statistic minus its critical value.

        If few users have a trait, either the expected or the observed variance can be far too
        small, but never both. So a result that is significant with one is checked with the other.
        """
        excess = np.inf
        for sd in (self._sd, self._residual):
            _, distance, freedom = self._fit(traits, views, sd)
            excess = min(excess, distance - chi2.isf(level, max(freedom, 1)))
            if excess <= 0:
                break
        return float(excess)

    def _fit(self, traits: list[Floats], views: Floats, sd: Floats) -> tuple[Floats, float, int]:
        """Disclosing's slope in each trait times each view, their chi-squared, and its degrees of
        freedom. `sd` is that of whether each user discloses."""
        means = np.vstack([trait * views @ self._band_means for trait in traits])
        score = np.concatenate([views @ (trait * self._residual) for trait in traits])
        covariance = np.zeros((len(score),) * 2)
        for users in blocks(len(sd)):
            terms = np.vstack([trait[users] * views[:, users] for trait in traits])
            terms = (terms - means.take(self._band[users], axis=1)) * sd[users]
            covariance += terms @ terms.T
        inverse, freedom = pinvh(covariance, atol=1e-9, rtol=1e-9, return_rank=True)
        slopes = inverse @ score
        return slopes.reshape(len(traits), -1), float(slopes @ score), freedom


def bands_of(trait: Floats) -> Ints:
    """Users in bands of about equal size, numbered from 0. Equal values share a band."""
    count = np.clip(len(trait) // BAND_USERS, 1, BANDS)
    band = np.searchsorted(np.quantile(trait, np.linspace(0, 1, count + 1)[1:-1]), trait)
    numbers: Ints = (np.bincount(band) > 0).cumsum()[band] - 1
    return numbers
