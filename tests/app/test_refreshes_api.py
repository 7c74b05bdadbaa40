"""Refreshes and schedules, on a service with one training slot."""

import time
from datetime import UTC, datetime
from itertools import count

import pandas as pd
import pytest

from fairrec.client import Client
from fairrec_app.cron import next_time
from tests.app.test_cli import fairrec  # noqa: F401
from tests.app.test_outside_api import post_outside, results
from tests.candidates import as_lists, candidates_for
from tests.servers import eventually
from tests.service import FAIR, QUICK, erase, fallback, path_of, refusal, start_long_run

PASSING = {**FAIR, **QUICK, "tolerance": 0.5}
NEVER = "0 0 29 2 *"
NAMES = (f"refreshed{number}" for number in count())


class Live:
    """An alias on a dataset of its own."""

    def __init__(self, api, stack, dataset, run):
        self.api, self.stack, self.dataset, self.run = api, stack, dataset, run
        self.name = next(NAMES)
        self.url = f"/v1/aliases/{self.name}"
        self.promote(run["id"])

    def promote(self, run_id):
        self.api.put(self.url, json={"run_id": run_id, "reason": "a test"}).raise_for_status()

    def show(self, part=""):
        return self.api.get(self.url + part).raise_for_status().json()

    def post_events(self, user_id):
        events = [{"user_id": user_id, "item_id": f"job0{n}", "rating": 5} for n in range(1, 6)]
        reply = self.api.post(f"{path_of(self.dataset)}/events", json={"events": events})
        assert not reply.raise_for_status().json()["rejected"]

    def start(self, **body):
        return self.api.post(f"{self.url}/refreshes", json=body)

    def refresh(self, **body):
        return self.api.finish(self.start(**body))

    def make_due(self):
        """As after downtime since 1970."""
        own = "alias_id = (SELECT id FROM aliases WHERE name = :name)"
        self.stack.sql(f"UPDATE timetables SET next_at = 0 WHERE {own}", name=self.name)

    def exists(self, id):
        return self.api.get(path_of({"id": id})).is_success


@pytest.fixture
def new_alias(api, stack, small_files):
    made = []

    def new(**spec):
        dataset = api.upload(small_files)
        made.append(Live(api, stack, dataset, api.train(dataset, **PASSING | spec)))
        return made[-1]

    yield new
    for live in made:
        api.delete(live.url)


def test_a_refresh_learns_the_posted_events_with_the_same_settings_and_is_promoted(api, new_alias):
    live = new_alias()
    before = live.show()
    live.post_events("newcomer")
    refresh = live.refresh()
    result, alias = refresh["result"], live.show()

    assert (result["promoted"], result["outcome"]) == (True, "promoted")
    assert (alias["run_id"], alias["serves"]) == (result["run_id"], before["serves"])
    run = api.read({"id": result["run_id"]})
    assert run["spec"] == live.run["spec"]
    assert run["dataset_id"] == refresh["dataset_id"] == alias["dataset_id"] != live.dataset["id"]
    assert run["result"]["data"]["interactions"] == live.run["result"]["data"]["interactions"] + 5
    assert f"{run['result']['against_live']['model']:.3g}" in result["reason"]
    assert fallback(api, run["id"], "newcomer") is None
    assert alias["trained_at"] > before["trained_at"]
    assert time.time() - datetime.fromisoformat(alias["data_until"]).timestamp() < 3600
    assert (alias["latest_refresh"], alias["warnings"]) == (refresh, [])
    assert live.show("/history")["items"][0]["refresh_id"] == refresh["id"]
    assert api.post(f"{live.url}/rollback").json()["run_id"] == live.run["id"]

    assert live.refresh()["dataset_id"] == run["dataset_id"]  # nothing is new, so no version is
    api.delete(live.url).raise_for_status()
    assert (live.exists(refresh["id"]), live.exists(run["id"])) == (False, True)


def test_a_run_that_does_not_pass_is_kept_out_though_a_person_let_the_live_one_in(api, new_alias):
    live = new_alias(tolerance=1e-6)
    result, alias = live.refresh()["result"], live.show()
    assert (result["promoted"], result["outcome"]) == (False, "not_passed")
    assert "`demographic_parity` by gender" in result["reason"]
    assert alias["run_id"] == live.run["id"]
    assert result["reason"] in alias["warnings"][0]
    assert api.read({"id": result["run_id"]})["spec"]["tolerance"] == 1e-6


