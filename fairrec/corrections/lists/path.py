"""Fit the correction of lists at rising strengths.

The cheapest way to move the groups' mean shares is to shift a feature's scores, for each user, by
how likely that user is to be in each group. Let `distance` be a group's mean of a feature less the
groups' average. Then `beta = -strength * distance` minimises the lists' loss of score plus
`strength` times the squared distances. Newton steps follow that solution as the strength rises.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import LinearOperator, cg

from fairrec.audit.evaluation import share_kept
from fairrec.corrections.evidence import ListEvidence
from fairrec.corrections.interface import Correction
from fairrec.corrections.lists.correction import ListCorrection
from fairrec.corrections.lists.goal import Goal
from fairrec.corrections.lists.leans import with_leans
from fairrec.corrections.lists.new_items import Effects, ValueEffect
from fairrec.corrections.selection import Path, Trial
from fairrec.corrections.summaries import common_consent
from fairrec.models.accuracy import PANEL_USERS
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Lists
from fairrec.requirements import Target
from fairrec.results import Candidate
from fairrec.types import Floats, Ints, Mask

STAND_INS = 4000
"""This many lists of disclosed users are also made as if those users had refused inference, to
show what the correction does for users without consent."""
MAX_PULLS = 12
PULL = 0.5
FURTHER_STEPS, CONVERGED = 8, 0.1
"""Steps go on until each distance is within this share of its bound of where it should be."""
LEAST_RELEASE = 0.9
"""Related features pull each other along, so letting go of one at once would swing the gaps."""


@dataclass(frozen=True)
class _Point:
    beta: Floats
    """Features by groups, for all requirements side by side."""
    distance: Floats
    """The same shape, among users with consent: nobody is overcorrected to make up for others."""
    pulls: Floats
    """For each feature, the strength of the correction that guesses nothing."""
    unevenness: Floats
    """For each feature, the gap that this leaves among disclosed users, less its noise."""
    response: float = 1.0
    """How far the last step moved the distances, over how far it was expected to."""


class ListPath(Path):
    strengths = (1.0, 3.0, 9.0, 27.0, 81.0, 243.0, 729.0, 2187.0)
    bisections, stops_when_settled = 4, True

    def __init__(
        self, evidence: ListEvidence, targets: list[Target], earlier: Correction | None = None
    ) -> None:
        spec = targets[0].criterion.spec
        self.evidence, self.k, consent = evidence, spec.k, common_consent(targets)
        chance = _sampling_chance(targets, evidence.user)
        drawn = np.random.default_rng([spec.seed, 5]).random(len(chance)) < chance
        self.lists = np.union1d(np.flatnonzero(drawn), evidence.panel).astype(int)
        self.base, scores = evidence.top(None, self.lists, 2 * self.k + 10)
        user, n_users = evidence.user[self.lists], len(consent)
        weight = (drawn / chance)[self.lists] * (self.base[:, 0] != NO_ITEM)
        if spec.weighting == "user":
            weight /= np.bincount(evidence.user)[user]
        self.judged = Lists(user, self.base[:, : self.k], n_users)

        self.stand_ins = _stand_ins(targets, consent, user, weight, spec.seed)
        self.goals = [Goal(t, self.judged, weight, consent, self.stand_ins) for t in targets]
        self.features: csr_array = hstack([goal.features for goal in self.goals]).tocsr()
        self.contrast = np.hstack([goal.contrast for goal in self.goals])
        sizes = np.array([(g.features.shape[1], g.contrast.shape[1]) for g in self.goals]).T
        self._feature_goal, group_goal = (np.arange(len(targets)).repeat(each) for each in sizes)
        self._own: Mask = self._feature_goal[:, None] == group_goal

        self.start, leans = with_leans(evidence, targets, user, self.contrast, weight, earlier)

        # To first order a change of beta moves the distances by `by_feature @ change @ by_group`.
        self._covariance = self._covariance_near_the_edge()
        fall = _usual_fall(scores, self.k)
        if evidence.user_vectors is None:  # Re-ranking counts in falls.
            self.start = replace(self.start, usual_fall=fall if evidence.reads_scores else None)
            fall = 1.0
        self._by_feature = self._covariance / fall
        self._by_group = self.contrast.T @ leans
        self._overall = weight @ self._means(self.base, self.base != NO_ITEM) / (weight.sum() or 1)
        self._points: dict[float, _Point] = {}

    def trial(self, strength: float) -> Trial:
        weaker = [each for each in self._points if each < strength]
        if not weaker:
            nothing = np.zeros(len(self._own))
            return self._measure(0.0, _Point(0.0 * self._own, 0.0 * self._own, nothing, nothing))
        return self._step(self._points[max(weaker)], strength)

    def walk_to(self, strength: float) -> Correction | None:
        """Where the gaps are wide, one Newton step for each strength falls short."""
        correction = super().walk_to(strength)
        for _ in range(FURTHER_STEPS):
            if (residual := self._residual(point := self._points[strength], strength)) < CONVERGED:
                break
            trial = self._step(point, strength)
            if self._residual(self._points[strength], strength) > residual:
                break
            correction = trial.correction
        return correction

    def _residual(self, point: _Point, strength: float) -> float:
        return float(np.abs(point.distance + self._softness(strength) * point.beta).max(initial=0))

    def _softness(self, strength: float) -> float:
        """Strength 1 about halves the distances that move most."""
        if not self._own.size:
            return 0.0
        gain = np.linalg.norm(self._by_feature, 2) * np.linalg.norm(self._by_group, 2)
        return float((gain or 1.0) / len(self.goals) ** 2 / strength)

    def _step(self, before: _Point, strength: float) -> Trial:
        change = self._newton_step(before, strength)
        pulls = self._next_pulls(before, strength)
        trial = self._measure(strength, replace(before, beta=before.beta + change, pulls=pulls))

        point, expected = self._points[strength], self._expected(change)
        moved = np.vdot(point.distance - before.distance, expected)
        response = moved / (np.vdot(expected, expected) + 1e-30)
        # A small step's response is mostly noise, and too low a one would make the next overshoot.
        response = np.clip(response, max(0.7 * before.response, 0.5), 2 * before.response)
        self._points[strength] = replace(point, response=float(response))
        return trial

    def _expected(self, change: Floats) -> Floats:
        expected: Floats = self._by_feature @ change @ self._by_group * self._own
        return expected

    def _newton_step(self, point: _Point, strength: float) -> Floats:
        if not self._own.size:
            return point.beta
        softness = self._softness(strength)

        def apply(flat: Floats) -> Floats:
            change = flat.reshape(point.beta.shape)
            return (point.response * self._expected(change) + softness * change).ravel()

        residual = (point.distance + softness * point.beta).ravel()
        operator = LinearOperator((residual.size,) * 2, apply, dtype=float)
        change: Floats = -cg(operator, residual, rtol=1e-4)[0].reshape(point.beta.shape)
        return change

    def _next_pulls(self, point: _Point, strength: float) -> Floats:
        """Pull only as far as brings every gap down to one level, which falls with the strength.
        A gap is taken to shrink as `1 / (1 + pull * variance)`."""
        variance = self._covariance.diagonal().clip(1e-9)
        level = self._points[0.0].unevenness.max(initial=0) / (1 + PULL * strength**0.5)
        excess = (point.unevenness / (level or np.inf)).clip(LEAST_RELEASE)
        pulls: Floats = ((1 + point.pulls * variance) * excess - 1).clip(0) / variance
        return pulls

    def _correction(self, point: _Point) -> ListCorrection:
        weights = (self.features @ point.beta).astype(np.float32)
        scaled = point.pulls * self._covariance.diagonal()
        pulled = np.argsort(-scaled)[: min(MAX_PULLS, np.count_nonzero(scaled))]
        chosen = np.arange(len(scaled))[:, None] == pulled
        effects, values = self._effects(np.hstack([point.beta, chosen]))
        correction = replace(self.start, item_weights=weights, effects=effects, item_values=values)
        if not len(pulled):
            return correction
        return replace(
            correction,
            pull_features=self.features[:, pulled].toarray().astype(np.float32),
            pull_targets=self._overall[pulled],
            pull_strengths=point.pulls[pulled],
        )

    def _effects(self, by_feature: Floats) -> tuple[Effects, Floats]:
        """What an item's categories and values add to its row, given what each feature adds."""
        bare, categories = np.zeros(by_feature.shape[1]), dict[str, Floats]()
        slopes, values = list[ValueEffect](), [np.zeros((self.features.shape[0], 0))]
        for number, goal in enumerate(self.goals):
            own, described = by_feature[self._feature_goal == number] / goal.unit, goal.described
            for name, feature in described.categories.items():
                categories[name] = categories.get(name, 0) + own[feature]
            if described.no_category is not None:
                bare += own[described.no_category]
            if described.column:
                column, mean = described.column
                slopes.append(ValueEffect(column=column, mean=mean, slope=own[0].tolist()))
                values.append(described.values.toarray())
        named = {name: row.tolist() for name, row in categories.items()}
        effects = Effects(categories=named, no_category=bare.tolist(), values=slopes)
        return effects, np.hstack(values)

    def _measure(self, strength: float, point: _Point) -> Trial:
        evidence, length, stand_ins = self.evidence, self.base.shape[1], self.lists[self.stand_ins]
        correction = self._correction(point) if strength else None
        items, refusing = self.base, self.base[self.stand_ins]
        if correction:
            items = evidence.top(correction, self.lists, length)[0]
            refusing = items[self.stand_ins]
        if correction and correction.consent.any():
            refusing = evidence.top(correction.without_consent(slice(None)), stand_ins, length)[0]
        means = self._means(items, evidence.place_counts(self.lists, items))
        # Re-ranking evens out whichever candidates it gets, so their places count as they are.
        if_refused = self._means(refusing, refusing != NO_ITEM)
        columns = [np.flatnonzero(self._feature_goal == n) for n in range(len(self.goals))]
        measured = [
            goal.measure(means[:, own], if_refused[:, own])
            for goal, own in zip(self.goals, columns, strict=True)
        ]
        self._points[strength] = replace(
            point,
            distance=means.T @ self.contrast * self._own,
            unevenness=np.concatenate([unevenness for _, unevenness in measured]),
        )

        first, top = measured[0][0], items[:, : self.k]
        worst = np.hypot(first.size, first.sd).argmax() if len(first.size) else slice(0)
        panel = np.searchsorted(self.lists, evidence.panel)
        candidate = Candidate(
            strength=strength,
            ndcg=evidence.ndcg(top[panel]) if len(panel) else None,
            kept=share_kept(top, self.judged.items),
            gap=first.size[worst].sum() * self.goals[0].unit,
            gap_sd=first.sd[worst].sum() * self.goals[0].unit,
            within_budget=True,
        )
        return Trial(candidate, correction, [gaps for gaps, _ in measured])

    def _means(self, items: Ints, place_counts: Floats | Mask) -> Floats:
        """Lists by features: the expected mean over the first k places that are served."""
        total = place_counts.cumsum(axis=1, dtype=np.float64)
        total[np.maximum.accumulate(total, axis=1) >= self.k] = self.k
        weight = np.diff(total, prepend=0) / np.where(total[:, -1:] >= 1, total[:, -1:], np.inf)
        rows, _ = places = weight.nonzero()
        shape = len(items), self.features.shape[0]
        by_item = csr_array((weight[places], (rows, items[places])), shape)
        means: Floats = (by_item @ self.features).toarray()
        return means

    def _covariance_near_the_edge(self) -> Floats:
        """Items trade places about the k-th, so a shift of one feature's scores moves each
        feature's mean by their covariance there, over the fall of the scores."""
        features, near = self.features, self.base[:, self.k // 2 : 2 * self.k + 1]
        frequency = np.bincount(near[near != NO_ITEM], minlength=features.shape[0]) / near.size
        mean = frequency @ features
        moments = (features.T @ (features * frequency[:, None])).toarray()
        covariance: Floats = moments - np.outer(mean, mean)
        return covariance


def _usual_fall(scores: Floats, k: int) -> float:
    """The mean of `falls`. A short list counts as far as it goes."""
    first, last = k // 2, 2 * k
    fall = (scores[:, first] - np.fmin.reduce(scores[:, : last + 1], axis=1)).clip(0)
    return max(float(np.nan_to_num(fall).mean() / np.log((last + 1) / (first + 1))), 1e-9)


def _sampling_chance(targets: list[Target], user: Ints) -> Floats:
    """Each list's chance of being drawn. Every group gets an equal part of the sample, so that a
    rare one is not lost in it."""
    if len(user) <= PANEL_USERS:
        return np.ones(len(user))
    parts = []
    for group_model in (target.group_model for target in targets):
        membership, probability = group_model.membership, group_model.reconstruction.chance.copy()
        known = membership.disclosed
        probability[known] = np.eye(membership.n_groups)[membership.group[known]]
        parts.append((probability[user] / probability[user].sum(axis=0)).mean(axis=1))
    chance: Floats = (PANEL_USERS * np.mean(parts, axis=0)).clip(max=1)
    return chance


def _stand_ins(targets: list[Target], consent: Mask, user: Ints, weight: Floats, seed: int) -> Ints:
    """Where the lists of some disclosed users are in the sample."""
    disclosed = np.any([target.group_model.membership.disclosed for target in targets], axis=0)
    rows = np.flatnonzero(disclosed[user] & (weight > 0))
    # Even if everyone consents today, a user may withdraw, or arrive without consent.
    count = STAND_INS // 4 if consent.all() else STAND_INS
    return np.sort(np.random.default_rng([seed, 6]).permutation(rows)[:count])
