"""Thirty days of a generated job board: events, new and expiring jobs, a drift, and refreshes."""

import time
from dataclasses import dataclass

import pandas as pd
import pytest

from fairrec.data.job_board import DAY, JobBoard
from tests.servers import eventually
from tests.service import FAIR, Api, new_stack, path_of

DAYS, DRIFT_DAY, KEEP_DAYS = 30, 12, 5
REFRESH_DAYS = 5, 11, 18, 24
ALIAS = "/v1/aliases/board"
SETTINGS = {**FAIR, "tolerance": 0.05, "accuracy_budget": 0.3, "model": {"factors": 8}}


@dataclass
class Report:
    """One day's outcome."""

    verdict: str
    true_gap: float
    new_jobs_listed: int
    record_bytes: int
    file_bytes: int
    runs_and_versions: int
    promoted: bool | None


class Replay:
    """The board's days lie in the past, so a job's last day is posted only when it has come."""

    def __init__(self, api, stack, folder):
        self.api, self.stack = api, stack
        size = {"users": 3000, "items": 160, "rows_per_user": 50, "days": 30}
        end = int(time.time() * 1000) // DAY * DAY - DAYS * DAY
        self.board = JobBoard(
            **size, end=end, further_days=DAYS, drift_day=DRIFT_DAY, drift=8, disclosed=0.8
        )
        truth = JobBoard(**size, end=end, disclosed=1).dataset()
        self.gender = truth.user_table().to_pandas().set_index("user_id").gender
        self.jobs = truth.item_table().to_pandas().set_index("item_id")
        self.first_jobs, self.closed = set(self.jobs.index), set()
        files = self.board.write(folder)
        pd.read_csv(files["items"]).drop(columns="available_until").to_csv(
            files["items"], index=False
        )
        self.dataset = api.upload(files)

    def post(self, subject, rows):
        for start in range(0, len(rows), 1500):
            batch = rows[start : start + 1500]
            reply = self.api.post(f"{path_of(self.dataset)}/{subject}", json={subject: batch})
            assert reply.raise_for_status().json()["accepted"] == len(batch)

    def close_jobs(self, moment):
        due = self.jobs.available_until[self.jobs.available_until <= moment].drop(list(self.closed))
        self.post("items", [{"item_id": id_, "available_until": at} for id_, at in due.items()])
        self.closed.update(due.index)

    def live_through(self, number, day):
        self.jobs = pd.concat([self.jobs, day.items.to_pandas().set_index("item_id")])
        self.post("items", day.items.drop_columns("available_until").to_pylist())
        self.close_jobs(day.start)
        self.post("events", day.events.to_pylist())
        listed = self.serve_visitors(day)
        check = self.api.finish(self.api.post(f"{ALIAS}/checks"))
        assert check["check"]["lists"]["judged"] >= listed.user_id.nunique()
        promoted = self.refresh(number) if number in REFRESH_DAYS else None
        self.stack.sql("UPDATE served_batches SET first_at = first_at - 86400")
        fields = self.jobs.categories.str[0][listed.item_id].values
        shares = pd.crosstab(fields, self.gender[listed.user_id].values, normalize="columns")
        return Report(
            verdict=check["verdict"],
            true_gap=(shares.F - shares.M).abs().max(),
            new_jobs_listed=len(set(listed.item_id) - self.first_jobs),
            record_bytes=self.api.get(f"{ALIAS}/monitor").json()["stored_bytes"],
            file_bytes=sum(file.stat().st_size for file in self.stack.files()),
            runs_and_versions=sum(
                len(self.api.get(path).json()["items"]) for path in ("/v1/runs", "/v1/datasets")
            ),
            promoted=promoted,
        )

    def serve_visitors(self, day):
        """Their lists, once the closed jobs are gone. A job that one has opened leaves them too."""
        events, path = day.events.to_pandas(), "/v1/models/board/recommendations"
        last = events[events.event == "view"].iloc[-1]
        gone = {"user_ids": [last.user_id], "candidates": [last.item_id, *self.closed]}

        def lists(body):
            return self.api.post(path, json=body).raise_for_status().json()["results"]

        eventually(lambda: not lists(gone)[0]["items"], timeout=30, pause=0.5)
        served = lists({"user_ids": events.user_id.unique().tolist()})
        pairs = [(each["user_id"], item["item_id"]) for each in served for item in each["items"]]
        listed = pd.DataFrame(pairs, columns=["user_id", "item_id"])
        assert self.closed.isdisjoint(listed.item_id)
        return listed

    def refresh(self, number):
        """Let the schedule's turn come, and give whether its run was promoted. After the drift,
        the model is to learn only from the days since."""
        window = number - DRIFT_DAY + 1 if number > DRIFT_DAY else None
        schedule = {"cron": "0 0 1 1 *", "keep": 1, "window_days": window}
        self.api.put(f"{ALIAS}/schedule", json=schedule).raise_for_status()

        def refreshes():
            return self.api.get(f"{ALIAS}/refreshes").json()["items"]

        earlier = len(refreshes())
        self.stack.sql("UPDATE timetables SET next_at = 0 WHERE task = 'refresh'")
        eventually(lambda: len(refreshes()) > earlier)
        return self.api.finish(refreshes()[0])["result"]["promoted"]


@pytest.fixture(scope="module")
def days(stack_kind, tmp_path_factory):
    with (
        new_stack(stack_kind, tmp_path_factory.mktemp("replay")) as stack,
        stack.running() as service,
        Api(service.url, service.key) as api,
    ):
        replay = Replay(api, stack, tmp_path_factory.mktemp("board"))
        run = api.train(replay.dataset, "posterior", **SETTINGS)
        api.put(ALIAS, json={"run_id": run["id"], "serves": ["lists"]}).raise_for_status()
        api.put(f"{ALIAS}/monitor", json={"cron": None, "keep_days": KEEP_DAYS}).raise_for_status()
        return [replay.live_through(*each) for each in enumerate(replay.board.later_days())]


def test_the_monitor_is_quiet_until_the_drift_and_fails_within_two_checks(days):
    assert {day.verdict for day in days[:DRIFT_DAY]} == {"pass"}
    assert "fail" in [day.verdict for day in days[DRIFT_DAY : DRIFT_DAY + 2]]


def test_no_verdict_contradicts_the_true_gap(days):
    for day in days:
        if day.verdict != "inconclusive":
            assert (day.true_gap <= SETTINGS["tolerance"]) == (day.verdict == "pass"), day


def test_a_refresh_restores_a_pass(days):
    later = [number for number in REFRESH_DAYS if number > DRIFT_DAY]
    assert all(days[n].promoted and days[n + 1].verdict != "fail" for n in later)
    assert ("fail", "pass") in [(days[n].verdict, days[n + 1].verdict) for n in later]


def test_new_jobs_are_listed_from_the_first_day(days):
    assert all(day.new_jobs_listed for day in days)


def test_disk_use_levels_off(days):
    """Only the events themselves add up, as none may be lost."""
    first, middle, last = days[REFRESH_DAYS[0]], days[REFRESH_DAYS[2]], days[-1]
    assert last.runs_and_versions == middle.runs_and_versions
    assert last.record_bytes < 1.2 * middle.record_bytes
    one_refresh = first.file_bytes - days[0].file_bytes
    assert last.file_bytes - middle.file_bytes < one_refresh / 2
