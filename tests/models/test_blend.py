"""The blend against dense formulas, and on logs with planted patterns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairrec
from fairrec.errors import FairrecError
from fairrec.models.blend import ranker
from fairrec.models.blend.neighbours import Neighbours
from fairrec.models.blend.timelines import Timelines
from fairrec.models.history import HOUR, History, Recent
from fairrec.models.top_k import NO_ITEM, Boosts, Seen
from fairrec.recommender import Recommender, export

START, DAY = 1_700_000_000_000, 24 * HOUR
TOPICS = ["nurse", "driver", "teacher", "chef"]
QUICK = {"factors": 6, "regularisation": 5, "confidence": 3, "max_steps": 6}


def train(events, items=None, **settings):
    log = pd.DataFrame(
        events, columns=["user_id", "item_id", "timestamp", "event"][: len(events[0])]
    )
    dataset = fairrec.read_dataset(log, items=items)[0]
    return fairrec.train(dataset, fairrec.RunSpec(method="mf", model=QUICK, **settings))


def listed(model, users, k=10, **filters):
    return [
        [item["item_id"] for item in each["items"]] for each in model.recommend(users, k, **filters)
    ]


def history_of(sequences, times=None):
    user = np.repeat(np.arange(len(sequences)), [len(each) for each in sequences])
    time = np.concatenate(times or [range(len(each)) for each in sequences])
    return History(user, np.concatenate(sequences), np.ones(len(user), np.float32), time)


@pytest.fixture(scope="module")
def series():
    """Each user watches six episodes in a row, of 80."""
    random = np.random.default_rng(0)
    starts = zip(random.integers(80, size=300), random.integers(200, size=300), strict=True)
    events = [
        (f"u{user}", f"e{(first + step) % 80:02}", START + (day + step) * DAY)
        for user, (first, day) in enumerate(starts)
        for step in range(6)
    ]
    return events, train(events).model


@pytest.fixture(scope="module")
def jobs():
    """Each user views jobs of one topic. The last four have no rows, and two have dates."""
    random = np.random.default_rng(1)
    items = pd.DataFrame({"item_id": [f"j{n:03}" for n in range(124)]})
    items["title"] = [f"Senior {TOPICS[n % 4]}, shift {n % 7}" for n in range(124)]
    items["available_until"] = pd.to_datetime(["2100-01-01"] + [None] * 123)
    items["available_from"] = pd.to_datetime([None, "2090-01-01"] + [None] * 122)
    events = [
        (f"u{user}", f"j{4 * job + user % 4:03}", START + random.integers(100) * DAY, "view")
        for user in range(240)
        for job in random.choice(30, 8, replace=False)
    ]
    return train(events, items, event_weights={"peek": 0.1}).model


USERS = [f"u{user}" for user in range(240)]


@pytest.mark.parametrize("filtered", [0, 0.5, 0.99])
@pytest.mark.parametrize("k", [1, 10, 400])
def test_the_scan_gives_the_exact_lists_alone_and_in_blocks(k, filtered, monkeypatch):
    monkeypatch.setattr(ranker, "HEAD_ITEMS", 64)
    random, n_users, n_items = np.random.default_rng(2), 150, 1500
    factors = random.normal(size=(n_items, 5)) * random.lognormal(-2, 1.5, (n_items, 1))
    factors[-300:] = factors[0]  # ties
    gram, bias = factors.T @ factors, random.normal(0, 0.01, n_items) * (np.arange(n_items) < 99)
    tastes = (random.normal(size=(n_users, 5)) / 30).astype(np.float32)
    vectors, scanner = ranker.user_vectors(tastes, gram), ranker.Ranker(factors, bias, gram)
    boosted = np.array([random.choice(n_items, 6, replace=False) for _ in tastes])
    boosted[::3, 2:] = NO_ITEM
    boosts = Boosts(boosted, random.random(boosted.shape, np.float32) / 5 * (boosted != NO_ITEM))
    has = random.random((n_users, n_items)) < 0.2
    seen = Seen.from_counts(has.sum(axis=1), has.nonzero()[1])
    allowed = random.random(n_items) >= filtered if filtered else None

    exact = vectors.astype(float) @ scanner.vectors.T.astype(float)
    true = tastes @ factors.T + bias
    assert np.abs(exact[:, :-1] - true).max() < 1e-3 * np.abs(true).max()
    exact = exact.astype(np.float32)
    exact[np.arange(n_users)[:, None], boosted] += boosts.values
    exact = np.where(has | (allowed is not None and ~allowed), -np.inf, exact[:, :-1])
    items, scores = scanner.lists(vectors, boosts, np.arange(n_users), k, seen, allowed)
    for user, row in enumerate(exact):
        best = (-row).argsort(kind="stable")[: min(k, np.isfinite(row).sum())]
        assert items[user].tolist() == [*best, *[NO_ITEM] * (k - len(best))]
        assert scores[user, : len(best)].tolist() == row[best].tolist()
        monkeypatch.setattr(ranker, "SCANNED_WHOLE", n_items * (user % 2))
        profile = vectors[user], boosted[user], boosts.values[user]
        alone = scanner.one_list(*profile, k, seen.of(user), allowed)
        assert [each.tolist() for each in alone] == [best.tolist(), row[best].tolist()]


def test_neighbours_are_the_damped_sums_of_near_pairs():
    random = np.random.default_rng(3)
    sequences = [random.choice(20, random.integers(1, 9), replace=False) for _ in range(60)]
    true = np.zeros((20, 20))
    for sequence in sequences:
        for first, second in zip(*np.triu_indices(len(sequence), 1), strict=True):
            true[sequence[first], sequence[second]] += 0.7 ** np.log2(second - first)
    users, targets = np.bincount(np.concatenate(sequences)) + 10, np.arange(20) != 5
    true = (true + 0.7**3 * true.T) / users[:, None] ** 0.7 / users**0.3 * targets

    found = Neighbours.count(Timelines.of(history_of(sequences), 60, 20, 0)[0], targets, 0.7)
    dense = np.zeros((20, 21))
    dense[np.arange(20)[:, None], found.items] = found.values
    true /= np.average(np.linalg.norm(true, axis=1), weights=users)
    np.testing.assert_allclose(dense, np.pad(true, ((0, 0), (0, 1))), rtol=0.01)
    items, sums = found.sums(np.array([[2, 7]]), np.array([[1, 0.5]]))
    summed = np.bincount(items[0] % 21, sums[0], 21)[:-1]
    np.testing.assert_allclose(summed, true[2] + true[7] / 2, rtol=0.01)


def test_items_of_one_moment_teach_nothing_about_the_order_of_ids():
    history = history_of([np.arange(40)] * 500, [[7] * 40] * 500)
    timelines = Timelines.of(history, 500, 40, 0)[0]
    assert set(timelines.age) == {19.5}
    found = Neighbours.count(timelines, np.ones(40, bool), 0.7)
    distance = found.items[:, :39] - np.arange(40)[:, None]
    next_id, far_ids = (
        found.values[:, :39][where].mean() for where in (distance == 1, distance < -9)
    )
    assert next_id == pytest.approx(far_ids, rel=0.05)


def test_a_timeline_after_recent_events_is_that_of_all_the_events():
    before, after = (
        Timelines.of(history_of([each]), 1, 9, 0)[0] for each in ([1, 2, 3], [1, 2, 3, 4, 1])
    )
    followed = before.followed_by(Recent(np.array([4, 1]), np.ones(2)))
    assert (followed.item.tolist(), followed.weight.tolist()) == ([1, 4, 3, 2], [2, 1, 1, 1])
    assert (followed.item.tolist(), followed.age.tolist()) == (after.item.tolist(), [0, 1, 2, 3])


def test_the_next_episode_comes_first_also_after_a_history_or_recent_events(series):
    events, model = series
    last = {user: int(item[1:]) for user, item, _ in events}
    first = [each[0] for each in listed(model, last)]
    assert np.mean([f"e{(n + 1) % 80:02}" for n in last.values()] == np.array(first)) > 0.95

    far = (last["u0"] + 40) % 70
    watched, following = [f"e{far + step:02}" for step in range(3)], f"e{far + 3:02}"
    recent = [(item, "view", None, time) for time, item in enumerate(watched)][::-1]
    for user, fallback in ("u0", None), ("visitor", "history"):
        [answer] = model.recommend([user], history={user: watched})
        assert (answer["items"][0]["item_id"], answer["fallback"]) == (following, fallback)
        assert model.recommend([user], recent={user: recent}) == [answer]
    table = pa.concat_tables(export.all_lists(model, 1, recent={"u0": recent, "visitor": recent}))
    exported = dict(zip(table["user_id"].to_pylist(), table["item_id"].to_pylist(), strict=True))
    assert exported == dict(zip(last, first, strict=True)) | {"u0": following, "visitor": following}


def test_recent_events_count_by_their_kind(jobs):
    def topics(*kinds):
        recent = [(f"j{8 + topic:03}", kind, None, None) for topic, kind in enumerate(kinds)]
        return np.bincount(
            [int(id_[1:]) % 4 for id_ in listed(jobs, ["new"], recent={"new": recent})[0]]
        )

    assert topics("apply", "peek").argmax() == 0
    assert topics("peek", "apply").argmax() == 1
    [plain] = listed(jobs, ["u0"])
    for kind, expected in ("impression", plain), ("unheard_of", plain), ("dislike", plain[1:]):
        recent = {"u0": [(plain[0], kind, None, None)]}
        assert listed(jobs, ["u0"], len(expected), recent=recent) == [expected]


def test_what_has_just_become_popular_is_listed():
    random = np.random.default_rng(4)
    events = [
        (f"u{user}", f"i{day // 20}-{random.integers(12)}", START + day * DAY)
        for user in range(500)
        for day in random.choice(100, 8).tolist()
    ]
    lists = listed(train(events, repeats=False).model, [f"u{user}" for user in range(500)], 5)
    assert np.char.startswith(lists, "i4").mean() > 0.95


def test_repeats_are_learned_where_people_come_back_and_can_be_refused():
    random = np.random.default_rng(5)
    staples = [random.choice(100, 3, replace=False) for _ in range(80)]
    events = [
        (f"u{user}", f"i{item}", START + 7 * week * DAY)
        for user, own in enumerate(staples)
        for week in range(10)
        for item in {*random.choice(own, 3), random.integers(100)}
    ]
    users, wanted = [f"u{user}" for user in range(80)], [{f"i{n}" for n in own} for own in staples]
    run = train(events)
    assert run.spec.repeats
    assert np.mean([set(each) for each in listed(run.model, users, 3)] == np.array(wanted)) > 0.9
    for lists in (
        listed(run.model, users, exclude_seen=True),
        listed(train(events, repeats=False).model, users),
    ):
        assert all(own.isdisjoint(each) for own, each in zip(wanted, lists, strict=True))


def test_double_clicks_and_a_view_before_an_application_are_not_returns():
    history = history_of([[1, 1, 2, 2, 3, 3]], [np.arange(6) * DAY])
    assert history.has_repeats()
    assert not replace(history, weight=np.array([1.0, 8] * 3)).has_repeats()
    assert not replace(history, time=np.arange(6) * 1000).has_repeats()


def test_items_without_rows_reach_the_users_whom_their_text_suits(jobs):
    new = [f"j{n}" for n in range(120, 124)]
    assert listed(jobs, USERS, 1, candidates=new) == [[new[user % 4]] for user in range(240)]
    shown = [(u, id_) for u, each in enumerate(listed(jobs, USERS)) for id_ in each if id_ in new]
    assert len(shown) == pytest.approx(0.01 * 2400, rel=0.3)
    assert all(id_ == new[user % 4] for user, id_ in shown)


def test_added_items_each_get_the_average_items_chance_among_users_whom_they_suit(jobs, tmp_path):
    table = pa.table({"item_id": ["a", "b", "c"], "title": ["Night CHEF", "Bus driver", None]})
    jobs.with_items(table).save(tmp_path / "model")
    lists = listed(Recommender.load(tmp_path / "model"), USERS)
    seen_by = {id_: [u for u, each in enumerate(lists) if id_ in each] for id_ in "abc"}
    assert [len(seen_by[id_]) for id_ in "ab"] == pytest.approx([2400 / 126] * 2, rel=0.3)
    # Without a text it suits everyone alike, and beside "a" and "b" competes for the same places.
    alone = listed(jobs.with_items(table.slice(2)), USERS)
    assert seen_by["c"]
    assert sum("c" in each for each in alone) == pytest.approx(2400 / 124, rel=0.3)
    assert [{user % 4 for user in seen_by[id_]} for id_ in "ab"] == [{3}, {1}]
    assert len(jobs.catalogue.ids) == 124
    with pytest.raises(FairrecError, match="two rows"):
        jobs.with_items(pa.table({"item_id": ["a", " a"]}))


def test_dates_decide_what_can_be_listed_at_each_moment(jobs):
    def at(model, year):
        now = year and pd.Timestamp(year, 1, 1).timestamp() * 1000
        filters = {"candidates": ["j000", "j001"], "now": now}
        known, unknown = (sorted(each) for each in listed(model, ["u2", "?"], **filters))
        assert known == unknown
        return known

    assert [at(jobs, year) for year in (None, 2090, 2100)] == [["j000"], ["j000", "j001"], ["j001"]]
    changed = jobs.with_items(pa.table({"item_id": ["j000", "j001"], "available_until": [None, 5]}))
    assert at(changed, 2100) == ["j000"]
    assert "j001" not in pa.concat_tables(export.all_lists(jobs, 124))["item_id"].to_pylist()


def test_an_erased_users_events_leave_the_model_and_no_other_list_changes(series):
    model = series[1]
    erased = model.without_users(["u0"])
    assert len(erased.model.timelines.item) == len(model.model.timelines.item) - 6
    history = {"u1": ["e10"], "u0": ["e10"], "new": ["e10"]}
    assert listed(erased, ["u1", "u0"], history=history) == listed(
        model, ["u1", "new"], history=history
    )


def test_a_search_on_a_sample_of_large_data_still_finds_the_tastes(monkeypatch):
    monkeypatch.setattr("fairrec.models.factors.ranking.SAMPLE_ROWS", 600)
    monkeypatch.setattr("fairrec.models.factors.ranking.SAMPLE_ITEMS", 100)
    random = np.random.default_rng(6)
    events = [
        (f"u{u}", str(4 * n + u % 4)) for u in range(400) for n in random.choice(30, 8, False)
    ]
    lists = np.array(listed(train(events).model, USERS), int)
    assert (lists % 4 == np.arange(240)[:, None] % 4).mean() > 0.95
