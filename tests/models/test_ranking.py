"""The ranking objective against dense float64 algebra and planted tastes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fairrec.data.split import Rows, split_rows
from fairrec.errors import FairrecError
from fairrec.models.accuracy import Panel, judge_lists, popular_lists, top_lists
from fairrec.models.factors.least_squares import LeastSquares, Loss
from fairrec.models.factors.model import FactorModel
from fairrec.models.interface import Task
from fairrec.spec import ModelSpec, SplitSpec

CPU = torch.device("cpu")
USERS, ITEMS, TASTES = 300, 120, 4


def rows_of(matrix):
    return Rows(*np.nonzero(matrix), np.ones(np.count_nonzero(matrix), bool), *matrix.shape)


@pytest.fixture(scope="module")
def clicks():
    """User u clicks items of taste `u % TASTES`, and hardly any others. Low numbers are popular."""
    same_taste = np.arange(USERS)[:, None] % TASTES == np.arange(ITEMS) % TASTES
    chance = np.where(same_taste, np.linspace(0.7, 0.2, ITEMS), 0.01)
    return np.random.default_rng(0).random((USERS, ITEMS)) < chance


@pytest.fixture(scope="module")
def split(clicks):
    return split_rows(rows_of(clicks), None, SplitSpec(), 0)


def task(device="cpu", **model):
    return Task("ranking", ModelSpec(**model), k=10, seed=0, device=device)


def fit(split, steps=None, **model):
    steps = [] if steps is None else steps
    return FactorModel.fit(split.learnable, task(**model), lambda *step: steps.append(step))


def dense_solve(clicks, other, regularisation, confidence):
    """Each row's weighted ridge regression, over every pair."""
    other = np.asarray(other, np.float64)
    penalties = np.broadcast_to(regularisation, len(clicks))
    return np.array(
        [
            np.linalg.solve(
                other.T * (1 + confidence * row) @ other + penalty * np.eye(other.shape[1]),
                other.T @ ((1 + confidence) * row),
            )
            for row, penalty in zip(clicks, penalties, strict=True)
        ]
    )


def item_penalties(clicks, loss):
    counts = clicks.sum(axis=0)
    scale = (counts + 1.0) ** loss.popularity_penalty
    return loss.regularisation * scale / np.average(scale, weights=counts)


def user_penalties(clicks, regularisation):
    return regularisation * np.sqrt(clicks.sum(axis=1) + 1) / 10


def dense_loss(clicks, users, items, loss):
    users, items = np.asarray(users, np.float64), np.asarray(items, np.float64)
    errors = ((1 + loss.confidence * clicks) * (clicks - users @ items.T) ** 2).sum()
    penalty = item_penalties(clicks, loss) @ (items**2).sum(axis=1)
    return errors + user_penalties(clicks, loss.regularisation) @ (users**2).sum(axis=1) + penalty


@pytest.mark.parametrize("confidence", [0.5, 40])
def test_conjugate_gradients_reach_the_dense_solution(clicks, confidence, monkeypatch):
    monkeypatch.setattr("fairrec.models.factors.least_squares.BLOCK_USERS", 128)
    random = np.random.default_rng(1)
    items = torch.tensor(random.normal(0, 0.3, (ITEMS, 8)), dtype=torch.float32)
    ridge = torch.tensor(random.uniform(0.6, 15, (USERS, 1)), dtype=torch.float32)
    found = LeastSquares(rows_of(clicks), CPU).users.descend(
        torch.ones(USERS, 8), items, confidence, ridge, steps=12
    )
    penalties = ridge.numpy().ravel()
    np.testing.assert_allclose(
        found, dense_solve(clicks, items.numpy(), penalties, confidence), atol=1e-4
    )


@pytest.mark.parametrize("loss", [Loss(10, 3), Loss(20, 10, 0.75)])
def test_every_sweep_lowers_the_loss_down_to_that_of_exact_solves(clicks, loss):
    problem = LeastSquares(rows_of(clicks), CPU)
    factors = problem.start(TASTES, 0)
    items = factors[1].numpy()
    losses = []
    for _ in range(40):
        factors = problem.sweep(*factors, loss, 1)
        losses.append(dense_loss(clicks, *(side.numpy() for side in factors), loss))
        users = dense_solve(
            clicks, items, user_penalties(clicks, loss.regularisation), loss.confidence
        )
        items = dense_solve(clicks.T, users, item_penalties(clicks, loss), loss.confidence)
    assert (np.diff(losses) < 1e-6 * losses[-1]).all()
    assert losses[-1] == pytest.approx(dense_loss(clicks, users, items, loss), rel=1e-3)


