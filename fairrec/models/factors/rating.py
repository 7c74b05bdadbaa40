"""The base model of the rating objective (the paper's Basic MF), and the search for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from scipy.special import logit

from fairrec.data.split import Learnable, Rows
from fairrec.models.accuracy import rmse
from fairrec.models.factors.model import FactorModel
from fairrec.models.factors.rating_step import Batch, RatingTrainer
from fairrec.models.factors.sparse import SparsePairs
from fairrec.models.interface import Task
from fairrec.progress import OnStep, Step

PATIENCE = 12
FIRST_REGULARISATION, STRIDE, MAX_STRIDES = 4.5, 1.5, 5
"""Against the summed loss, good values differ little between datasets."""
MANY_ROWS = 1_000_000
"""With fewer training rows, small steps that stop early give an RMSE up to 2% lower. With more,
a few large steps are as accurate, and take a quarter of the time."""


@dataclass(frozen=True)
class Schedule:
    """How Adam takes its steps."""

    steps: int
    learning_rate: float
    betas: tuple[float, float]
    start_sd: float
    anneals: bool
    """Whether the rate falls to zero over the second half, so that the last step is the best."""

    def run(self, trainer: RatingTrainer, steps: int) -> Iterator[int]:
        """Take the steps, and yield the number of each that is worth validating."""
        for step in range(steps):
            if self.anneals:
                trainer.optimiser.learning_rate = self.learning_rate * min(1, 2 - 2 * step / steps)
            trainer.step()
            if not self.anneals or (steps - step) % 4 == 1:
                yield step + 1


SMALL_STEPS = Schedule(200, 0.05, (0.9, 0.999), start_sd=0.01, anneals=False)
LARGE_STEPS = Schedule(16, 0.2, (0.6, 0.7), start_sd=0.05, anneals=True)
ADJUSTING = replace(LARGE_STEPS, steps=8, learning_rate=0.08)
"""Takes a model that `LARGE_STEPS` fitted to a nearby regularisation."""


@dataclass(frozen=True)
class _Fit:
    weights: FactorModel
    rmse: float
    steps: int


def fit(split: Learnable, task: Task, on_step: OnStep) -> tuple[FactorModel, dict[str, float]]:
    """The model with the least validation RMSE, and the settings that gave it."""
    settings, device = task.settings, torch.device(task.device)
    first = LARGE_STEPS if len(split.train) >= MANY_ROWS else SMALL_STEPS
    batch, validation = Batch(split.train, device), SparsePairs(split.validation, device)
    clock = count(1)

    def attempt(regularisation: float, nearby: _Fit | None) -> _Fit:
        if nearby and first is LARGE_STEPS:
            schedule, taken = ADJUSTING, nearby.steps
            start = replace(nearby.weights, regularisation=regularisation)
        else:
            schedule, taken = first, 0
            start = _random_start(split.train, task, regularisation, first.start_sd)
        trainer = RatingTrainer(start, batch, schedule.learning_rate, schedule.betas)
        best, mark = _Fit(start, np.inf, 0), 0
        for step in schedule.run(trainer, settings.max_steps or schedule.steps):
            error = rmse(trainer.scores(validation), split.validation)
            total = next(clock)
            fraction = total / (total + 0.3 * first.steps)
            on_step(fraction, Step(stage="base", step=total, metrics={"rmse": error}))
            mark = step if error < best.rmse - 2e-5 else mark
            if error < best.rmse:
                best = _Fit(trainer.model.weights(), error, taken + step)
            if step - mark >= PATIENCE:
                break
        return best

    best = attempt(settings.regularisation, None) if settings.regularisation else _climb(attempt)
    chosen = {"regularisation": best.weights.regularisation, "steps": best.steps}
    return best.weights, chosen | ({"large_steps": 1} if first is LARGE_STEPS else {})


def refit(rows: Rows, task: Task, chosen: dict[str, float]) -> FactorModel:
    """Train on all of `rows`, with the settings that `fit` chose."""
    schedule = LARGE_STEPS if chosen.get("large_steps") else SMALL_STEPS
    start = _random_start(rows, task, chosen["regularisation"], schedule.start_sd)
    batch = Batch(rows, torch.device(task.device))
    trainer = RatingTrainer(start, batch, schedule.learning_rate, schedule.betas)
    for _ in schedule.run(trainer, int(chosen["steps"])):
        pass
    return trainer.model.weights()


def _climb(fit: Callable[[float, _Fit | None], _Fit]) -> _Fit:
    """Walk the regularisation down, or else up, for as long as that helps."""
    first = best = fit(FIRST_REGULARISATION, None)
    for stride in (1 / STRIDE, STRIDE):
        for _ in range(MAX_STRIDES):
            attempt = fit(best.weights.regularisation * stride, best)
            if attempt.rmse > best.rmse - 1e-4:
                break
            best = attempt
        if best is not first:
            break
    return best


def _random_start(rows: Rows, task: Task, regularisation: float, sd: float) -> FactorModel:
    random, factors = np.random.default_rng([task.seed, 5]), task.settings.factors
    mean_logit = logit((rows.positive.sum() + 1) / (len(rows) + 2))
    return FactorModel(
        "rating",
        sd * random.standard_normal((rows.n_users, factors), np.float32),
        sd * random.standard_normal((rows.n_items, factors), np.float32),
        np.zeros(rows.n_users, np.float32),
        np.full(rows.n_items, mean_logit, np.float32),
        regularisation,
    )
