"""The `ranking` objective: least squares over all pairs, with a search on validation NDCG."""

from collections.abc import Callable
from dataclasses import asdict, replace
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
from fairrec.models.interface import Model, Task
from fairrec.progress import OnStep, Step
from fairrec.spec import ModelSpec
from fairrec.types import Floats, Mask

SWEEPS = 20
TRIAL_SWEEPS = 8
"""Enough to tell good settings from bad ones."""
MAX_TRIALS = 12
WARM_SHARE = 6
"""A fit that carries on from another takes one in so many of the sweeps."""
SAMPLE_ROWS, SAMPLE_ITEMS = 400_000, 10_000
LARGE_SWEEPS = 6
"""On all rows, after a search on a sample whose best factors they start from."""
FEW_ITEMS_USED = 0.5
"""If a smaller share of the catalogue has rows, the sweeps leave the other items out."""

Point = tuple[int, ...]
"""Steps away from the first guess, in confidence, popularity penalty and regularisation."""
MOVES = [(-1, 0, 0), (1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, -1), (0, 0, 1)]


def fit(split: Learnable, task: Task, on_step: OnStep) -> tuple[FactorModel, dict[str, float]]:
    """The model with the best validation NDCG, and the settings that gave it."""
    problem = LeastSquares(positives(split.train), torch.device(task.device))
    panel = Panel(split, task.k, task.seed, repeats=bool(task.repeats))
    model, chosen = search(problem, panel, task, on_step)
    on_step(1, last_step(model, panel))
    return model, chosen


def refit(rows: Rows, task: Task, chosen: dict[str, float]) -> FactorModel:
    first = None
    if task.start and isinstance(task.start.model, FactorModel):
        first = task.start.by_item(task.start.model.item_factors)
    return train(LeastSquares(positives(rows), torch.device(task.device)), task, chosen, first)


def search(
    problem: LeastSquares, panel: Panel, task: Task, on_step: OnStep
) -> tuple[FactorModel, dict[str, float]]:
    """Try settings on the problem or, where it is large, on a sample of its users."""
    everyone, used = _in_use(problem.rows)
    if used.mean() < FEW_ITEMS_USED and len((some := panel.part(everyone, used)).wanted):
        model, chosen = search(problem.part(everyone, used), some, task, on_step)
        return _with_unused(model, used), chosen
    settings, is_large = task.settings, len(problem.rows) > 3 * SAMPLE_ROWS
    sweeps = settings.max_steps or (LARGE_SWEEPS if is_large else SWEEPS)
    users, items = _sample(problem.rows, task.seed)
    if is_large and len((some := panel.part(users, items)).wanted):
        trials = _Trials(problem.part(users, items), some, task, on_step)
        loss = _loss_at(_climb(trials.score), settings, problem.rows)
        first = np.zeros((len(items), settings.factors), np.float32)
        first[items] = trials.leader[1].cpu().numpy()
        model = _finish(problem, _carried_on(problem, first, loss), loss, sweeps)
    else:
        trials = _Trials(problem, panel, task, on_step)
        loss = _loss_at(_climb(trials.score), settings, problem.rows)
        model = _finish(problem, trials.leader, loss, sweeps - trials.sweeps)
    return model, asdict(loss) | {"steps": sweeps}


class _Trials:
    """Short fits, each judged on validation rows."""

    def __init__(self, problem: LeastSquares, panel: Panel, task: Task, on_step: OnStep) -> None:
        self.problem, self.panel, self.settings, self.on_step = (
            problem,
            panel,
            task.settings,
            on_step,
        )
        self.sweeps = min(task.settings.max_steps or SWEEPS, TRIAL_SWEEPS)
        self.leader = self.start = problem.start(task.settings.factors, task.seed)
        self.scores: dict[Loss, float] = {}
        self.best: Floats | None = None
        """The leader's NDCG for each user of the panel."""

    def score(self, point: Point) -> float:
        loss = _loss_at(point, self.settings, self.problem.rows)
        if loss not in self.scores and len(self.scores) < MAX_TRIALS:
            factors = self.problem.sweep(*self.start, loss, self.sweeps)
            ndcg = self.panel.against(_weights(self.problem, *factors, loss), self.best)
            if self.best is None or ndcg.mean() > self.best.mean():
                self.leader, self.best = factors, ndcg
            self.scores[loss] = float(ndcg.mean())
            step = Step(stage="base", step=len(self.scores), metrics={"ndcg": self.scores[loss]})
            self.on_step(len(self.scores) / (MAX_TRIALS + 1), step)
        return self.scores.get(loss, -1)


def _sample(rows: Rows, seed: int) -> tuple[Mask, Mask]:
    """Users with about `SAMPLE_ROWS` rows in all, and the items that they have most."""
    users = np.random.default_rng([seed, 13]).random(rows.n_users) * len(rows) < SAMPLE_ROWS
    counts = np.bincount(rows.item[users[rows.user]], minlength=rows.n_items)
    items = np.zeros(rows.n_items, bool)
    items[(-counts).argsort(kind="stable")[:SAMPLE_ITEMS]] = True
    return users, items


def last_step(model: Model, panel: Panel) -> Step:
    """The end of a search's curve."""
    return Step(stage="base", step=MAX_TRIALS + 1, metrics={"ndcg": panel.ndcg(model)})


def train(
    problem: LeastSquares, task: Task, chosen: dict[str, float], first: Floats | None
) -> FactorModel:
    """With the `chosen` settings. `first` has item factors to carry on from, if there are any."""
    everyone, used = _in_use(problem.rows)
    if used.mean() < FEW_ITEMS_USED:
        first = None if first is None else first[used]
        return _with_unused(train(problem.part(everyone, used), task, chosen, first), used)
    loss = Loss(chosen["regularisation"], chosen["confidence"], chosen["popularity_penalty"])
    factors, sweeps = task.settings.factors, int(chosen["steps"])
    if first is None or first.shape[1] != factors:
        return _finish(problem, problem.start(factors, task.seed), loss, sweeps)
    return _finish(problem, _carried_on(problem, first, loss), loss, -(-sweeps // WARM_SHARE))


def _in_use(rows: Rows) -> tuple[Mask, Mask]:
    """All users, and the items that have rows."""
    return np.ones(rows.n_users, bool), np.bincount(rows.item, minlength=rows.n_items) > 0


def _with_unused(model: FactorModel, used: Mask) -> FactorModel:
    """Least squares gives an item without rows zeros."""
    factors = np.zeros((len(used), model.item_factors.shape[1]), np.float32)
    factors[used] = model.item_factors
    return replace(model, item_factors=factors, item_bias=np.zeros(len(used), np.float32))


def _carried_on(problem: LeastSquares, first: Floats, loss: Loss) -> tuple[Tensor, Tensor]:
    """Rough factors for the users, beside these for the items."""
    items = torch.as_tensor(first, device=problem.device)
    users = items.new_zeros(problem.rows.n_users, items.shape[1])
    return problem.solve_users(users, items, loss, 1), items


def user_factors(problem: LeastSquares, model: FactorModel) -> Floats:
    """What the problem's users get from the item factors of a model that was trained on others."""
    loss = Loss(model.regularisation, model.confidence)
    return problem.solve_users(*_carried_on(problem, model.item_factors, loss), loss).cpu().numpy()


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
            while score(best) < score(beside := tuple(map(add, best, move, strict=True))):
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