def test_refreshes_take_turns_and_never_overrule_a_person(api, new_alias):
    live = new_alias()
    other = api.train(live.dataset, **PASSING, seed=1)
    blocker = start_long_run(api, live.dataset)
    cancelled = live.start().json()
    cancelled = eventually(lambda: (job := api.read(cancelled))["run_id"] and job)
    assert (cancelled["state"], cancelled["stage"]) == ("running", "training")
    running = api.get("/v1/refreshes", params={"alias": live.name, "state": "running"}).json()
    assert [job["id"] for job in running["items"]] == [cancelled["id"]]
    api.post(f"{path_of(cancelled)}/cancel").raise_for_status()
    assert api.read({"id": cancelled["run_id"]})["state"] == "cancelled"

    overtaken = live.start()
    live.promote(other["id"])
    api.post(f"{live.url}/rollback").raise_for_status()  # the same run, and yet a person's choice
    first, second = live.start(), live.start()
    api.post(f"{path_of(blocker)}/cancel")

    overtaken, first, second = map(api.finish, (overtaken, first, second))
    outcomes = [job["result"]["outcome"] for job in (overtaken, first, second)]
    assert outcomes == ["alias_moved", "promoted", "promoted"]
    assert (first["live_run_id"], second["live_run_id"]) == (live.run["id"], first["run_id"])
    assert live.show()["run_id"] == second["run_id"]


def test_old_runs_and_versions_go_unless_a_person_or_a_rollback_needs_them(api, stack, new_alias):
    live, made = new_alias(), []
    for number in range(6):
        live.post_events(f"newcomer{number}")
        made.append(live.refresh(keep=None if number == 0 else 1))
        if number == 1:
            api.finish(api.post("/v1/exports", json={"model": live.name}))
        if number == 2:
            elsewhere = f"{live.url}-2"
            api.put(elsewhere, json={"run_id": made[2]["run_id"], "reason": "x"}).raise_for_status()
    api.delete(elsewhere)

    stays = [True, True, True, False, True, True]
    assert [live.exists(each["run_id"]) for each in made] == stays
    assert [live.exists(each["dataset_id"]) for each in made] == stays
    assert not stack.files_of({"id": made[3]["run_id"]})
    assert fallback(api, made[5]["run_id"], "newcomer3") is None
    back = [api.post(f"{live.url}/rollback").json()["run_id"] for _ in range(5)]
    assert back == [*(made[number]["run_id"] for number in (4, 2, 1, 0)), live.run["id"]]


def test_a_schedule_fires_once_after_downtime_whoever_asks(api, stack, new_alias):
    live = new_alias()
    schedule = api.put(f"{live.url}/schedule", json={"cron": NEVER, "keep": 2}).json()
    assert schedule == live.show()["schedule"] == live.show("/schedule")
    assert (schedule["next_at"][4:], schedule["last_at"]) == ("-02-29T00:00:00Z", None)
    live.make_due()
    (refresh,) = eventually(lambda: live.show("/refreshes")["items"])
    assert api.finish(refresh)["result"]["promoted"]
    assert (refresh["scheduled"], refresh["keep"]) == (True, 2)
    assert live.show("/history")["items"][0]["key_name"] == "schedule"

    # Eight more Beats, which all see the same turn as due. Each turn that is taken counts.
    rivals = f"""
from concurrent.futures import ThreadPoolExecutor
from sqlalchemy import select
from fairrec_app.store.aliases import Alias
from fairrec_app.store.database import transaction
from fairrec_app.store.timetables import find_timetable, take_turn
with transaction() as session:
    alias_id = session.scalar(select(Alias.id).filter_by(name={live.name!r}))
    seen = find_timetable(session, alias_id, "refresh")
    seen.next_at -= 1
def beat(_):
    with transaction() as session:
        return take_turn(session, seen)
print(sum(ThreadPoolExecutor(8).map(beat, range(8))))
"""
    assert stack.python("-c", rivals).stdout.strip() == "1"
    assert len(live.show("/refreshes")["items"]) == 1
    assert live.show("/schedule")["next_at"] == schedule["next_at"]
    api.delete(f"{live.url}/schedule").raise_for_status()
    assert live.show()["schedule"] is None


@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        ("30 3 * * mon", "UTC", "2025-03-03T03:30:00", "2025-03-10T03:30"),
        ("@daily", "Asia/Tokyo", "2025-03-03T12:00:00", "2025-03-03T15:00"),
        ("30 2 * * *", "Europe/Berlin", "2025-03-29T12:00:00", "2025-03-30T01:00"),  # no 2:30
        ("30 2 * * *", "Europe/Berlin", "2025-10-26T00:30:01", "2025-10-27T01:30"),  # 2:30 twice
    ],
)
def test_the_next_turn_follows_the_local_clocks(cron, zone, after, expected):
    after, expected = (datetime.fromisoformat(t).replace(tzinfo=UTC) for t in (after, expected))
    assert next_time(cron, zone, after) == expected


