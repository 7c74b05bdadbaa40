"""Logs whose lists are unfair only once kinds, time, repeats or availability are taken in."""

import time

import numpy as np
import pandas as pd
import pytest

import fairrec

DAY, USERS, PER_FIELD = 86_400, 400, 40
NOW = int(time.time())
FIELDS = ["care", "tech", "office"]
MODEL = {
    "factors": 8,
    "regularisation": 20,
    "confidence": 4,
    "popularity_penalty": 0,
    "max_steps": 4,
}


def events(field, count=12, days=(60, 0), users=range(USERS), kind="view", seed=0):
    """Even users are women. `own` is care for them, and tech for men."""
    random, user = np.random.default_rng(seed), np.repeat(users, count)
    names = np.array(FIELDS)[user % 2] if field == "own" else [field] * len(user)
    numbers = random.integers(PER_FIELD, size=len(user))
    return pd.DataFrame(
        {
            "user_id": user.astype(str),
            "item_id": [f"{name}{number}" for name, number in zip(names, numbers, strict=True)],
            "event": kind,
            "timestamp": NOW - random.integers(days[1] * DAY + 1, days[0] * DAY, len(user)),
        }
    )


def catalogue():
    rows = [(f"{field}{n}", f"{field} job", field) for field in FIELDS for n in range(PER_FIELD)]
    return pd.DataFrame(rows, columns=["item_id", "title", "categories"])


def judge(*parts, items=None, method="mf", **settings):
    """The run, and the largest gap in what its model really lists for the first `USERS`."""
    log, items = pd.concat(parts), catalogue() if items is None else items
    users = pd.DataFrame({"user_id": log.user_id.unique()})
    users["gender"] = np.where(users.user_id.astype(int) % 2, "M", "F")
    spec = {"attribute": "gender", "tolerance": 0.1, "model": MODEL} | settings
    run = fairrec.train(
        fairrec.read_dataset(log, users, items)[0], fairrec.RunSpec(method=method, **spec)
    )
    listed = pd.DataFrame(
        [
            (int(each["user_id"]) % 2, item["item_id"].rstrip("0123456789"))
            for each in run.model.recommend(range(USERS))
            for item in each["items"]
        ],
        columns=["man", "field"],
    )
    shares = pd.crosstab(listed.man, listed.field, normalize="index")
    return run.result, (shares.max() - shares.min()).max()


def test_unfairness_that_begins_after_the_cut_is_seen_and_corrected():
    parts = events("office", 10, (60, 10)), events("own", 6, (5, 0))
    split = {"at": pd.Timestamp(NOW - 7 * DAY, unit="s")}
    result, gap = judge(*parts, split=split)
    assert (result.test.verdict, result.served.verdict) == ("pass", "fail")
    assert result.served.exposure.true == pytest.approx(gap)
    result, corrected = judge(*parts, split=split, method="posterior", accuracy_budget=0.5)
    assert result.served.exposure.true == pytest.approx(corrected)
    assert corrected < gap / 4
    assert result.served.verdict != "pass" or corrected <= 0.1


def test_lists_are_judged_on_the_items_that_are_left():
    items = catalogue()
    items["available_until"] = np.where(items.categories == "office", NOW - 1, NOW + DAY)
    result, gap = judge(events("office", 12), events("own", 4), items=items)
    assert gap > 0.1
    assert result.served.exposure.true == pytest.approx(gap)
    assert result.served.verdict == "fail"


def test_a_pass_that_the_items_dates_will_soon_undo_comes_with_a_warning():
    items = catalogue()
    items["available_from"] = np.where(items.categories == "office", NOW - 99 * DAY, NOW + DAY)
    items["available_until"] = np.where(items.categories == "office", NOW + DAY, NOW + 99 * DAY)
    result, _ = judge(events("office", 6), events("own", 12), items=items)
    assert result.served.verdict == "pass"
    assert any("the lists will fail a requirement" in note for note in result.notes)


def test_a_catalogue_that_has_expired_cannot_pass():
    items = catalogue().assign(available_until=NOW - DAY)
    result, _ = judge(events("office", days=(60, 2)), items=items)
    assert result.served.exposure.high < 0.1
    assert result.served.verdict == "inconclusive"
    assert "Only 0 items are available now" in result.served.requirements[0].reason


def test_lists_with_repeats_are_judged_with_them():
    habit = events("own", 4)
    days = np.random.default_rng(0).integers(1, 60, (8, len(habit)))
    again = [habit.assign(timestamp=NOW - ago * DAY) for ago in days]
    result, gap = judge(events("office", 6), *again)
    assert gap > 0.3
    assert result.served.exposure.true == pytest.approx(gap)
    assert result.served.verdict == "fail"


@pytest.mark.parametrize("others", ["impressions", "dormant"])
def test_users_with_nothing_that_counts_do_not_water_the_gap_down(others):
    crowd = range(USERS, 20 * USERS)
    if others == "dormant":
        result, gap = judge(events("own"), events("office", 2, (400, 300), crowd), window_days=90)
    else:
        result, gap = judge(events("own"), events("office", 2, users=crowd, kind="impression"))
    assert result.served.exposure.true == pytest.approx(gap)
    assert result.served.verdict == "fail"


def test_new_items_count_in_their_categories():
    """Only the new items' categories tell the two fields apart."""
    old = catalogue().assign(categories="all", available_until=NOW - 1)
    new = catalogue().assign(available_until=NOW + DAY)
    new["item_id"] += "000"
    result, gap = judge(events("own"), items=pd.concat([old, new]))
    assert gap > 0.3
    assert result.served.exposure.true == pytest.approx(gap)
    assert result.served.verdict == "fail"
