"""Events, parts and their storage, against the same work done in plain Python."""

import uuid
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from upath import UPath

from fairrec.data import ordering
from fairrec.data.erasure import erase_from_part
from fairrec.data.job_board import DAY, JobBoard
from fairrec.data.kinds import event_weights, is_dislike
from fairrec.data.overview import Overview
from fairrec.data.parts import Part
from fairrec.data.profile import describe
from fairrec.data.storage import load_joined, load_overview, save_part
from fairrec.errors import FairrecError
from fairrec.reading.changes import read_changes
from fairrec.reading.dataset import read_dataset, read_part

COLUMNS = ["user_id", "timestamp", "item_id", "event", "rating"]
EVENT = st.tuples(
    st.sampled_from("abcde"),
    st.integers(1, 4),
    st.sampled_from("vwxyz"),
    st.sampled_from(["view", "apply", "impression"]),
    st.sampled_from([0, 2, 5]),
)
EXAMPLES = settings(derandomize=True, max_examples=15, deadline=None, database=None)


def frame(events):
    """A rating of 0 stands for none."""
    table = pd.DataFrame(events, columns=COLUMNS)
    return table.assign(rating=table["rating"].replace(0, np.nan))


def events_of(dataset):
    events = dataset.events
    ratings = np.zeros(len(events)) if events.rating is None else np.nan_to_num(events.rating)
    users, items = dataset.user_ids.take(events.user), dataset.item_ids.take(events.item)
    kinds = [events.kinds[kind] for kind in events.kind]
    columns = users.to_pylist(), events.timestamp // 1000, items.to_pylist(), kinds, ratings
    return list(zip(*columns, strict=True))


def stored(part):
    save_part(part, folder := UPath(f"memory://parts/{uuid.uuid4().hex}"))
    return folder


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "BLOCK_ROWS", 4)
        yield


@EXAMPLES
@given(st.lists(st.lists(EVENT, min_size=1, max_size=12), min_size=1, max_size=4))
def test_stored_parts_add_up_to_every_event_also_after_an_erasure(uploads):
    parts, folders = [], []
    for events in uploads:
        earlier = load_overview(folders) if folders else None
        parts.append(read_part(frame(events), earlier=earlier)[0])
        folders.append(stored(parts[-1]))
    everything = [event for events in uploads for event in events]
    erased = [stored(erase_from_part(part, ["a"], "user", None)) for part in parts]
    rest = [event for event in everything if event[0] != "a"]
    for where, expected in (folders, everything), (erased, rest):
        dataset, profile = load_joined(where).to_dataset(), describe(load_overview(where))
        assert profile == describe(dataset)
        assert profile.events == Counter(event[3] for event in expected)
        assert (profile.users, profile.items) == tuple(
            len({e[i] for e in expected}) for i in (0, 2)
        )
        if expected:
            assert events_of(dataset) == sorted(expected, key=lambda event: event[:3])
            assert dataset.fingerprint == read_dataset(frame(expected))[0].fingerprint


@EXAMPLES
@given(st.lists(EVENT, min_size=1, max_size=30))
def test_a_row_has_its_pairs_latest_rating_and_keeps_its_events(events):
    dataset, latest = read_dataset(frame([*events, ("f", 1, "v", "view", 5)]))[0], {}
    for user, _, item, _, rating in events_of(dataset):
        latest[user, item] = rating or latest.get((user, item), 0)
    users, items = dataset.user_ids.take(dataset.user), dataset.item_ids.take(dataset.item)
    rows = zip(users.to_pylist(), items.to_pylist(), np.nan_to_num(dataset.rating), strict=True)
    assert list(rows) == sorted((*pair, rating) for pair, rating in latest.items())
    liked = [event for event in events_of(dataset) if latest[event[0], event[2]] == 5]
    assert events_of(dataset.keep_rows(dataset.rating == 5)) == liked
    early = [event for event in events_of(dataset) if event[1] == 1]
    assert events_of(dataset.keep_events(dataset.events.timestamp == 1000)) == early


def test_the_fingerprint_tells_kinds_apart_but_not_the_order_of_rows():
    events = [("a", 1, "x", "view", 0), ("a", 1, "x", "apply", 0), ("a", 2, "y", "view", 0)]
    swapped = [*events[:1], ("a", 1, "x", "view", 0), ("a", 2, "y", "apply", 0)]
    prints = [read_dataset(frame(rows))[0].fingerprint for rows in (events, events[::-1], swapped)]
    assert prints[0] == prints[1] != prints[2]


