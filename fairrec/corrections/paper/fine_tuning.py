"""Fine-tuning under a penalty, as all of the paper's methods do, keeping the best checkpoint."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fairrec.corrections.paper.baselines import GROUPS, GapPenalty, search_strengths
from fairrec.corrections.paper.drfo import RobustPenalty, run_drfo
from fairrec.corrections.paper.projection import projection
from fairrec.corrections.selection import Budget, Fitted
from fairrec.criteria.interface import ScoreCriterion
from fairrec.data.split import Rows
from fairrec.groups.ambiguity import AmbiguitySet
from fairrec.groups.means import Averager
from fairrec.models.accuracy import rmse
from fairrec.models.factors.model import FactorModel
from fairrec.models.factors.rating_step import Batch, Penalty, RatingTrainer
from fairrec.models.factors.sparse import SparsePairs
from fairrec.models.interface import TrainableModel
from fairrec.progress import OnStep, Step
from fairrec.requirements import Target
from fairrec.results import Candidate
from fairrec.spec import RunSpec
from fairrec.types import Floats

MAX_FRONTIER = 25


class FineTuning:
    """Keeps the checkpoint with the smallest `gap^2 + sd^2` among those within the accuracy
    budget, which is the paper's 98% rule."""

    def __init__(
        self,
        base: TrainableModel,
        rows: Rows,
        validation: Rows,
        target: Target,
        spec: RunSpec,
        device: str,
        on_step: OnStep,
    ) -> None:
        criterion, group_model = target.criterion, target.group_model
        if not (isinstance(base, FactorModel) and isinstance(criterion, ScoreCriterion)):
            raise TypeError("The paper's methods even out the mean scores of the paper's model.")
        self.spec, self.group_model, self.on_step = spec, group_model, on_step
        self.means, self.held_out = criterion.user_means(rows), criterion.user_means(validation)
        rate = spec.drfo.learning_rate if spec.method == "drfo" else spec.penalty.learning_rate
        self.trainer = RatingTrainer(base, Batch(rows, torch.device(device), self.means), rate)
        self.validation = SparsePairs(validation, torch.device(device))
        self.project = None
        if not spec.reveals_answers:
            base_means = self.means(base.score(rows.user, rows.item))
            self.project = projection(base_means, self.means.weight, group_model)

        scores, weight = base.score(validation.user, validation.item), self.held_out.weight
        belief, _ = group_model.beliefs(np.where(weight > 0, self.held_out(scores), np.nan))
        self.averager = Averager(belief, weight)
        self.budget = Budget("rmse", rmse(scores, validation), spec.accuracy_budget)
        self.tried = [self._judge(scores, 0.0, None).model_copy(update={"within_budget": True})]
        self.best, self.best_model = self.tried[0], base

    def run(self) -> Fitted:
        spec, group_model, weight = self.spec, self.group_model, self.means.weight
        # NumPy and torch take turns here, and NumPy's idle threads would spin on torch's cores.
        with threadpool_limits(1, "blas"):
            if spec.method == "drfo":
                ambiguity = AmbiguitySet(group_model, weight)
                run_drfo(self._step, RobustPenalty(ambiguity, weight, spec.drfo))
            else:
                groups = GROUPS[spec.method](group_model)
                penalty = GapPenalty(groups, group_model.membership.n_groups, weight)
                search_strengths(self._step, penalty, spec.penalty)
        self.best.chosen = True
        validation = self.budget.validation(self.best.rmse or 0)
        return Fitted(validation, model=self.best_model, frontier=self._frontier())

    def _step(self, penalty: Penalty, strength: float, done: float) -> Candidate:
        project = self.project
        self.trainer.step((lambda means: project(penalty(means))) if project else penalty)
        step = len(self.tried)
        candidate = self._judge(self.trainer.scores(self.validation), strength, step)
        self.tried.append(candidate)
        if candidate.within_budget and _size(candidate) < _size(self.best):
            self.best, self.best_model = candidate, self.trainer.model.weights()
        metrics = {"rmse": candidate.rmse, "gap": candidate.gap}
        self.on_step(done, Step(stage=self.spec.method, step=step, metrics=metrics))
        return candidate

    def _judge(self, scores: Floats, strength: float, step: int | None) -> Candidate:
        gaps, sds = self.averager(self.held_out(scores)).differences
        worst, error = np.hypot(gaps, sds).argmax(), rmse(scores, self.held_out.rows)
        return Candidate(
            strength=strength,
            step=step,
            rmse=error,
            gap=gaps[worst],
            gap_sd=sds[worst],
            # The margin covers float32 in training against float64 in serving.
            within_budget=error <= self.budget.validation(error).limit - 1e-6,
        )

    def _frontier(self) -> list[Candidate]:
        """A sample of the checkpoints that no other beats in both accuracy and fairness."""
        front, least = [], np.inf
        for candidate in sorted(self.tried, key=lambda candidate: candidate.rmse or 0):
            if _size(candidate) < least:
                front.append(candidate)
                least = _size(candidate)
        shown = [*front[:: len(front) // MAX_FRONTIER + 1], self.tried[0], self.best]
        by_step = {candidate.step or 0: candidate for candidate in shown}
        return [by_step[step] for step in sorted(by_step)]


def _size(candidate: Candidate) -> float:
    return float(np.hypot(candidate.gap, candidate.gap_sd))
