"""Groups of the undisclosed users where people choose whether to disclose (exponential tilting).

Among the disclosed, a group's log odds are `e = theta . (x, h)`, where `x` are a user's traits and
`h` is the classifier's score. Among the undisclosed they are `e + delta . x`. Given the group and
the traits, disclosing is taken not to depend on `h`. The log odds of not disclosing are then

    alpha . z + logsumexp(e + delta . x) - logsumexp(e)

for some terms `z` of the traits. So how disclosing varies with `h` shows `delta`, and all three
are fitted together: on the disclosed users' groups, and on who disclosed.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.special import expit, logit, softmax

from fairrec.groups.disclosure import KnownShares, bands_of
from fairrec.groups.membership import Membership
from fairrec.groups.regression import (
    Covariates,
    Regression,
    blocks,
    information,
    minimise,
    normalised,
    standardised,
)
from fairrec.types import Floats, Ints

# Prior sds of the standardised covariates' coefficients, as log odds between two groups.
CONSTANT_SD, TRAIT_SD = 10.0, 1.0
"""The priors of `theta`, the groups' log odds among disclosed users."""
CONSTANT_TILT_SD, TRAIT_TILT_SD = 1.5, 0.5
"""The priors of `delta`, by which those log odds differ among undisclosed users."""
COMPONENT_SD, VIEW_SDS, RATE_SD = 0.3, [2.0, 0.3], 3.0
SLIGHT_SD = 0.03
"""The alternative for a coefficient that may well be nearly zero."""
COMPONENTS, KNOTS = 4, 5
CURVATURE_CELLS = 400_000
"""The curvature costs most, so it is taken from a sample of at most this many users by groups."""


@dataclass(frozen=True)
class Tilt:
    regression: Regression
    """The regression that predicts the undisclosed users' groups."""
    covariates: Covariates
    """The undisclosed users' covariates."""
    stand_ins: Floats
    """How many undisclosed users each disclosed user represents."""


class TiltFitter:
    """Fits a tilt for each statistic. Every array covers the users who consented."""

    def __init__(self, membership: Membership, view: Floats, traits: list[Floats]) -> None:
        """`view` is the classifier's, groups by users. It and the `traits`, of which activity is
        the first, are standardised."""
        self._group = membership.group[membership.consent]
        self._known = KnownShares.of(membership)
        self._traits = traits
        self._own = np.stack([view, view * traits[0]], axis=1)
        # The classifier's scores for similar groups, such as age bands, share their signal but not
        # their noise. If each group had only its own score, that noise would be mistaken for
        # evidence about `delta`.
        main = np.linalg.eigh(view @ view.T)[1][:, :0:-1][:, :COMPONENTS]
        components = standardised(main.T @ view)
        self._components = components if len(view) > 2 else components[:0]
        terms = [term for trait in traits for term in self._curve(trait)]
        terms += [one * other for one, other in combinations(traits, 2)]
        # Known shares settle the constant of `delta`, so disclosing may then depend on taste too.
        self._rate_terms = [np.ones(len(self._group)), *terms, *(components if self._known else [])]

    def __call__(self, statistic: Floats) -> Tilt:
        """`statistic` is standardised."""
        model = self._model(statistic)
        mode, hessian, _ = minimise(model.evaluate, self._head_start, tolerance=0.05)
        # Activity's part in `theta` is always free, as it is without a tilt.
        optional = [*model.delta.T, model.theta[:, 2 : len(model.traits)].ravel()]
        mean, covariance = _average_over_priors(mode, hessian, model.precision, optional)
        tilted = model.adds_delta
        regression = Regression(
            (tilted @ mean).reshape(model.theta.shape),
            np.linalg.cholesky(tilted @ covariance @ tilted.T),
        )
        return Tilt(regression, model.x.of(self._group < 0), model.stand_ins(mean))

    @cached_property
    def _head_start(self) -> Floats:
        model = self._model(np.zeros(len(self._group)))
        return minimise(model.evaluate, np.zeros(len(model.precision)), tolerance=1)[0]

    def _model(self, statistic: Floats) -> _Model:
        traits = [np.ones(len(statistic)), *self._traits, statistic]
        x = Covariates(np.array([*traits, *self._components]), self._own)
        own_terms = self._curve(statistic) + [statistic * trait for trait in self._traits]
        rate_terms = np.array(self._rate_terms + own_terms)
        return _Model(self._group, x, len(traits), rate_terms, self._known)

    def _curve(self, trait: Floats) -> list[Floats]:
        """Terms for a flexible curve of disclosing against one trait, which can also follow
        steps. Any such dependence that they missed would be attributed to `delta`."""
        knots = np.quantile(trait, np.linspace(0, 1, KNOTS + 2)[1:-1])
        band, silent = bands_of(trait), self._group < 0
        rate = (np.bincount(band, silent) + 10 * silent.mean()) / (np.bincount(band) + 10)
        steps = (logit(rate) - logit(silent.mean()))[band]
        return [trait, *standardised((trait - knots[:, None]).clip(0)), steps]


