"""Which events a ranking run learns from, and which it is tested on."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import fairrec
from fairrec.data.profile import describe
from fairrec.resolve import resolve
from fairrec.sources.study import milliseconds, prepare_study

START, DAY = 1_704_067_200, 86_400


def log_of(users=500, events=20, days=100, items=400, seed=0):
    random, size = np.random.default_rng(seed), users * events
    return pd.DataFrame(
        {
            "user_id": [f"u{n:04}" for n in np.arange(size) % users],
            "item_id": [f"i{n:04}" for n in random.integers(items, size=size)],
            "timestamp": START + random.integers(days * DAY, size=size),
        }
    )


def study_of(log, known_until=None, **settings):
    dataset, _ = fairrec.read_dataset(log)
    spec = fairrec.RunSpec(method="mf", **{"objective": "ranking"} | settings)
    return prepare_study(dataset, resolve(spec, describe(dataset)), known_until)


def pairs(study, rows):
    ids = study.dataset.user_ids.take(rows.user), study.dataset.item_ids.take(rows.item)
    return dict(
        zip(zip(*(each.to_pylist() for each in ids), strict=True), rows.positive, strict=True)
    )


def pairs_in(log):
    return set(zip(log.user_id, log.item_id, strict=True))


def test_one_cut_in_time_parts_everyone_and_tests_only_what_a_list_could_hold():
    log = log_of()
    study = study_of(log)
    cut, learnable = milliseconds(study.summary.test_from), study.split.learnable
    before, after = log[1000 * log.timestamp < cut], log[1000 * log.timestamp >= cut]
    assert len(after) == pytest.approx(0.1 * len(log), abs=2)
    assert set(pairs(study, learnable.both)) == pairs_in(before)
    assert set(pairs(study, study.split.test)) == pairs_in(after) - pairs_in(before)
    assert learnable.train.history.time.max() < learnable.validation.history.time.min()
    assert learnable.both.history.time.max() < cut <= study.test_time.min()
    assert len(study.rows.history) == len(log)
    assert (study.spec.refit, study.spec.repeats) == (True, False)


def test_with_users_enough_the_test_period_is_two_weeks_at_most():
    summary = study_of(log_of(users=1500, days=300)).summary
    assert (summary.until - summary.test_from).total_seconds() == pytest.approx(14 * DAY)


@pytest.mark.parametrize("case", ["few users", "short visits", "positions", "stated"])
def test_otherwise_each_users_latest_events_are_held_out(case):
    log = log_of(users=100 if case == "few users" else 500).drop_duplicates(["user_id", "item_id"])
    place = log.groupby("user_id").cumcount()
    if case in ("short visits", "positions"):
        log["timestamp"] = START + place + DAY * log.user_id.str[1:].astype(int) * (case[0] == "s")
    study = study_of(log, **({"split": {"by": "time"}} if case == "stated" else {}))
    assert study.summary.test_from is None
    tested = log.set_index(["user_id", "item_id"]).index.isin(pairs(study, study.split.test))
    first_tested = log[tested].groupby("user_id").timestamp.min()
    assert (
        first_tested > log[~tested].groupby("user_id").timestamp.max()[first_tested.index]
    ).all()
    assert tested.mean() == pytest.approx(0.1, abs=0.02)


def test_a_named_date_is_the_cut_and_a_user_who_starts_later_is_not_tested():
    log = log_of(users=50)
    log.loc[log.user_id == "u0000", "timestamp"] = START + 99 * DAY
    study = study_of(log, split={"at": "2024-03-01"})
    assert study.summary.test_from == datetime(2024, 3, 1, tzinfo=UTC)
    assert study.split.test.counts[0] == 0
    assert (study.test.users[0], study.served.users[0]) == (False, True)


def test_after_an_earlier_run_only_events_that_it_never_saw_are_tested():
    log = log_of(users=2000)
    until = datetime.fromtimestamp(START + 97 * DAY, UTC)
    for split in ({}, {"at": "2024-02-01"}):
        study = study_of(log, until, split=split)
        assert until < study.summary.test_from
        assert study.split.learnable.both.history.time.max() > milliseconds(until)


def test_kinds_decide_what_is_liked_and_what_is_seen():
    own = {
        "applied": ["apply", "view"],
        "shown": ["impression"],
        "turned down": ["view", "dislike", "view"],
        "won back": ["dislike", "apply"],
    }
    rows = [("x", item, kind) for item, kinds in own.items() for kind in kinds]
    mine = pd.DataFrame(rows, columns=["user_id", "item_id", "event"])
    log = pd.concat([log_of(50).assign(event="view"), mine.assign(timestamp=START + mine.index)])
    study = study_of(log, event_weights={"Apply": 5})
    found = {item: liked for (user, item), liked in pairs(study, study.rows).items() if user == "x"}
    assert found == {"applied": True, "turned down": False, "won back": True}
    history = study.rows.history
    assert history.weight[history.user == 50].tolist() == [5, 1, 5]
    assert study.summary.events_ignored == 1


def test_events_before_the_window_teach_nothing_but_count_as_seen():
    log = log_of()
    study = study_of(log, window_days=30)
    recent = log[log.timestamp > log.timestamp.max() - 30 * DAY]
    assert set(pairs(study, study.rows)) == pairs_in(recent)
    assert set(pairs(study, study.served.seen)) == pairs_in(log)
    assert study.summary.events_before_window == len(log) - len(recent)


def test_repeats_are_learned_or_stated_and_then_count_in_the_test():
    groceries = log_of(items=10)
    assert not study_of(log_of()).spec.repeats
    learned, refused = study_of(groceries), study_of(groceries, repeats=False)
    assert learned.spec.repeats
    assert learned.test.seen is learned.served.seen is None
    for study, expected in (learned, True), (refused, False):
        again = pairs(study, study.split.test).keys() & pairs(study, study.split.learnable.both)
        assert bool(again) == expected
    assert study_of(groceries.drop(columns="timestamp"), repeats=True).served.seen is None


def test_ratings_keep_their_defaults():
    log = log_of(50)
    spec = study_of(log.assign(rating=1 + log.index % 5), objective=None).spec
    assert (spec.objective, spec.split.by, spec.model.kind) == ("rating", "random", "factors")
    assert not spec.refit


@pytest.mark.parametrize(
    ("change", "settings", "code"),
    [
        ({}, {"split": {"at": "2030-01-01"}}, "too_few_interactions"),
        ({}, {"event_weights": {"view": 1}}, "missing_column"),
        ({"event": "wiggle"}, {}, "event_weights_required"),
        ({"event": "impression"}, {}, "one_class"),
        ({"timestamp": None}, {"window_days": 7}, "no_timestamps"),
        ({"timestamp": None}, {"split": {"at": "2024-02-01"}}, "no_timestamps"),
        (
            {"rating": [1, 5] * 500},
            {"objective": "rating", "repeats": True},
            "unsupported_combination",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused(change, settings, code):
    with pytest.raises(fairrec.FairrecError) as refusal:
        study_of(log_of(50).assign(**change).dropna(axis="columns"), **settings)
    assert refusal.value.code == code


@pytest.mark.parametrize("split", [{"at": 2024}, {"at": "soon"}, {"at": "auto", "by": "random"}])
def test_a_cut_must_be_a_date(split):
    with pytest.raises(ValidationError):
        fairrec.RunSpec(method="mf", split=split)
