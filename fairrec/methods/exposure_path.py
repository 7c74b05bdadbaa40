"""The exposure correction at rising strengths.

The cheapest way to move the groups' mean shares is to shift a category's scores, for each user, by
how likely that user is to be in each group. With that likelihood taken as linear in the user's
factors, `P_u . d_g`, the shift folds into the item factors:

    Q_i += sum of beta_cg d_g, over the groups g and the item's categories c

So nothing about a single user is stored, and two users with one history get the same scores
whatever they disclosed. Let `distance_cg` be group g's share of category c less the groups'
average. Then `beta = -strength * distance` minimises the lists' loss of score plus `strength` times
the squared distances. Newton steps follow that solution as the strength rises.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairrec.audit.exposure import ITEMS_AS_CATEGORIES, exposure_categories
from fairrec.audit.lists import PANEL_USERS, is_among
from fairrec.data.split import Rows
from fairrec.groups.belief import NARROW
from fairrec.groups.means import Averager
from fairrec.study import Study
from fairrec.top_k import NO_ITEM
from fairrec.types import Floats, Ints
from fairrec.weights import Weights

MAX_STAND_IN = 2.0
"""For how many test rows one validation row may stand; beyond that its noise does more harm."""


@dataclass(frozen=True)
class Point:
    strength: float
    beta: Floats
    """Categories by groups, as is `distance`."""
    distance: Floats
    lists: Ints
    """Of the path's `users`, longer than k."""
    response: float = 1.0
    """How far the last step moved the distances, over how far it was expected to."""

    @property
    def gaps(self) -> Floats:
        """Categories by pairs of groups."""
        first, second = np.triu_indices(self.distance.shape[1], 1)
        return np.abs(self.distance[:, first] - self.distance[:, second])


