"""Fit the correction of scores at rising strengths kappa. It minimises

    mean squared change of the scores + kappa * sum of the expected squared gaps

over every requirement's aims: the mean score, and smoothed selection rates. An expected squared gap
is the square of the estimate plus its variance, so the correction also narrows what is unknown.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairrec.corrections.evidence import ScoreEvidence
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.corrections.scores.sample import Response, RowSample
from fairrec.corrections.selection import Gaps, Path, Trial
from fairrec.corrections.summaries import common_consent, summarise
from fairrec.criteria.interface import Aim, ScoreCriterion
from fairrec.criteria.selection_rate import in_top_share
from fairrec.groups.belief import Belief, standardised
from fairrec.groups.means import Averager
from fairrec.groups.model import GroupModel
from fairrec.logistic import logit
from fairrec.output import Scores
from fairrec.requirements import Target
from fairrec.results import MIN_GROUP_USERS, Candidate
from fairrec.types import Floats, Mask

COMPONENTS, MOST_COMPONENTS, ANSWERS_PER_COMPONENT = 32, 128, 200
"""A longer summary of a history shows groups more clearly, which makes the correction cheaper in
accuracy, but it takes more answers to learn from."""
MIN_STRATUM_USERS = 20
"""A smaller stratum gets no terms of its own: they would fit its users one by one."""
UNIT = 0.01
"""Gaps are scaled so that each one's bound is this, a usual bound for probabilities."""


class ScorePath(Path):
    strengths = tuple(np.geomspace(1e-2, 1e5, 8))
    bisections, stops_when_settled = 6, False

    def __init__(self, evidence: ScoreEvidence, targets: list[Target]) -> None:
        self.evidence = evidence
        self.start = _uncorrected(evidence, targets)
        everything = RowSample(evidence, self.start, None)
        share = evidence.fitted.rows.counts / len(evidence.fitted.rows)
        terms = self.start.terms()
        self.whitening = [orthonormalising(each, share) for each in terms]
        self.bases: list[Floats] = list(map(np.matmul, terms, self.whitening, strict=True))
        self.goals = [
            _Goal(target, evidence, self.start, everything, terms[1]) for target in targets
        ]

        # The cost and the gaps' variance are taken as quadratic, from their slopes at the start.
        lines = self._lines(np.zeros(sum(basis.shape[1] for basis in self.bases)))
        self.cost = everything.cost_form(self.bases, share)
        mean = self._jacobian(everything.respond(Aim(), *lines), share[:, None])
        self.cost += 1e4 * mean.T @ mean  # The overall mean stays as it is.
        self.variance = np.zeros((len(self.cost) + 1,) * 2)
        for goal in self.goals:
            self.variance += goal.variance_form(lines, self.bases)
        self._solutions: dict[float, Floats] = {0.0: np.zeros(len(self.cost))}

    def trial(self, strength: float) -> Trial:
        correction, scores = None, self.evidence.validation
        if strength:
            weaker = max(each for each in self._solutions if each < strength)
            theta = self._solutions[weaker]
            for _ in range(1 if strength < 2 * weaker else 2):
                theta = self._improve(theta, strength)
            self._solutions[strength] = theta
            shift, stretch = (
                w @ part for w, part in zip(self.whitening, self._parts(theta), strict=True)
            )
            correction = replace(self.start, shift_weights=shift, stretch_weights=stretch)
            values = correction.correct(scores.rows.user, scores.values, self._lines(theta))
            scores = replace(scores, values=values)
        gaps = [goal.gaps(scores) for goal in self.goals]
        first, unit = gaps[0]
        worst = (
            np.hypot(first.size, first.sd)[: first.binding].argmax() if len(first.size) else None
        )
        candidate = Candidate(
            strength=strength,
            rmse=scores.rmse,
            gap=0 if worst is None else first.size[worst] * unit,
            gap_sd=0 if worst is None else first.sd[worst] * unit,
            within_budget=True,
        )
        return Trial(candidate, correction, [each for each, _ in gaps])

    def _improve(self, theta: Floats, kappa: float) -> Floats:
        """One Gauss-Newton step."""
        lines, variance = self._lines(theta), self.variance
        system, wanted = self.cost / kappa + variance[1:, 1:], -variance[1:, 0]
        for goal in self.goals:
            for number, response in enumerate(goal.responses(lines)):
                # Only the first aim is also evened out within strata; the others would fit noise.
                own = slice(goal.target.group_model.membership.n_groups if number else None)
                jacobian = self._jacobian(response, goal.smooth_contrasts[:, own])
                gaps = response.value @ goal.contrasts[:, own]
                system = system + jacobian.T @ jacobian
                wanted = wanted + jacobian.T @ (jacobian @ theta - gaps)
        solution: Floats = np.linalg.lstsq(system, wanted, rcond=1e-14)[0]
        return solution

    def _jacobian(self, response: Response, contrasts: Floats) -> Floats:
        contrasts = contrasts.T - np.outer(response.drift @ contrasts, response.share)
        return np.hstack(
            [
                (contrasts * slope) @ basis
                for slope, basis in zip(response.slopes, self.bases, strict=True)
            ]
        )

    def _parts(self, theta: Floats) -> list[Floats]:
        return np.split(theta, [self.bases[0].shape[1]])

    def _lines(self, theta: Floats) -> tuple[Floats, Floats]:
        return self.start.lines(*map(np.matmul, self.bases, self._parts(theta), strict=True))