def test_what_cannot_work_is_refused_and_a_failed_run_leaves_the_live_model(api, new_alias):
    live = new_alias()
    crons = ["", "daily", "* * * * * *", "61 * * * *", "0 0 31 2 *", "*/0 * * * *", "\0 * * * *"]
    for body in [
        *({"cron": cron} for cron in crons),
        *({"cron": "@daily", "timezone": zone} for zone in ("Mars/Olympus", "../x", "Europe")),
        {"cron": "@daily", "keep": 0},
    ]:
        assert refusal(api.put(f"{live.url}/schedule", json=body)) == (422, "invalid_request"), body
    assert refusal(live.start(tolerance=1)) == (422, "invalid_request")
    assert refusal(live.start(window_days=30)) == (422, "unsupported_combination")
    assert refusal(api.post("/v1/aliases/missing/refreshes")) == (404, "not_found")

    user_ids = [f"u{number:03}" for number in range(1, 201)]
    api.finish(erase(api, live.dataset, None, user_ids=user_ids, what="attribute"))
    refresh, alias = api.wait(live.start()), live.show()
    assert (refresh["state"], alias["run_id"]) == ("failed", live.run["id"])
    assert "gender" in refresh["error"]["detail"]
    assert refresh["id"] in alias["warnings"][0]


def test_an_alias_with_most_items_unavailable_warns_beside_its_pass(api, new_alias):
    live = new_alias(objective="ranking", model={})
    hidden = [f"job{number:02}" for number in range(1, 51)]
    api.put(f"{live.url}/unavailable", json={"item_ids": hidden}).raise_for_status()
    alias = live.show()
    assert (alias["verdict"], alias["latest_check"]) == ("pass", None)
    assert alias["warnings"][0].startswith("50 items are unavailable")
    run_id = live.refresh(window_days=3650)["run_id"]
    assert api.read({"id": run_id})["spec"] == live.run["spec"] | {"window_days": 3650}


def test_an_outside_correction_is_fitted_again_to_the_recorded_requests(
    api, stack, small_dataset, small_files
):
    frame = candidates_for(pd.read_csv(small_files["interactions"]))
    spec = {"method": "posterior", "tolerance": 0.5, **FAIR}
    live = Live(
        api, stack, small_dataset, api.finish(post_outside(api, small_dataset, frame, **spec))
    )
    assert refusal(live.start()) == (409, "monitor_required")
    api.put(f"{live.url}/monitor", json={"cron": None}).raise_for_status()
    assert api.wait(live.start())["error"]["code"] == "no_requests"

    sent = frame[frame.item_id > "job10"]
    results(api, live.name, as_lists(sent), k=10)
    api.post(f"{live.url}/checks").raise_for_status()  # which has them written at once
    eventually(lambda: live.show("/monitor")["recorded"] == len(as_lists(sent)))
    result = live.refresh()["result"]
    run = api.read({"id": result["run_id"]})
    assert result["promoted"]
    assert run["result"]["data"]["interactions"] == len(sent)
    assert results(api, live.name, as_lists(sent)[:1])
    api.delete(live.url).raise_for_status()


def test_the_client_and_the_command_line(service, new_alias, fairrec):  # noqa: F811
    live = new_alias(tolerance=1e-6)
    with Client(service.url, service.key) as client:
        schedule = client.refreshes.schedule(live.name, NEVER, timezone="Asia/Tokyo")
        assert (schedule.keep, schedule.next_at.hour) == (5, 15)
        assert client.aliases.get(live.name).schedule == schedule
        refresh = client.wait(client.refreshes.create(live.name))
        assert list(client.refreshes.all(alias=live.name)) == [refresh]
        client.refreshes.unschedule(live.name)
    assert NEVER in fairrec("refreshes", "schedule", live.name, NEVER, "--keep", 2).out
    assert (
        "not_passed" in fairrec("refreshes", "create", live.name, "--require-promoted", code=5).out
    )
    shown = " ".join(fairrec("aliases", "show", live.name).out.split())
    assert all(words in shown for words in ("keeping 2", "0.0 days ago", "kept this model"))
    fairrec("refreshes", "unschedule", live.name)
    assert fairrec("aliases", "show", live.name, "--json")["schedule"] is None
