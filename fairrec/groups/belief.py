"""Each user's probability of being in each group, which this package calls a belief.

Treating a classifier's guesses as true hides part of a gap, and the disclosed users alone are too
few. So each undisclosed user gets probabilities from a small Bayesian softmax regression. A group's
mean is then uncertain for two reasons: the users' groups and the regression's coefficients. A
belief is never stored. docs/intervals.md explains the method.

The classifier's score for a user is called its `view`, and a belief that allows for self-selected
disclosure is called `tilted`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fairrec.groups.disclosure import MIN_USERS, DisclosureTest
from fairrec.groups.membership import Membership, one_hot
from fairrec.groups.reconstruction import CLASSIFIER_SD, INTERCEPT_SD, Reconstruction
from fairrec.groups.refusers import Link
from fairrec.groups.regression import Covariates, Regression, regress
from fairrec.groups.regression import standardised as standardised
from fairrec.groups.tilt import TiltFitter
from fairrec.types import Floats, Ints

Disclosure = Literal["random", "self_selected"]

# Prior standard deviations of the regression's coefficients. Covariates are standardised, and
# coefficients are log odds between two groups.
ACTIVITY_SD = 0.3
NARROW, WIDE = 0.03, 1.0
"""Two priors for the audited statistic, which may add little or much to the classifier's score."""
POSITIVITY_SD = 0.3
"""The widest prior for a user's share of liked rows. Corrections of scores depend on that share,
so a belief that ignored it would misjudge them by more than the interval's width."""
DECISIVE_EVIDENCE = np.log(3)
SAMPLED_PER_GROUP = 2500
EXTREME = 4.0
"""Traits are clipped at this many standard deviations, so that a few users cannot decide a fit."""


@dataclass(frozen=True)
class MembershipPosterior:
    """The inferred users, whose log odds are `coefficients . covariates` for each group."""

    users: Ints
    probability: Floats
    """Groups by users."""
    covariates: Covariates
    spread: Floats
    """A square root of the coefficients' covariance."""

    def root(self, pulls: Floats, groups: Ints) -> Floats:
        """A square root of the covariance that the uncertain coefficients add to groups' means.

        Each row of `pulls` says how far each user, if in the group that `groups` names for that
        row, would move the group's mean.
        """
        stride, probability, covariates = self._sample
        found: Floats = (
            stride * covariates.slopes(probability, pulls[:, ::stride], groups) @ self.spread
        )
        return found

    @cached_property
    def _sample(self) -> tuple[int, Floats, Covariates]:
        """Evenly spaced users. They are enough for a slope that only sets an interval's width."""
        stride = max(1, int(self.probability.sum(axis=1).min() / SAMPLED_PER_GROUP))
        sampled = np.arange(len(self.users)) % stride == 0
        return stride, self.probability.compress(sampled, axis=1), self.covariates.of(sampled)


@dataclass(frozen=True)
class Belief:
    membership: Membership
    probability: Floats
    """Users by groups. A disclosed user has 1 in their own group, and a left-out user has zeros.
    The row of a user who refused inference holds the groups' shares among disclosed users."""
    posterior: MembershipPosterior | None
    log_evidence: float
    """How well this prior explains the disclosed users' groups."""
    stand_ins: Floats
    """How much each disclosed user counts as evidence about those who refused."""
    link: Link | None
    """The disclosed users' gaps in the statistic that was fitted, if some users refused."""
    disclosure: Disclosure | None = None
    """Whether disclosure looks random. None if there were too few users to test it."""