@dataclass(frozen=True)
class _Goal:
    """One requirement's part in the fit."""

    target: Target
    evidence: ScoreEvidence
    start: ScoreCorrection
    everything: RowSample
    stretch_terms: Floats

    @cached_property
    def criterion(self) -> ScoreCriterion:
        if not isinstance(self.target.criterion, ScoreCriterion):
            raise TypeError("A correction of scores meets requirements about scores.")
        return self.target.criterion

    @cached_property
    def sample(self) -> RowSample:
        counted = self.criterion.user_means(self.evidence.fitted.rows).counted
        return self.everything if counted is None else RowSample(self.evidence, self.start, counted)

    @cached_property
    def weight(self) -> Floats:
        return self.criterion.user_means(self.evidence.fitted.rows).weight

    @cached_property
    def beliefs(self) -> tuple[Belief, Belief]:
        means = np.where(self.weight > 0, self.sample.mean_scores, np.nan)
        return self.target.group_model.beliefs(means)

    @cached_property
    def averagers(self) -> list[Averager]:
        """Averagers over everyone, and separately over the disclosed users and the others.
        Without the separate ones, the disclosed users would bear the whole correction."""
        belief, weight = self.beliefs[0], self.weight
        disclosed = self.target.group_model.membership.disclosed
        strata = [
            weight * users
            for users in (disclosed, ~disclosed)
            if ((weight * users > 0) @ belief.probability).min() >= MIN_GROUP_USERS
        ]
        return [Averager(belief, each) for each in (weight, *strata)]

    @cached_property
    def contrasts(self) -> Floats:
        """Users by contrasts, whose squares add up to the squared gaps."""
        shares = [averager.shares for averager in self.averagers]
        return np.hstack([2**0.5 * (each - each.mean(axis=1, keepdims=True)) for each in shares])

    @cached_property
    def smooth_contrasts(self) -> Floats:
        """The part of the contrasts that a few history terms explain. It gives the direction of
        the fit, because with the raw contrasts a user's own answer would move that user the
        most."""
        shared, disclosed = self.stretch_terms, self.target.group_model.membership.disclosed
        terms = np.hstack([shared * users[:, None] for users in (disclosed, ~disclosed)])
        share = self.weight / self.weight.sum()
        basis = terms @ orthonormalising(terms, share)
        smooth: Floats = share[:, None] * basis @ (basis.T @ self.contrasts)
        return smooth

    def responses(self, lines: tuple[Floats, Floats]) -> list[Response]:
        found = [self.sample.respond(aim, *lines, self.weight) for aim in self.criterion.aims()]
        return [
            each.times(aim.weight * UNIT / self._bound(aim, each.mean))
            for aim, each in zip(self.criterion.aims(), found, strict=True)
        ]

    def variance_form(self, lines: tuple[Floats, Floats], bases: list[Floats]) -> Floats:
        form = np.zeros((1 + sum(basis.shape[1] for basis in bases),) * 2)
        averagers = [Averager(belief, self.weight) for belief in self.beliefs]
        for response in self.responses(lines):
            slopes = [s[:, None] * b for s, b in zip(response.slopes, bases, strict=True)]
            columns = np.column_stack([response.value, *slopes])
            overall = response.share @ columns
            columns[:, 1:] -= np.outer(response.drift, overall[1:])
            if not form.any():  # The first aim decides the verdict, by the wider interval.
                averagers.sort(key=lambda each: -each(response.value).differences[1].max())
            form += averagers[0].variance_form(columns - response.share @ columns)
        return form

    def gaps(self, scores: Scores) -> tuple[Gaps, float]:
        """The gaps on validation rows, and the unit in which the first aim's gap is measured."""
        means, averager = self.criterion.user_means(scores.rows), self._validation_averager
        sizes: list[Floats] = [np.zeros(0)]
        sds, units = sizes.copy(), []
        for aim in self.criterion.aims():
            values = scores.values
            if aim.top_share is not None:
                values = in_top_share(values, values, aim.top_share)
            elif aim.threshold is not None:
                values = (values > aim.threshold).astype(np.float64)
            found = averager(means(values))
            units.append(self._bound(aim, float(found.value.max())))
            sizes.append(aim.weight * found.differences[0] / units[-1])
            sds.append(aim.weight * found.differences[1] / units[-1])
        binding = sum(map(len, sizes[:2]))
        return Gaps(np.concatenate(sizes), np.concatenate(sds), binding), units[0] if units else 1

    @cached_property
    def _validation_averager(self) -> Averager:
        scores = self.evidence.validation
        means = self.criterion.user_means(scores.rows)
        base = np.where(means.weight > 0, means(scores.values), np.nan)
        return Averager(self.target.group_model.beliefs(base)[0], means.weight)

    @staticmethod
    def _bound(aim: Aim, mean: float) -> float:
        by_ratio = aim.min_ratio and max(1 - aim.min_ratio, 0.01) * abs(mean)
        return min(filter(None, [aim.tolerance, by_ratio]), default=1.0)


