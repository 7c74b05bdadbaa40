"""The `ranking` objective: least squares over all pairs, with a search on validation NDCG."""

from collections.abc import Callable
from dataclasses import asdict
from operator import add

import numpy as np
import torch
from torch import Tensor

from fairrec.data.split import Learnable, Rows
from fairrec.errors import FairrecError
from fairrec.models.accuracy import Panel
from fairrec.models.factors.least_squares import LeastSquares, Loss
from fairrec.models.factors.model import FactorModel
from fairrec.models.factors.regularisation import history_scale
from fairrec.models.interface import Task
from fairrec.progress import OnStep, Step
from fairrec.spec import ModelSpec
from fairrec.types import Floats

SWEEPS = 20
TRIAL_SWEEPS = 8
"""Enough to tell good settings from bad ones."""
MAX_TRIALS = 12
WARM_SWEEPS = 3

Point = tuple[int, ...]
"""Steps away from the first guess, in confidence, popularity penalty and regularisation."""
MOVES = [(-1, 0, 0), (1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, -1), (0, 0, 1)]


def fit(split: Learnable, task: Task, on_step: OnStep) -> tuple[FactorModel, dict[str, float]]:
    """The model with the best validation NDCG, and the settings that gave it."""
    problem = LeastSquares(positives(split.train), torch.device(task.device))
    panel = Panel(split, task.k, task.seed, repeats=bool(task.repeats))
    return search(problem, panel, task, on_step)


def refit(rows: Rows, task: Task, chosen: dict[str, float]) -> FactorModel:
    first = None
    if task.start and isinstance(task.start.model, FactorModel):
        first = task.start.by_item(task.start.model.item_factors)
    return train(LeastSquares(positives(rows), torch.device(task.device)), task, chosen, first)


def search(
    problem: LeastSquares, panel: Panel, task: Task, on_step: OnStep
) -> tuple[FactorModel, dict[str, float]]:
    model, seed = task.settings, task.seed
    sweeps = model.max_steps or SWEEPS
    trial_sweeps = min(sweeps, TRIAL_SWEEPS)
    start = problem.start(model.factors, seed)
    scores: dict[Loss, float] = {}
    leader = start

    def validate(weights: FactorModel, fraction: float, step: int) -> float:
        ndcg = panel.ndcg(weights)
        on_step(fraction, Step(stage="base", step=step, metrics={"ndcg": ndcg}))
        return ndcg

    def score(point: Point) -> float:
        nonlocal leader
        loss = _loss_at(point, model, problem.rows)
        if loss not in scores and len(scores) < MAX_TRIALS:
            factors = problem.sweep(*start, loss, trial_sweeps)
            trials = len(scores) + 1
            weights = _weights(problem, *factors, loss)
            ndcg = validate(weights, trials / (MAX_TRIALS + 1), trials * trial_sweeps)
            if ndcg > max(scores.values(), default=-1):
                leader = factors
            scores[loss] = ndcg
        return scores.get(loss, -1)

    loss = _loss_at(_climb(score), model, problem.rows)
    weights = _finish(problem, leader, loss, sweeps - trial_sweeps)
    validate(weights, 1, (len(scores) - 1) * trial_sweeps + sweeps + 1)
    return weights, asdict(loss) | {"steps": sweeps}


def train(
    problem: LeastSquares, task: Task, chosen: dict[str, float], first: Floats | None
) -> FactorModel:
    """With the `chosen` settings. `first` has item factors to carry on from, if there are any."""
    loss = Loss(chosen["regularisation"], chosen["confidence"], chosen["popularity_penalty"])
    (users, items), sweeps = problem.start(task.settings.factors, task.seed), int(chosen["steps"])
    if first is not None and first.shape == items.shape:
        items = torch.as_tensor(first, device=problem.device)
        users, sweeps = problem.solve_users(users, items, loss, 2), min(sweeps, WARM_SWEEPS)
    return _finish(problem, (users, items), loss, sweeps)


def user_factors(problem: LeastSquares, model: FactorModel) -> Floats:
    """What the problem's users get from the item factors of a model that was trained on others."""
    items = torch.as_tensor(model.item_factors, device=problem.device)
    users = items.new_zeros(problem.rows.n_users, items.shape[1])
    loss = Loss(model.regularisation, model.confidence)
    return problem.solve_users(users, items, loss).cpu().numpy()


def positives(rows: Rows) -> Rows:
    if not rows.positive.any():
        raise FairrecError(
            "no_positive_rows",
            "No training row is positive, so there is nothing to rank by. "
            "Lower `positive_above`, or bring more interactions.",
        )
    return rows.where(rows.positive)


def _loss_at(point: Point, model: ModelSpec, rows: Rows) -> Loss:
    """The search's grid. What `model` fixes stays fixed.

    Regularisation acts as a threshold on singular values, so the first guess puts it at the largest
    that pure noise would have, raised as confidence raises them all.
    """
    confidence = model.confidence or 8 * 2.5 ** point[0]
    noise = sum((len(rows) / side) ** 0.5 for side in (rows.n_users, rows.n_items))
    # The threshold is the geometric mean of the two sides' regularisation.
    users_side = np.average(history_scale(rows.counts), weights=rows.counts)
    guess = noise * (1 + confidence) ** 0.7 * 1.6 ** point[2] / users_side**0.5
    penalty = 0.0 if model.regularisation else min(max(0.25 + 0.25 * point[1], 0.0), 1.0)
    penalty = penalty if model.popularity_penalty is None else model.popularity_penalty
    return Loss(model.regularisation or float(f"{guess:.3g}"), confidence, penalty)


def _climb(score: Callable[[Point], float]) -> Point:
    """Walk along each axis in turn for as long as the score rises."""
    best: Point = (0, 0, 0)
    previous = None
    while best != previous:
        previous = best
        for move in MOVES:
            while score(best) < score(beside := tuple(map(add, best, move))):
                best = beside
    return best


def _finish(
    problem: LeastSquares, factors: tuple[Tensor, Tensor], loss: Loss, sweeps: int
) -> FactorModel:
    users, items = problem.sweep(*factors, loss, sweeps)
    return _weights(problem, problem.solve_users(users, items, loss), items, loss)


def _weights(problem: LeastSquares, users: Tensor, items: Tensor, loss: Loss) -> FactorModel:
    user_factors = users.cpu().numpy().copy()
    # The loss leaves a user with no positive row at zero, where all items tie.
    active = problem.rows.counts > 0
    user_factors[~active] = user_factors[active].mean(0)
    return FactorModel(
        objective="ranking",
        user_factors=user_factors,
        item_factors=items.cpu().numpy(),
        user_bias=np.zeros(len(users), np.float32),
        item_bias=np.zeros(len(items), np.float32),
        regularisation=loss.regularisation,
        confidence=loss.confidence,
    )
