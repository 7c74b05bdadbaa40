"""The comparison with the live model, and the decision that follows from it."""

import numpy as np
import pandas as pd
import pytest

from fairrec import RunSpec, Start, train
from fairrec.data.dataset import Dataset
from fairrec.data.events import Events
from fairrec.data.job_board import DAY, JobBoard
from fairrec.data.sample import sample_dataset
from fairrec.refresh.gate import decide
from fairrec.refresh.training import retrain
from fairrec.results import Interval

LENIENT = {"method": "mf", "attribute": "gender", "tolerance": 0.5}


def until(dataset, days_before_end):
    times = dataset.events.timestamp
    return dataset.keep_events(times <= times.max() - days_before_end * DAY)


def with_events(dataset, kind, new):
    events = dataset.events
    kinds = sorted({*events.kinds, kind})
    new = new | {"kind": np.full(len(new["user"]), kinds.index(kind))}
    joined = {n: np.append(old, new[n]).astype(old.dtype) for n, old in events.columns().items()}
    whole = Dataset.from_events(dataset.user_ids, dataset.item_ids, Events.in_order(joined, kinds))
    return whole.with_users(dataset.user_table()).with_items(dataset.item_table())


def start_of(run):
    return Start(run.model, run.result)


@pytest.fixture(scope="module")
def board():
    return JobBoard(users=1200, items=150, rows_per_user=40, disclosed=1).dataset()


@pytest.fixture(scope="module")
def live(board):
    return train(until(board, 14), RunSpec(**LENIENT))


@pytest.fixture(scope="module")
def refreshed(board, live):
    return retrain(board, live.spec, start_of(live))


def test_both_models_are_judged_on_the_same_events_that_neither_has_seen(board, live, refreshed):
    found, data = refreshed.result.against_live, refreshed.result.data
    assert found.rows == "latest"
    assert data.test_from > live.result.data.until
    assert decide(live.result, refreshed.result).promoted

    # The same figures from the public calls alone.
    events, cut = board.events, 1000 * data.test_from.timestamp()
    log = pd.DataFrame(
        {
            "user": board.user_ids.take(events.user),
            "item": board.item_ids.take(events.item),
            "kind": np.array(events.kinds)[events.kind],
            "rating": None,
            "time": events.timestamp,
        }
    )
    between = log[(log.time > 1000 * live.result.data.until.timestamp()) & (log.time < cut)]
    recent = {user: list(own.to_numpy()[:, 1:]) for user, own in between.groupby("user")}
    tested = refreshed.predictions.to_pandas().query("label == 1")
    wanted = tested.groupby("user_id", observed=True).item_id.agg(set)
    served = live.model.with_items(board.item_table(), now=cut)
    gain = 1 / np.log2(np.arange(2, 12))
    for model, news, figure in (
        (served, recent, found.live),
        (refreshed.tested.model, {}, found.model),
    ):
        ndcg = [
            sum(gain[place] for place, i in enumerate(each["items"]) if i["item_id"] in items)
            / gain[: len(items)].sum()
            for each, items in zip(
                model.recommend(wanted.index, recent=news, now=cut), wanted, strict=True
            )
        ]
        assert (found.users, figure) == (len(ndcg), pytest.approx(np.mean(ndcg), rel=0.01))


def test_a_model_that_a_flood_of_false_events_has_spoiled_is_not_promoted(board, live):
    """Bots make every user apply to unpopular jobs, before the rows that are tested."""
    events, random = board.events, np.random.default_rng(0)
    n = 5 * board.n_users
    first = 1000 * int(live.result.data.until.timestamp()) + 1000
    flood = {
        "user": random.integers(board.n_users, size=n),
        "item": random.choice(np.argsort(np.bincount(events.item[events.item < 45]))[:20], n),
        "timestamp": first + random.integers(DAY, size=n),
    }
    run = retrain(with_events(board, "apply", flood), live.spec, start_of(live))
    assert run.result.decisive.verdict == "pass"
    assert run.result.against_live.gain.high < -0.1
    assert decide(live.result, run.result).outcome == "less_accurate"


def test_with_one_stray_new_event_each_run_is_judged_on_its_own_test_rows(board, live):
    stray = {"user": [0], "item": [0], "timestamp": [board.events.timestamp.min()]}
    same = retrain(with_events(until(board, 14), "zzz_typo", stray), live.spec, start_of(live))
    assert same.spec.event_weights == live.spec.event_weights | {"zzz_typo": 0}
    assert "'zzz_typo'" in same.result.notes[-1]
    found = same.result.against_live
    assert found.rows == "own"
    assert (found.live, found.model) == pytest.approx(
        (live.result.test.ndcg, same.result.test.ndcg)
    )
    assert decide(live.result, same.result).promoted


def test_ratings_are_compared_on_pairs_that_are_new_to_the_live_model():
    whole = sample_dataset(users=600, items=100, rows_per_user=40, disclosed=1)
    old = np.random.default_rng(0).random(len(whole.user)) < 0.6
    live = train(whole.keep_rows(old), RunSpec(**LENIENT, model={"factors": 4}))
    run = retrain(whole, live.spec, start_of(live))

    tested = run.predictions.to_pandas().astype({"user_id": str, "item_id": str})
    ids = whole.user_ids.take(whole.user[old]), whole.item_ids.take(whole.item[old])
    had = set(zip(*(each.to_pylist() for each in ids), strict=True))
    new = tested[[pair not in had for pair in zip(tested.user_id, tested.item_id, strict=True)]]
    scores = [each["score"] for each in live.model.score(new[["user_id", "item_id"]].to_numpy())]
    found = run.result.against_live
    assert (found.rows, found.users) == ("latest", new.user_id.nunique())
    assert found.model == pytest.approx(np.sqrt(np.mean((new.score - new.label) ** 2)), rel=1e-5)
    assert found.live == pytest.approx(np.sqrt(np.mean((scores - new.label) ** 2)), rel=1e-5)
    assert found.gain.estimate == pytest.approx(1 - found.model / found.live)
    assert found.gain.low < found.gain.estimate < found.gain.high


def test_only_a_loss_that_is_both_shown_and_large_keeps_the_live_model(live, refreshed):
    for low, high, promoted in (-0.5, 0.1, True), (-0.015, -0.01, True), (-0.2, -0.03, False):
        result = refreshed.result.model_copy(deep=True)
        result.against_live.gain = Interval(estimate=(low + high) / 2, low=low, high=high)
        assert decide(live.result, result).promoted == promoted


def test_a_run_that_does_not_pass_or_is_held_to_less_is_not_promoted(board, live, refreshed):
    strict = retrain(board, live.spec.model_copy(update={"tolerance": 0.001}), start_of(live))
    assert decide(live.result, strict.result).outcome == "not_passed"

    assert decide(strict.result, refreshed.result).outcome == "weaker_audit"

    def with_third_group(dataset, size):
        users = dataset.user_table().to_pandas()
        users.loc[: size - 1, "gender"] = "X"
        return dataset.with_users(
            dataset.user_table().from_pandas(users, dataset.user_table().schema)
        )

    three = retrain(with_third_group(until(board, 14), 200), live.spec, start_of(live))
    two = retrain(board, three.spec, start_of(three))
    assert two.result.decisive.verdict == "pass"
    decision = decide(three.result, two.result)
    assert decision.outcome == "weaker_audit"
    assert "X" not in decision.reason