class ExposurePath:
    """Corrections of one base model.

    With `held_out`, the base model has seen training rows alone, and `also` names further users
    whose lists are wanted. Otherwise it has seen all rows.
    """

    def __init__(self, study: Study, base: Weights, *, held_out: bool, also: Ints | None = None):
        spec, knowledge = study.spec, study.knowledge
        assert knowledge is not None
        self.base, self.k, self.consent = base, spec.k, knowledge.membership.consent
        self.corrects_new_users = bool(spec.assume_consent)
        self.seen = study.split.train if held_out else study.rows
        self.validation: Rows | None = study.split.validation if held_out else None
        self.stand_in = min(spec.split.test / spec.split.validation, MAX_STAND_IN)
        self.depth = 2 * spec.k + 10

        belief = knowledge.belief(np.zeros(len(self.consent)), NARROW)
        weight = _sample_weights(belief.probability, spec.seed)
        self.users = np.union1d(np.flatnonzero(weight), [] if also is None else also).astype(int)
        lists, scores = base.top_k(self.users, self.depth, seen=self.seen)
        weight[self.users[lists[:, 0] == NO_ITEM]] = 0
        self._averager = Averager(belief, weight)
        shares = self._averager.shares[self.users]
        self.contrast = shares - shares.mean(axis=1, keepdims=True)
        # The audit's most listed items come from slightly different lists, so take in spares.
        categories = exposure_categories(
            study.dataset, spec, lists[:, : spec.k], items=2 * ITEMS_AS_CATEGORIES
        )
        assert categories is not None
        self.categories = categories

        movable = self.consent[self.users]
        users, contrast = self.users[movable], self.contrast[movable]
        factors = base.user_factors[users].astype(np.float64)
        chance = knowledge.reconstruction.chance[users]
        self.directions = _directions(factors, chance, contrast, weight[users] / weight.sum())
        # To first order a change of beta moves the distances by `by_category @ change @ by_group`.
        self.by_group = contrast.T @ factors @ self.directions
        self.by_category = self._sensitivity(lists, scores)
        distance = self._distance(lists)
        self.start = Point(0.0, np.zeros_like(distance), distance, lists)

    def step(self, point: Point, strength: float) -> Point:
        """One Newton step from `point`. Strength 1 about halves the distances that move most."""
        category_gain, categories = np.linalg.eigh(self.by_category)
        group_gain, groups = np.linalg.eigh(self.by_group)
        gain = np.outer(category_gain, group_gain).clip(0)
        softness = gain.max() / strength or 1.0
        residual = categories.T @ (point.distance + softness * point.beta) @ groups
        change = -categories @ (residual / (point.response * gain + softness)) @ groups.T

        beta = point.beta + change
        lists, _ = self.weights(beta).top_k(self.users, self.depth, seen=self.seen)
        distance = self._distance(lists)
        expected = (self.by_category @ change @ self.by_group).ravel()
        response = (distance - point.distance).ravel() @ expected / max(expected @ expected, 1e-30)
        response = np.clip(response, max(0.7 * point.response, 0.5), 2 * point.response)
        return Point(strength, beta, distance, lists, float(response))

    def weights(self, beta: Floats) -> Weights:
        shift = self.categories.members @ (beta @ self.directions.T)
        return replace(
            self.base,
            corrected_item_factors=self.base.item_factors + shift.astype(np.float32),
            corrected_users=self.consent,
            corrects_new_users=self.corrects_new_users,
        )

    def gap_sds(self) -> Floats:
        """Categories by pairs of groups: the sd of each gap in the base model's lists."""
        shares = self.categories.shares(self.start.lists[:, : self.k])
        share, sds = np.zeros(len(self.consent)), []
        for column in range(shares.shape[1]):
            share[self.users] = shares[:, [column]].toarray().ravel()
            sds.append(self._averager(share).differences[1])
        return np.array(sds)

    def _distance(self, lists: Ints) -> Floats:
        distance: Floats = self.categories.shares(lists, self._served(lists)).T @ self.contrast
        return distance

    def _served(self, lists: Ints) -> Floats:
        """Each place's expected weight in the list that is served.

        That list also leaves out the user's test items, which are more typical of the group than
        the items that move up: ignoring them overcorrects by a fifth. No test row may be looked at
        here, so each validation item is taken off once for itself and again in their stead.
        """
        weight = (lists != NO_ITEM).astype(np.float64)
        if self.validation is not None:
            weight[is_among(lists, self.validation, self.users)] = -self.stand_in
        total = weight.cumsum(axis=1)
        total[np.maximum.accumulate(total, axis=1) >= self.k] = self.k
        length = np.where(total[:, -1:] >= 1, total[:, -1:], np.inf)
        served: Floats = np.diff(total, axis=1, prepend=0) / length
        return served

    def _sensitivity(self, lists: Ints, scores: Floats) -> Floats:
        """How a shift of one category's scores moves each category's share of a list.

        Items trade places about the k-th, so it is the covariance of categories there, over the
        fall in score that multiplies a rank by e.
        """
        near = lists[:, self.k // 2 : 2 * self.k + 1]
        frequency = np.bincount(near[near != NO_ITEM], minlength=len(self.base.item_factors))
        frequency = frequency / max(frequency.sum(), 1)
        members = self.categories.members
        mean = frequency @ members
        covariance = (members.T @ (members * frequency[:, None])).toarray() - np.outer(mean, mean)
        fall = np.nan_to_num(scores[:, self.k // 2] - scores[:, 2 * self.k]).mean()
        ranks = np.log((2 * self.k + 1) / (self.k // 2 + 1))
        sensitivity: Floats = covariance * ranks / max(fall, 1e-9)
        return sensitivity


def _sample_weights(probability: Floats, seed: int) -> Floats:
    """One over each user's chance of being drawn, or 0. Each group gets an equal part of the
    sample, so that a rare one is not lost in it."""
    if len(probability) <= PANEL_USERS:
        return np.ones(len(probability))
    chance = (PANEL_USERS * (probability / probability.sum(axis=0)).mean(axis=1)).clip(max=1)
    drawn = np.random.default_rng([seed, 5]).random(len(chance)) < chance
    weights: Floats = drawn / chance
    return weights


def _directions(factors: Floats, chance: Floats, contrast: Floats, weight: Floats) -> Floats:
    """Factors by groups: the `d_g`, from the users with consent alone.

    They are fitted to the classifier's out-of-fold view, not to what users disclosed, which a fit
    with many factors would learn by heart. The answers only scale and mix the few fitted columns.
    """
    weighted = factors * weight[:, None]
    gram = weighted.T @ factors
    centred = chance[:, 1:] - weight @ chance[:, 1:] / max(weight.sum(), 1e-12)
    fitted = np.linalg.pinv(gram, 1e-6, hermitian=True) @ (weighted.T @ centred)
    mixing = np.linalg.pinv(fitted.T @ gram @ fitted, 1e-6, hermitian=True)
    directions: Floats = fitted @ mixing @ fitted.T @ (factors.T @ contrast)
    return directions
