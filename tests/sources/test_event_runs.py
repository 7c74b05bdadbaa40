"""A default ranking run on the job board, checked from its downloads with pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairrec import read_dataset
from fairrec.data.job_board import JobBoard
from fairrec.data.sample import sample_dataset
from fairrec.pipeline import Start, train
from fairrec.recommender.export import all_lists
from fairrec.sources import sampling
from fairrec.sources.signals import Signals
from fairrec.sources.study import milliseconds
from tests.runs import spec_of

SPEC = spec_of(
    "posterior",
    attribute=None,
    requirements=[
        {"attribute": "gender", "criterion": "exposure", "tolerance": 0.04},
        {"attribute": "gender", "criterion": "item_value", "column": "salary"},
    ],
    accuracy_budget=0.2,
    model={"regularisation": 60, "confidence": 4, "popularity_penalty": 0.25, "max_steps": 6},
)


@pytest.fixture(scope="module")
def board():
    return JobBoard(users=2000, items=300, disclosed=1).dataset()


@pytest.fixture(scope="module")
def trained(board):
    return train(board, SPEC)


def true_gap(board, lists):
    items = board.item_table().to_pandas().set_index("item_id")
    fields = items.categories.str.join("|").str.get_dummies()
    by_user = fields.loc[lists.item_id].groupby(lists.user_id.to_numpy()).mean()
    shares = by_user.groupby(board.user_table().to_pandas().set_index("user_id").gender).mean()
    return (shares.max() - shares.min()).max()


def test_the_verdict_is_about_the_lists_that_are_served(board, trained):
    result, lists = trained.result, trained.lists().to_pandas()
    now = milliseconds(result.data.available_at)
    users = lists.user_id.unique()
    for asked in users, users[:3]:  # in a batch, and one at a time
        served = trained.model.recommend(asked, now=now)
        items = [item["item_id"] for each in served for item in each["items"]]
        assert items == lists.item_id[lists.user_id.isin(asked)].tolist()
    assert result.decisive is result.served
    assert result.served.exposure.true == pytest.approx(true_gap(board, lists))
    assert result.served.exposure.true < result.baseline.exposure.true / 3
    assert (result.baseline.verdict, result.served.verdict) == ("fail", "pass")

    jobs = board.item_table().to_pandas().set_index("item_id")
    is_open = ~(jobs.available_until <= now) & ~(jobs.available_from > now)
    assert result.data.items_available == is_open.sum() < len(jobs)
    assert is_open[lists.item_id].all()
    assert lists.item_id.isin(board.idle_items["item_id"].to_pylist()).any()
    assert f"{is_open.sum()} items that were available" in trained.report()


@pytest.mark.parametrize("k", [3, 5])
def test_shorter_and_longer_lists_are_evened_out_too(board, trained, k):
    gaps = []
    for model in replace(trained.model, correction=None), trained.model:
        lists = pa.concat_tables(all_lists(model, k)).to_pandas()
        gaps.append(true_gap(board, lists))
    assert gaps[1] < gaps[0] * 0.6


def test_pair_scores_are_corrected_like_lists(trained):
    [own] = trained.model.recommend(["u0001"], 30)
    pairs, listed = ([item[name] for item in own["items"]] for name in ("item_id", "score"))
    corrected, plain = (
        np.array([pair["score"] for pair in model.score([("u0001", item) for item in pairs])])
        for model in (trained.model, replace(trained.model, correction=None))
    )
    assert np.corrcoef(corrected - plain, listed - plain)[0, 1] > 0.999


@pytest.mark.parametrize("name", ["test", "baseline"])
def test_the_downloads_reproduce_the_held_out_figures(board, trained, name):
    lists, evaluation = trained.lists(name).to_pandas(), getattr(trained.result, name)
    wanted = trained.predictions.to_pandas().query("label == 1")
    gain = 1 / np.log2(np.arange(2, 12))
    found = wanted.merge(lists, how="left").groupby("user_id")["rank"]
    ndcg = found.agg(lambda at: (1 / np.log2(at + 1)).sum() / gain[: len(at)].sum())
    assert len(ndcg) == trained.result.data.test_users
    assert evaluation.ndcg == pytest.approx(ndcg.mean())
    assert evaluation.exposure.true == pytest.approx(true_gap(board, lists))
    assert trained.result.served.ndcg == trained.result.test.ndcg


def test_what_happened_after_the_cut_never_reaches_the_tested_model(board, trained):
    events = board.events
    later = events.timestamp >= milliseconds(trained.result.data.test_from)
    item = events.item.copy()
    item[later] = np.random.default_rng(0).permutation(item[later])
    shuffled = board.from_events(board.user_ids, board.item_ids, replace(events, item=item))
    run = train(shuffled.with_users(board.user_table()).with_items(board.item_table()), SPEC)
    assert run.lists("test") == trained.lists("test")
    assert run.lists() != trained.lists()
    assert run.result.test.ndcg < trained.result.test.ndcg / 2


def test_an_item_that_is_posted_later_is_corrected_like_its_twin(board, trained):
    known = board.item_table()[:40]
    twins = known.set_column(0, "item_id", pa.array([f"new{n}" for n in range(len(known))]))
    before, after = trained.model.correction, trained.model.with_items(twins).correction
    numbers = trained.model.catalogue.known(known["item_id"].to_pylist())
    for name in "item_weights", "pull_features":
        rows = getattr(before, name)[numbers]
        assert rows.any()
        assert getattr(after, name)[-40:] == pytest.approx(rows, abs=1e-5 * float(rows.std()))

    # One that changes its field and salary is corrected as what it has become.
    swapped = known[1:2].set_column(0, "item_id", known["item_id"][:1])
    weights = trained.model.with_items(swapped).correction.item_weights
    assert weights[numbers[0]] == pytest.approx(before.item_weights[numbers[1]], rel=1e-3)


def test_a_run_from_a_start_searches_nothing_and_tests_on_a_sample(board, trained, monkeypatch):
    monkeypatch.setattr(sampling, "USERS_AFTER_START", 1000)
    steps = []
    run = train(board, SPEC, start=Start(trained.model, trained.result), on_progress=steps.append)
    assert not any(progress.step for progress in steps)
    assert run.result.chosen == trained.result.chosen
    assert (run.result.served.verdict, run.result.frontier) == ("pass", [])
    assert "taken over from an earlier run" in run.report()
    # The earlier model has seen these test rows, so it may not help with them.
    assert run.result.test.ndcg == pytest.approx(trained.result.test.ndcg, rel=0.2)
    data, tested = run.result.data, run.lists("test").to_pandas()
    assert data.sampled_users == tested.user_id.nunique() == pytest.approx(1000, rel=0.1)
    assert data.test_users == len(run.predictions["user_id"].unique())
    assert run.result.test.exposure.true == pytest.approx(true_gap(board, tested))
    assert len(run.lists()) == 10 * data.users


@pytest.mark.parametrize("by", ["random", "time"])
def test_without_refit_the_judged_lists_are_still_those_that_are_served(by):
    ratings = sample_dataset(users=300, items=150, rows_per_user=30, disclosed=1)
    settings = {"objective": "ranking", "split": {"by": by}, "model": SPEC.model, "refit": False}
    run = train(ratings, spec_of("posterior", accuracy_budget=0.5, **settings))
    served = run.model.recommend(run.model.users.ids)
    assert run.model.correction
    assert run.lists()["item_id"].to_pylist() == [i["item_id"] for u in served for i in u["items"]]


def test_a_strength_that_no_longer_passes_is_searched_again(board, trained):
    weak = trained.result.model_copy(update={"chosen": trained.result.chosen | {"strength": 0.01}})
    result = train(board, SPEC, start=Start(trained.model, weak)).result
    assert result.chosen["strength"] > 1
    assert result.served.verdict == "pass"


def test_an_impression_that_carries_a_value_is_no_dislike():
    events = {"event": ["view", "impression", "impression"], "rating": [1, 1, 1]}
    log = pd.DataFrame(
        {"user_id": "u", "item_id": ["a", "a", "b"], "timestamp": [1, 2, 3]} | events
    )
    log["timestamp"] += 1_700_000_000
    signals = Signals(read_dataset(log)[0], positive_above=0)
    assert signals.counted.sum() == 1
    assert signals.rows(signals.counted).positive.tolist() == [True]


def test_a_user_with_no_event_in_the_window_is_corrected_by_their_live_events(board):
    run = train(board, SPEC.model_copy(update={"window_days": 10}))
    idle = run.model.users.ids[np.flatnonzero(run.model.model.timelines.counts == 0)[0]]
    events = [
        (item["item_id"], "apply", None, None) for item in run.model.recommend([1], 5)[0]["items"]
    ]
    known, new = run.model.recommend(
        [idle, "new"], 10, exclude_seen=False, recent={idle: events, "new": events}
    )
    assert known["items"] == new["items"]


def test_with_a_random_split_the_blend_is_no_worse_than_least_squares(board):
    def ndcg(kind):
        model = SPEC.model.model_dump(exclude_unset=True) | {"kind": kind}
        settings = {"attribute": None, "split": {"by": "random"}, "refit": False, "model": model}
        # Only the blend weighs kinds, and NDCG counts every viewed job alike.
        settings["event_weights"] = {"save": 0.01, "apply": 0.01}
        return train(board, spec_of("mf", objective="ranking", **settings)).result.test.ndcg

    assert ndcg("blend") >= 0.99 * ndcg("factors")
