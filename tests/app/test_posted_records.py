"""Posted records are read as a file's rows are, and a fault rejects only its own record."""

import json
import time

import pytest

from fairrec.errors import FairrecError
from fairrec.reading.dataset import read_dataset
from fairrec_app.changes.reading import Destination, read_batch

GOOD = {"user_id": "u1", "item_id": "a"}
JULY = 1_783_000_000


def jsonl(folder, name, records):
    file = folder / f"{name}.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    return file


@pytest.fixture(scope="module")
def destination(tmp_path_factory):
    folder = tmp_path_factory.mktemp("posted")
    dataset, profile = read_dataset(
        jsonl(folder, "events", [GOOD | {"timestamp": JULY}]),
        jsonl(folder, "users", [{"user_id": "u1", "gender": "F", "age_group": "young"}]),
        jsonl(folder, "items", [{"item_id": "a", "title": "Welder", "salary": 50_000}]),
    )
    return Destination("dataset", dataset.conventions, profile)


def test_events_are_read_as_the_rows_of_a_file(destination, tmp_path):
    forms = [
        ("u1", "a", "AddToCart", 4, JULY),
        (" u2\u00a0", 7, "add to cart", "3.5", JULY * 1000 + 5),
        (7.0, "007", "VIEW", 1, JULY + 0.25),
        (10**20, "é", "view", True, str(JULY)),
        ("A-1_/'\"#", "x.y", "n/a", -1, JULY * 10**6),
        ("u3", "b", "apply", 2, "2026-07-02T13:46:40Z"),
        ("u4", "b", "apply", 2, "2026-07-02 15:46:40+02:00"),
        ("u5", "b", "apply", 2, "2 July 2026"),
    ]
    names = "user_id", "item_id", "event", "rating", "timestamp"
    posted = [dict(zip(names, form, strict=True)) for form in forms]
    expected = []
    for record in posted:
        dataset, _ = read_dataset(jsonl(tmp_path, "one", [record]))
        events, ids = dataset.events, (dataset.user_ids[0].as_py(), dataset.item_ids[0].as_py())
        expected.append([*ids, events.kinds[0], events.rating[0], events.timestamp[0]])
    assert list(read_batch("events", posted, destination).rows.values()) == expected
    assert [read_batch("events", [record], destination).rows[0] for record in posted] == expected


def test_an_event_without_a_time_happened_on_arrival(destination):
    before = time.time() * 1000
    [row] = read_batch("events", [GOOD | {"rating": None, "event": ""}], destination).rows.values()
    assert row[:4] == ["u1", "a", None, None]
    assert before - 1 <= row[4] <= time.time() * 1000


def test_fields_may_be_spelled_as_columns_are_and_a_wrong_clock_is_set_back(destination):
    event = {"USER_ID": "u1", "itemId": "a", "EVENT_TYPE": "View", "stars": "4,5", "EVENT_ID": 1}
    tomorrow = int(time.time()) + 86_000
    batch = read_batch("events", [event | {"ts": t} for t in (tomorrow, "2099-01-01")], destination)
    assert batch.rows[0] == ["u1", "a", "view", 4.5, 1000 * tomorrow]
    assert batch.rows[1][4] <= 1000 * time.time()
    assert (batch.retimed, batch.event_ids) == ({1}, {0: "1", 1: "1"})


BAD_EVENTS = {
    "user_id": [{"item_id": "a"}, GOOD | {"user_id": " "}, GOOD | {"user_id": "x" * 1001}, {}],
    "item_id": [
        GOOD | {"item_id": v} for v in (None, True, 1.5, 2.0**60, [1], "\ud83d", "1.2E+15")
    ],
    "rating": [GOOD | {"rating": v} for v in ("many", 1e300, float("inf"), [4], {})],
    "timestamp": [
        GOOD | {"timestamp": v} for v in ("soon", "01/02/2026", "2026-02-31", 1e25, True)
    ],
    "event": [GOOD | {"event": "x" * 101}, GOOD | {"event": ["view"]}],
    "event_id": [GOOD | {"event_id": "x" * 1001}, GOOD | {"event_id": 0.5}],
    "device": [GOOD | {"device": "phone"}],
    "allow_inference": [GOOD | {"allow_inference": False}],
    "object": ["u1,a", None, [GOOD]],
}


def test_each_bad_event_is_named_and_loses_no_other(destination):
    posted, named = [], {}
    for name, events in BAD_EVENTS.items():
        for event in events:
            posted += [GOOD | {"rating": 3, "timestamp": "2026-07-02T13:46:40Z"}, event]
            named[len(posted) - 1] = name
    batch = read_batch("events", posted, destination)
    assert batch.rejected.keys() == named.keys()
    assert all(name in batch.rejected[place] for place, name in named.items()), batch.rejected
    assert batch.rows == {p: ["u1", "a", None, 3, JULY * 1000] for p in range(0, len(posted), 2)}


def test_a_batch_whose_faults_take_long_to_find_is_refused_whole(destination):
    with pytest.raises(FairrecError, match="none was stored"):
        read_batch("events", [GOOD | {"user_id": "7.0"}] * 1000, destination)


def test_items_keep_only_the_fields_that_were_sent(destination):
    posted = [
        {"item_id": 7, "name": "Chef", "genres": ["Food", "Hotels"], "salary": "$41,500"},
        {"item_id": "a", "available_until": "2026-07-02T13:46:40Z", "url": "https://x"},
        {"item_id": "b", "salary": "a lot"},
        {"item_id": "c", "salary": None},
        {"item_id": "d", "available_until": "never ever"},
        {"title": "No id"},
        {"item_id": "e", "available_from": "2026-02-01", "available_until": "2026-01-01"},
    ]
    batch = read_batch("items", posted, destination)
    assert batch.rows == {
        0: {"item_id": "7", "title": "Chef", "categories": "Food|Hotels", "salary": 41_500},
        1: {"item_id": "a", "available_until": JULY * 1000},
        3: {"item_id": "c", "salary": None},
    }
    assert sorted(batch.rejected) == [2, 4, 5, 6]
    assert list(batch.ignored_fields) == ["url"]


@pytest.mark.parametrize(
    ("said", "stored"),
    [
        ({"allow_inference": "No"}, {"allow_inference": False}),
        ({"Age Group": "old"}, {"age_group": "old"}),
        ({"gender": None}, {"gender": None, "allow_inference": False}),
        ({"gender": None, "allow_inference": True}, {"gender": None, "allow_inference": True}),
        (
            {"gender": "I'd rather not say", "allow_inference": True},
            {"gender": None, "allow_inference": False},
        ),
        ({"allow_inferense": False}, None),
        ({"allow_inference": "maybe"}, None),
        ({"allow_inference": None}, None),
    ],
)
def test_what_a_user_says(destination, said, stored):
    batch = read_batch("users", [{"user_id": "u1", **said}] * 2, destination)
    assert list(batch.rows.values()) == ([{"user_id": "u1", **stored}] * 2 if stored else [])
    assert len(batch.rejected) == (0 if stored else 2)


def test_a_zero_that_only_filled_the_files_column_is_no_rating_when_posted(tmp_path):
    view = GOOD | {"event": "view", "rating": 0, "timestamp": JULY}
    rows = [view, view | {"event": "purchase", "rating": 4}]
    dataset, profile = read_dataset(jsonl(tmp_path, "events", rows))
    batch = read_batch("events", rows, Destination("dataset", dataset.conventions, profile))
    assert [row[3] for row in batch.rows.values()] == [None, 4]