def test_usual_kinds_have_weights_and_others_are_asked_about():
    kinds = ["impression", "not_interested", "unlike", "product_viewed", "add_to_cart", "purchase"]
    assert list(event_weights(kinds).values()) == [0, 0, 0, 1, 3, 8]
    assert [kind for kind in kinds if is_dislike(kind)] == ["not_interested", "unlike"]
    with pytest.raises(FairrecError, match="'poke'"):
        event_weights(["view", "poke"])
    assert event_weights(["view", "poke"], {"Poke": 2, "VIEW": 0}) == {"view": 0, "poke": 2}
    with pytest.raises(FairrecError, match="No event is positive"):
        event_weights(["impression"])


@pytest.mark.parametrize("timed", [False, True])
def test_posted_changes_join_a_dataset_whose_files_had_other_columns(timed):
    rows = pd.DataFrame({"user_id": ["a", "b"], "item_id": "x", "rating": [4, 2]})
    rows = rows.assign(timestamp=1) if timed else rows
    users = pd.DataFrame({"user_id": ["a", "b"], "gender": ["F", "M"]})
    items = pd.DataFrame({"item_id": ["x"], "title": "Ex", "categories": "Sci-Fi", "salary": 5})
    first = read_part(rows, users, items)[0]
    events = {"user_id": ["c"], "item_id": ["y"], "event": ["impression"], "timestamp": [5]}
    posted = read_changes(
        pa.table(events | {"rating": pa.nulls(1, pa.float32())}),
        [
            pa.table({"user_id": ["a"], "gender": [None], "allow_inference": [False]}),
            pa.table({"user_id": ["c"], "gender": ["m"]}),
        ],
        [
            pa.table({"item_id": ["x"], "salary": [None], "available_until": [7]}),
            pa.table({"item_id": ["z"], "categories": ["sci fi"], "title": [None]}),
        ],
        first.overview,
    )
    dataset = Part.joined([first, posted]).to_dataset()
    profile = describe(Overview.joined([first.overview, posted.overview]))
    assert (profile.events, profile.unrated) == ({"impression": 1, "interaction": 2}, 1)
    assert (dataset.timestamp is not None) == timed
    assert list(dataset.events.weights(event_weights(profile.events), 3)) == [1, 0, 0]
    assert [tuple(row.values()) for row in dataset.user_table().to_pylist()] == [
        ("a", False, None),
        ("b", None, "M"),
        ("c", None, "M"),
    ]
    assert [tuple(row.values()) for row in dataset.item_table().to_pylist()] == [
        ("x", "Ex", ["Sci-Fi"], 7, None),
        ("y", None, [], None, None),
        ("z", None, ["Sci-Fi"], None, None),
    ]


def test_the_job_board_is_what_its_files_say_and_goes_on_from_there(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "BLOCK_ROWS", 1000)
    shape = {"users": 100, "items": 100, "days": 20, "end": 20_000 * DAY}
    board = JobBoard(**shape, further_days=3, drift_day=1)
    dataset = read_dataset(**board.write(tmp_path))[0]
    assert dataset.fingerprint == JobBoard(**shape).dataset().fingerprint
    whole = dataset.with_idle_items()
    assert (whole.n_items, events_of(whole)) == (100, events_of(dataset))
    assert whole.available_at(board.end)[-1]
    assert dataset.item_ids[-1] != whole.item_ids[-1]
    assert whole.available_at(board.end + 10_000 * DAY).sum() == 30

    for day in board.later_days():
        dataset = read_dataset(day.events, None, day.items, earlier=dataset)[0]
    events = dataset.events
    assert events.timestamp.max() > board.end + 2 * DAY
    assert (dataset.available_from[events.item] <= events.timestamp).all()
    assert not (dataset.available_until[events.item] <= events.timestamp).any()


def test_the_job_board_may_end_at_any_moment(tmp_path):
    board = JobBoard(users=20, items=30, days=5, end=20_000 * DAY + 1234)
    assert read_dataset(**board.write(tmp_path))[0].fingerprint == board.dataset().fingerprint