def test_the_search_finds_the_planted_tastes(split):
    steps = []
    weights, _ = fit(split, steps, factors=8)
    lists = top_lists(weights, split.learnable.both, 10)
    assert (lists % TASTES == np.arange(USERS)[:, None] % TASTES).mean() > 0.95
    popular = judge_lists(popular_lists(split.learnable.both, 10), split.test).overall()
    assert judge_lists(lists, split.test).overall().ndcg > 2 * popular.ndcg

    assert len(steps) > 3
    assert (np.diff([(fraction, step.step) for fraction, step in steps], axis=0) > 0).all()
    assert steps[-1][0] == 1
    assert steps[-1][1].metrics["ndcg"] == Panel(split.learnable, 10, 0).ndcg(weights)


def test_stored_user_factors_are_what_the_same_history_would_give_a_new_user(split):
    weights, _ = fit(split)
    trained = np.zeros((USERS, ITEMS))
    trained[split.learnable.train.user, split.learnable.train.item] = 1
    penalties = user_penalties(trained, weights.regularisation)
    solved = dense_solve(trained, weights.item_factors, penalties, weights.confidence)
    np.testing.assert_allclose(weights.user_factors, solved, atol=2e-3)


def test_given_settings_are_kept_and_not_searched(split):
    steps = []
    given = {"regularisation": 7, "confidence": 2, "popularity_penalty": 0.5}
    weights, chosen = fit(split, steps, factors=5, max_steps=3, **given)
    assert chosen == given | {"steps": 3}
    assert weights.item_factors.shape == (ITEMS, 5)
    assert len(steps) == 2


def test_refitting_the_same_rows_gives_the_same_model(split):
    weights, chosen = fit(split)
    again = FactorModel.refit(split.learnable.train, task(), chosen)
    np.testing.assert_array_equal(again.item_factors, weights.item_factors)
    np.testing.assert_array_equal(again.user_factors, weights.user_factors)


SETTINGS = {"regularisation": 10, "confidence": 3, "popularity_penalty": 0.25, "steps": 10}


def refit(rows, device="cpu", factors=8, **changes):
    return FactorModel.refit(rows, task(device, factors=factors), SETTINGS | changes)


def test_a_disliked_row_counts_as_unobserved_and_its_user_still_gets_popular_items(clicks):
    rows = rows_of(clicks)
    rows = replace(rows, positive=(rows.user > 0) & (rows.item % 7 > 0))
    weights = refit(rows)
    np.testing.assert_array_equal(
        weights.item_factors, refit(rows.where(rows.positive)).item_factors
    )
    first_list = top_lists(weights, rows, 10)[0]
    assert (first_list % 7 > 0).all()
    assert first_list.mean() < ITEMS / 4


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (40, 1), (5, 60)])
@pytest.mark.parametrize(
    "changes", [{"regularisation": 1e-12}, {"regularisation": 1e4}, {"confidence": 1e4}]
)
def test_extreme_shapes_and_settings_stay_finite(shape, changes):
    weights = refit(rows_of(np.ones(shape)), factors=64, steps=60, **changes)
    assert np.isfinite(weights.user_factors @ weights.item_factors.T).all()


def test_training_needs_a_positive_row(clicks):
    rows = rows_of(clicks)
    with pytest.raises(FairrecError, match="No training row is positive"):
        refit(replace(rows, positive=~rows.positive))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_scores(clicks):
    cpu, gpu = (refit(rows_of(clicks), name) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(
        gpu.user_factors @ gpu.item_factors.T, cpu.user_factors @ cpu.item_factors.T, atol=1e-2
    )


def test_a_new_user_can_be_fitted_with_next_to_no_regularisation(clicks):
    model = refit(rows_of(clicks[:, :3]), factors=16, regularisation=1e-20)
    for objective in ("ranking", "rating"):
        items, scores = replace(model, objective=objective).history_list(np.array([0]), 2, [], None)
        assert len(items) == 2
        assert np.isfinite(scores).all()


def test_a_catalogue_of_mostly_unused_items_changes_no_factor(clicks):
    rows = rows_of(clicks)
    wide = refit(replace(rows, item=3 * rows.item, n_items=3 * ITEMS))
    np.testing.assert_array_equal(wide.item_factors[::3], refit(rows).item_factors)
    assert not wide.item_factors[1::3].any()
