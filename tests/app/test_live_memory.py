"""What an API process keeps of posted events stays within its limits, and is exact within them."""

import time

import numpy as np
import pytest

from fairrec_app.changes import event_ids
from fairrec_app.serving.recent import MAX_USER_EVENTS, RecentEvents
from fairrec_app.settings import settings


@pytest.fixture
def limit(monkeypatch):
    yield lambda name, value: (monkeypatch.setenv(name, str(value)), settings.cache_clear())
    settings.cache_clear()


def test_a_user_keeps_the_latest_events_and_the_idlest_users_go_first(limit):
    limit("FAIRREC_RECENT_EVENTS_SIZE", 50_000)
    recent = RecentEvents()
    recent.add(["busy", "a", None, 4.5, time] for time in range(MAX_USER_EVENTS + 5))
    assert recent["busy"] == [("a", None, 4.5, time) for time in range(5, MAX_USER_EVENTS + 5)]
    for number in range(1000):
        recent.add([[f"u{number}", "b", "view", None, 1], ["busy", "b", "view", None, 1]])
    assert 100 < len(recent) < 250
    assert recent.of(["u0", " u999 "]) == {"u999": [("b", "view", None, 1)]}
    assert len(recent["busy"]) == MAX_USER_EVENTS


def test_ids_are_known_up_to_the_limit_and_then_forgotten(limit):
    limit("FAIRREC_MAX_EVENT_IDS", 1_200_000)
    hashes = np.random.default_rng(0).integers(0, 2**64, 3_500_000, np.uint64)
    known = event_ids.KnownIds("dataset", b"key")
    for count in range(100_000, 3_400_001, 100_000):
        known.remember(hashes[count - 100_000 : count].tolist(), count, time.time())
    known.remember(hashes[3_400_000:3_400_100].tolist(), 3_400_100, time.time())
    kept = hashes[2_200_000:3_400_100:7].tolist()
    assert known.among(kept) == set(kept)
    assert not known.among(hashes[3_400_100:].tolist())
    assert not known.among(hashes[:1_000_000:7].tolist())
