"""Events in batches of 100 under wrk: one API process, on SQLite and on PostgreSQL.

    python -m benchmarks.events [--seconds 10] [--small]

Every event has a kind, a timestamp and an `event_id` of its own, and both databases flush each
commit to disk. The yardstick is the same process's rate of single lists. It also times how long an
alias takes to reflect an event, and checks that the service holds all that it acknowledged.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.serving import SCRIPT, Figures, Load, repeating
from fairrec.data.job_board import JobBoard
from tests.servers import Postgres, Redis
from tests.service import Api, Stack, fallback, path_of

BATCH, TARGET = 100, 20_000
POSTING = """
local users, items, sent, run = {}, {}, 0
local event = '{"user_id":"%s","item_id":"%s","event":"view","timestamp":%d,"event_id":"%s-%d"}'
function init(args)
  for id in io.lines(args[1]) do users[#users + 1] = id end
  for id in io.lines(args[2]) do items[#items + 1] = id end
  run = args[3]
end
function request()
  local events = {}
  for place = 1, 100 do
    sent = sent + 1
    local user, item = users[math.random(#users)], items[math.random(#items)]
    events[place] = event:format(user, item, os.time(), run, sent)
  end
  local body = '{"events":[' .. table.concat(events, ",") .. "]}"
  return wrk.format("POST", nil, nil, body)
end
""" + SCRIPT[SCRIPT.index("function done") :]


class DurablePostgres(Postgres):
    def command(self) -> list[str]:
        return [word for word in super().command() if word != "-F"]


@contextmanager
def new_stack(database: str, home: Path) -> Iterator[Stack]:
    if database == "SQLite":
        yield Stack(home)
        return
    with DurablePostgres() as postgres, Redis() as redis:
        urls = {"FAIRREC_DATABASE_URL": postgres.new_database(), "FAIRREC_BROKER_URL": redis.url}
        yield Stack(home, **urls)


def post_events(api: Api, dataset: dict[str, Any], load: Load, connections: int) -> Figures:
    def waiting() -> int:
        return int(api.get(f"{path_of(dataset)}/changes").json()["events"])

    command = ["wrk", "-t1", f"-c{connections}", f"-d{load.seconds}", "--timeout", "30"]
    command += ["-H", f"Authorization: {api.headers['Authorization']}"]
    command += ["-H", "Content-Type: application/json", "-s", str(load.folder / "post.lua")]
    command += [str(api.base_url.join(f"{path_of(dataset)}/events")), "--"]
    command += [str(load.folder / "user_ids"), str(load.folder / "item_ids"), str(time.time_ns())]
    before = waiting()
    figures = Figures(*json.loads(subprocess.check_output(command).splitlines()[-1]))
    if figures.failed or waiting() - before < 0.99 * BATCH * figures.rate * load.seconds:
        raise SystemExit(f"Not all events were stored: {figures}")
    return figures


def seconds_until_listed(api: Api, dataset: dict[str, Any], item_id: str) -> float:
    """From the reply to a new user's first event until the alias makes that user a list."""
    event = {"user_id": f"new-{time.time_ns()}", "item_id": item_id, "event": "apply"}
    api.post(f"{path_of(dataset)}/events", json={"events": [event]}).raise_for_status()
    started = time.perf_counter()
    while fallback(api, "live", event["user_id"]) != "history":
        time.sleep(0.02)
    return time.perf_counter() - started


def measure(database: str, files: dict[str, Path], item_id: str, load: Load) -> None:
    with (
        new_stack(database, load.folder / database) as stack,
        stack.running() as service,
        Api(service.url, service.key) as api,
    ):
        dataset = api.upload(files)
        body = {"run_id": api.train(dataset)["id"], "reason": "benchmark"}
        api.put("/v1/aliases/live", json=body).raise_for_status()
        url = f"{service.url}/v1/models/live/recommendations?k=10&user_id="
        lists = load.on(url, service.key)
        print(f"{database}\n  single lists: {lists}")

        def report(name: str, figures: Figures) -> None:
            print(f"  {name}: {BATCH * figures.rate:,.0f} events/s, p99 {figures.p99_ms:.0f} ms")

        report("1 connection", post_events(api, dataset, load, 1))
        seconds_until_listed(api, dataset, item_id)
        print(f"  single lists of users with posted events: {load.on(url, service.key)}")
        report("16 connections", post_events(api, dataset, load, 16))
        print(f"  target: {min(TARGET, 10 * lists.rate):,.0f} events/s")
        seconds_until_listed(api, dataset, item_id)
        with repeating(lambda: seconds_until_listed(api, dataset, item_id)) as found:
            report("16 connections, with an alias following", post_events(api, dataset, load, 16))
        delays = [float(str(each)) for each in found]
        print(f"  from reply to list: median {median(delays):.2f} s, most {max(delays):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--small", action="store_true", help="a tiny dataset, to try it out")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FAIRREC_")]:
        del os.environ[name]  # never post to a configured service
    board = JobBoard(users=300, items=80, rows_per_user=25) if arguments.small else JobBoard()
    dataset = board.dataset()
    with tempfile.TemporaryDirectory() as name:
        load = Load(Path(name), arguments.seconds)
        (load.folder / "load.lua").write_text(SCRIPT)
        (load.folder / "post.lua").write_text(POSTING)
        for ids in ("user_ids", "item_ids"):
            (load.folder / ids).write_text("\n".join(getattr(dataset, ids).to_pylist()))
        files = board.write(load.folder / "board")
        for database in ("SQLite", "PostgreSQL"):
            measure(database, files, dataset.item_ids[0].as_py(), load)


if __name__ == "__main__":
    main()