class _Model:
    """The joint posterior. `theta`, `delta` and `alpha` are places in one vector."""

    def __init__(
        self,
        group: Ints,
        x: Covariates,
        n_traits: int,
        rate_terms: Floats,
        known: KnownShares | None,
    ) -> None:
        """The first `n_traits` of the shared covariates are tilted, and begin with a constant."""
        self.group, self.x, self.rate_terms, self.known = group, x, rate_terms, known
        n_groups, self.traits = len(x.own), x.shared[:n_traits]
        theta_sds = [CONSTANT_SD] + [TRAIT_SD] * (n_traits - 1)
        theta_sds += [COMPONENT_SD] * (len(x.shared) - n_traits) + VIEW_SDS
        delta_sds = [CONSTANT_TILT_SD] + [TRAIT_TILT_SD] * (n_traits - 1)
        sds = [theta_sds * n_groups, delta_sds * n_groups, [RATE_SD] * len(rate_terms)]
        self.precision = 2 / np.concatenate(sds) ** 2
        places = np.arange(len(self.precision))
        theta, delta, self.alpha = np.split(places, np.cumsum([len(sds[0]), len(sds[1])]))
        self.theta, self.delta = theta.reshape(n_groups, -1), delta.reshape(n_groups, -1)
        self.adds_delta = np.eye(len(theta), len(places))
        """From the vector to the undisclosed users' coefficients."""
        self.adds_delta[self.theta[:, :n_traits], self.delta] = 1

    def evaluate(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The negative log posterior, its gradient, and Fisher's information for its Hessian."""
        cost, gradient = self.precision @ point**2 / 2, self.precision * point
        hessian = np.diag(self.precision)
        stride = -(-len(self.group) * len(self.theta) // CURVATURE_CELLS)
        for users in blocks(len(self.group)):
            x, traits, terms = self.x.of(users), self.traits[:, users], self.rate_terms[:, users]
            silent = self.group[users] < 0
            target = self.group[users] == np.arange(len(self.theta))[:, None]
            e = x.log_odds(point[self.theta])
            p, log_total = normalised(e)
            q, tilted_total = normalised(e + point[self.delta] @ traits)
            log_odds = point[self.alpha] @ terms + tilted_total - log_total
            cost += np.logaddexp(0, log_odds).sum() - silent @ log_odds
            cost += ~silent @ log_total - np.vdot(target, e)
            rate = expit(log_odds)
            error = rate - silent
            gradient[self.theta] += x.sums(p * ~silent - target + (q - p) * error)
            gradient[self.delta] += q * error @ traits.T
            gradient[self.alpha] += terms @ error
            some = (each[..., ::stride].copy() for each in (traits, terms, p, q, rate))
            hessian += stride * _information(x.of(slice(None, None, stride)).stacked(), *some)
        if self.known:
            miss, slopes = self._shares(point)
            miss -= self.known.value
            cost += miss**2 @ (0.5 / self.known.variance)
            gradient += miss / self.known.variance @ slopes
            hessian += slopes.T / self.known.variance @ slopes
        return float(cost), gradient, hessian

    def stand_ins(self, point: Floats) -> Floats:
        """Each disclosed user's odds of not disclosing, without the most extreme."""
        users = self.group >= 0
        log_odds = np.vecdot(point[self.delta][self.group[users]], self.traits.T[users])
        log_odds += (point[self.alpha] @ self.rate_terms)[users]
        odds: Floats = np.exp(log_odds.clip(*np.quantile(log_odds, [0.01, 0.99])))
        return odds

    def _shares(self, point: Floats) -> tuple[Floats, Floats]:
        """The groups' shares of the undisclosed users, and their slopes in the vector."""
        silent = self.group < 0
        q, _ = normalised(self.x.log_odds((self.adds_delta @ point).reshape(self.theta.shape)))
        weight = silent / silent.sum()
        return q @ weight, self.x.slopes(q, weight[None], np.arange(len(q))) @ self.adds_delta


def _information(
    stacked: Floats, traits: Floats, terms: Floats, p: Floats, q: Floats, rate: Floats
) -> Floats:
    """Fisher's information from who disclosed, and from the disclosed users' groups."""
    by_theta, by_delta = (q - p)[:, None] * stacked, q[:, None] * traits
    slopes = np.concatenate([*by_theta, *by_delta, terms]) * np.sqrt(rate * (1 - rate))
    found: Floats = slopes @ slopes.T
    of_groups = information(stacked * np.sqrt(1 - rate), p)
    found[: len(of_groups), : len(of_groups)] += of_groups
    return found


def _average_over_priors(
    mode: Floats, hessian: Floats, precision: Floats, optional: list[Ints]
) -> tuple[Floats, Floats]:
    """The posterior's mean and covariance if each `optional` set of coefficients is as likely to
    be slight as free. Freeing all of them would add noise that most data give no reason for.

    Under Laplace's approximation a narrower prior needs no new fit.
    """
    means, covariances, log_evidence, pull = [], [], [], hessian @ mode
    for slight in product([False, True], repeat=len(optional)):
        narrower = precision.copy()
        for chosen, coefficients in zip(slight, optional, strict=True):
            if chosen:
                narrower[coefficients] = 2 / SLIGHT_SD**2
        curvature = hessian + np.diag(narrower - precision)
        covariances.append(np.linalg.inv(curvature))
        means.append(covariances[-1] @ pull)
        fit = means[-1] @ pull - np.linalg.slogdet(curvature)[1]
        log_evidence.append((fit + np.log(narrower).sum()) / 2)
    chance = softmax(log_evidence)
    mean = chance @ means
    apart = means - mean
    return mean, np.tensordot(chance, covariances, 1) + apart.T * chance @ apart