class BeliefFitter:
    """Fits a belief for each statistic. A first fit without any is the starting point for all.

    A statistic is the per-user figure that is being audited, or NaN if a user has none. It must
    come from a model that saw no attribute.
    """

    def __init__(
        self,
        membership: Membership,
        reconstruction: Reconstruction,
        activity: Ints,
        positivity: Floats,
        tastes: Floats | None,
    ) -> None:
        self.membership, self._chance = membership, reconstruction.chance
        consent = membership.consent
        self._view = standardised(reconstruction.logits[consent].T.copy())
        self._size = standardised(np.log1p(activity[consent]))
        self._traits = self._trait(np.log1p(activity)), self._trait(positivity)
        self._tastes = np.zeros((0, consent.sum())) if tastes is None else tastes
        self._known = membership.disclosed[consent]

    def pair(self, statistic: Floats) -> tuple[Belief, Belief]:
        """The belief that gives the estimate, and an alternative that the interval must also cover.

        If disclosure looks self-selected, the first is the tilted belief, and the alternative is
        the untilted one, in case the tilt's assumption is false. Otherwise the two differ in their
        prior. The wide prior comes first only if the disclosed users clearly favour it, because its
        noise would end up in every correction.
        """
        test = self._test
        if test and (test.flags_all or test.surprise(self._trait(statistic)) > 0):
            return self._tilted(statistic), self.untilted(statistic, [WIDE])[0]
        narrow, wide = self.untilted(statistic, [NARROW, WIDE])
        decisive = wide.log_evidence - narrow.log_evidence > DECISIVE_EVIDENCE
        first, rival = (wide, narrow) if decisive else (narrow, wide)
        return replace(first, disclosure="random" if test else None), rival

    def for_all(self, statistics: Floats) -> Belief:
        """One belief for every column, tilted by the one that disclosing depends on most."""
        test, nothing = self._test, np.zeros(len(statistics))
        surprises = [test.surprise(self._trait(column)) for column in statistics.T] if test else []
        if max(surprises, default=0) > 0:
            return self._tilted(statistics[:, np.argmax(surprises)])
        if test and test.flags_all:
            return self._tilted(nothing)
        return replace(self.untilted(nothing, [NARROW])[0], disclosure="random" if test else None)

    def untilted(self, statistic: Floats, prior_sds: list[float]) -> list[Belief]:
        """A belief for each prior, assuming that users with similar histories and statistics are
        equally likely to be in a group whether or not they disclosed."""
        if not self.membership.inferred.any():
            return [self._belief(statistic, None)] * len(prior_sds)
        x = self._covariates(standardised(statistic[self.membership.consent]))
        known, unknown = x.of(self._known), x.of(~self._known)
        beliefs, start = [], self._head_start
        for prior_sd in prior_sds:
            fit = self._regress(known, prior_sd, start)
            beliefs.append(self._belief(statistic, (fit, unknown)))
            start = fit.coefficients
        return beliefs

    def _tilted(self, statistic: Floats) -> Belief:
        tilt = self._tilt(self._trait(statistic))
        belief = self._belief(statistic, (tilt.regression, tilt.covariates), tilt.stand_ins)
        return replace(belief, disclosure="self_selected")

    @cached_property
    def _test(self) -> DisclosureTest | None:
        if min(self._known.sum(), (~self._known).sum()) < MIN_USERS:
            return None
        chance = self._chance[self.membership.consent].T.copy()
        return DisclosureTest(self.membership, chance, *self._traits, self._tastes)

    @cached_property
    def _tilt(self) -> TiltFitter:
        taste = self._test.telling_taste if self._test else None
        tastes = [] if taste is None else [standardised(taste).clip(-EXTREME, EXTREME)]
        return TiltFitter(self.membership, self._view, [*self._traits, *tastes])

    @cached_property
    def _head_start(self) -> Floats:
        known = self._covariates(np.zeros(len(self._known))).of(self._known)
        return self._regress(known, NARROW, None).coefficients

    def _trait(self, values: Floats) -> Floats:
        return standardised(values[self.membership.consent]).clip(-EXTREME, EXTREME)

    def _covariates(self, statistic: Floats) -> Covariates:
        shared = [np.ones(len(statistic)), self._size, statistic, self._traits[1]]
        return Covariates(np.array(shared), self._view[:, None])

    def _regress(self, known: Covariates, prior_sd: float, start: Floats | None) -> Regression:
        group = self.membership.group[self.membership.labelled]
        sds = [INTERCEPT_SD, ACTIVITY_SD, prior_sd, min(prior_sd, POSITIVITY_SD), CLASSIFIER_SD]
        return regress(known, group, sds, start)

    def _belief(
        self,
        statistic: Floats,
        fitted: tuple[Regression, Covariates] | None,
        odds_of_silence: Floats | None = None,
    ) -> Belief:
        membership, posterior, log_evidence = self.membership, None, 0.0
        probability = one_hot(membership.group, membership.n_groups)
        probability[membership.not_inferred] = membership.shares
        if fitted:
            (fit, x), users = fitted, np.flatnonzero(membership.inferred)
            posterior = MembershipPosterior(users, fit.predict(x), x, fit.spread)
            probability[users], log_evidence = posterior.probability.T, fit.log_evidence
        stand_ins = np.ones(len(statistic))
        if odds_of_silence is not None:
            stand_ins[membership.labelled] = odds_of_silence / odds_of_silence.mean()
        refused = membership.not_inferred.any()
        link = Link.measure(membership, statistic, stand_ins) if refused else None
        return Belief(membership, probability, posterior, log_evidence, stand_ins, link)
