"""The chance in one period of live traffic, which an audit of fixed test rows does not have.

A pass speaks of what was served in the period, so its end of an interval only has to cover the
sampling of the record. A failure raises an alarm about the service, so its end also has to cover
who happened to come, and what they happened to ask for.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import norm, t

from fairrec.criteria.interface import Statistics
from fairrec.output import Traffic
from fairrec.types import Floats


@dataclass(frozen=True)
class Chance:
    """`Traffic`, for one of a criterion's values."""

    false_alarm_rate: float
    share: float
    half_weight: Floats
    """Each user's weight in a random half of the record."""
    half_offset: Floats
    """How far each user's value in that half is from their value in the whole."""

    @classmethod
    def of(cls, traffic: Traffic, whole: Statistics, half: Statistics | None, column: int) -> Self:
        half = half or whole
        offset = half.column(column) - whole.column(column)
        return cls(traffic.false_alarm_rate, traffic.share, half.weight, offset)

    def of_sampling(
        self, statistic: Floats, weight: Floats, probability: Floats, means: Floats
    ) -> Floats:
        """The variance of each group's mean that comes from recording only a share.

        The difference between two random halves varies as their sum does, whether lists or whole
        users were drawn.
        """
        in_half = self.half_weight * (weight > 0)
        difference = (2 * in_half - weight)[:, None] * (statistic[:, None] - means)
        difference += (2 * in_half * self.half_offset)[:, None]
        squares: Floats = (probability * difference**2).sum(axis=0)
        return (1 - self.share) * squares / _totals(weight, probability) ** 2


def of_visitors(statistic: Floats, weight: Floats, probability: Floats, tail: float) -> Floats:
    """The variance of each group's mean if the users had been drawn from a larger population.

    It is the jackknife's, with each user as one draw, since a user's lists are much alike. It is
    enlarged so that the normal quantile of `tail` reaches as far as Student's would.
    """
    came = weight > 0
    value, weight, probability = statistic[came, None], weight[came], probability[came]
    totals, own = _totals(weight, probability), weight[:, None]
    deviation = value - (own * probability * value).sum(axis=0) / totals
    others = np.maximum(totals - probability * own, 1e-9 * totals)
    terms = probability * (own * deviation / others) ** 2
    # A small group's users may all happen to agree, so each varies at least as all users do.
    pooled = (probability * deviation**2).sum() / len(value)
    variance: Floats = np.maximum(terms.sum(axis=0), pooled * (weight**2 @ probability) / totals**2)
    if not terms.any():
        return variance
    # Satterthwaite's degrees of freedom, which are few where a few users make most of the variance.
    shares = terms.sum(axis=1) / terms.sum()
    freedom = max(2 / (shares @ shares) - 1, 1)
    return variance * float(t.isf(tail, freedom) / norm.isf(tail)) ** 2


def _totals(weight: Floats, probability: Floats) -> Floats:
    totals: Floats = weight @ probability
    return np.where(totals > 0, totals, np.inf)