def orthonormalising(terms: Floats, share: Floats) -> Floats:
    """The matrix that turns `terms` into an orthonormal basis, with users weighted by `share`."""
    variances, directions = np.linalg.eigh(terms.T @ (terms * share[:, None]))
    kept = variances > 1e-9 * max(variances.max(), 1e-9)
    matrix: Floats = directions[:, kept] / np.sqrt(variances[kept])
    return matrix


def own_strata(group_models: list[GroupModel], consent: Mask) -> Mask:
    """Users by the sets with terms of their own: those with consent, and with each answer."""
    strata = [consent, *(consent & each.membership.disclosed for each in group_models)]
    kept: list[Mask] = []
    for users in strata:
        apart = [users, ~users, *(users ^ other for other in kept)]
        if min(map(np.count_nonzero, apart)) >= MIN_STRATUM_USERS:
            kept.append(users)
    return np.array(kept, bool).reshape(len(kept), len(consent)).T


def _uncorrected(evidence: ScoreEvidence, targets: list[Target]) -> ScoreCorrection:
    consent, rows = common_consent(targets), evidence.fitted.rows
    group_models = list({id(t.group_model): t.group_model for t in targets}.values())
    answers = max(np.count_nonzero(model.membership.labelled) for model in group_models)
    components = np.clip(answers // ANSWERS_PER_COMPONENT, COMPONENTS, MOST_COMPONENTS)
    summaries = summarise(targets, consent, int(components))
    weights = [summaries.group_weights(model.membership, consent) for model in group_models]

    totals = np.bincount(rows.user, evidence.row_weight, rows.n_users)
    sums = np.bincount(rows.user, evidence.row_weight * evidence.fitted.values, rows.n_users)
    level = logit((sums / totals.clip(1e-9) - evidence.low) / (evidence.high - evidence.low))
    centre = float(np.average(level, weights=rows.counts))
    return ScoreCorrection(
        consent=consent,
        assumes_consent=False,
        strata=own_strata(group_models, consent),
        level=np.where(totals > 0, level - centre, 0),
        centre=centre,
        activity=standardised(np.log1p(group_models[0].activity)),
        user_vectors=summaries.users,
        fold=summaries.fold,
        group_weights=np.concatenate(weights, axis=2),
        group_counts=[model.membership.n_groups for model in group_models],
        low=evidence.low,
        high=evidence.high,
        shift_weights=np.zeros(0),
        stretch_weights=np.zeros(0),
    )
