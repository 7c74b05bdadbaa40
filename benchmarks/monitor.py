"""What the monitor costs one API process, for each kind of request.

    python -m benchmarks.monitor [--seconds 2] [--rounds 3]

Three aliases serve one run on the generated job board, and take turns under wrk. The first has no
monitor. The second has the default limit, scaled from an hour to the length of the test. The third
records everything, which under this load takes a limit far above the default.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import psutil

from benchmarks.rerank import POSTING, prepare
from benchmarks.serving import SCRIPT, Load
from fairrec.client import Client
from fairrec.data.job_board import JobBoard
from fairrec_app.launch import running_service

POST = f'{SCRIPT}{POSTING}wrk.headers["Content-Type"] = "application/json"'
FAIR = {"method": "posterior", "attribute": "gender", "assume_consent": True}
ALIASES = "none", "sampled", "all"
DEFAULT_LIMIT = 100_000
CANDIDATES = 50


def measure(client: Client, process: psutil.Process, run: str, case: tuple, rounds: int) -> None:
    name, path, load = case
    key = client.keys.create("wrk", "score").key
    limits = {"sampled": max(100, DEFAULT_LIMIT * load.seconds * rounds // 3600), "all": 10**7}
    for alias in ALIASES:
        client.aliases.promote(alias, run, "benchmark")
        if alias in limits:
            client.monitors.set(alias, None, max_per_hour=limits[alias])
    load.on(f"{client.url}/v1/models/none/{path}", key)  # which loads the model
    rates, costs = ({alias: [] for alias in ALIASES} for _ in range(2))
    for _ in range(rounds):
        for alias in ALIASES:
            before = sum(process.cpu_times()[:2])
            figures = load.on(f"{client.url}/v1/models/{alias}/{path}", key)
            assert not figures.failed
            rates[alias].append(figures.rate)
            costs[alias].append(
                (sum(process.cpu_times()[:2]) - before) / figures.rate / load.seconds
            )
    stored = client.monitors.get("all")
    cells = [f"{median(rates['none']):,.0f}"]
    for alias in ("sampled", "all"):
        slower = 1 - median(np.divide(rates[alias], rates["none"]))
        dearer = median(np.divide(costs[alias], costs["none"])) - 1
        cells.append(f"{slower:.1%} ({dearer:+.1%} CPU)")
    print("", name, *cells, f"{stored.stored_bytes / stored.recorded:.0f} |", sep=" | ", flush=True)
    for alias in ALIASES:
        client.aliases.delete(alias)


def candidate_lists(client: Client, run: str, user_ids: list[str]) -> list[dict]:
    fields = {"user_id": True, "items": {"__all__": {"item_id", "score"}}}
    return [each.model_dump(include=fields) for each in client.recommend(run, user_ids, CANDIDATES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--users", type=int, default=6000)
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FAIRREC_")]:
        del os.environ[name]  # never move an alias of a configured service
    with (
        tempfile.TemporaryDirectory() as name,
        running_service((folder := Path(name)) / "home") as service,
        Client(service.url, service.key) as client,
    ):

        def load(label: str, script: str, lines: list) -> Load:
            text = [line if isinstance(line, str) else json.dumps(line) for line in lines]
            return prepare(folder, label, script, text, arguments.seconds)

        files = JobBoard(users=arguments.users).write(folder / "board")
        dataset = client.wait(client.datasets.create(**files)).id
        own = client.wait(client.runs.create(dataset, FAIR)).id
        user_ids = pd.read_csv(files["users"]).user_id.tolist()
        lists = candidate_lists(client, own, user_ids)
        log = pd.json_normalize(lists, "items", "user_id")
        outside = client.wait(client.runs.correct_outside(dataset, log, FAIR, objective="ranking"))
        batches = [{"user_ids": user_ids[n : n + 100]} for n in range(0, len(user_ids), 100)]
        pairs = [
            {
                "pairs": [
                    {"user_id": each["user_id"], "item_id": i["item_id"]} for i in each["items"]
                ]
            }
            for each in lists
        ]
        reranks = [{"k": 10, "lists": [each]} for each in lists]
        cases = [
            (own, ("One list", "recommendations?user_id=", load("one", SCRIPT, user_ids))),
            (own, ("100 lists", "recommendations", load("many", POST, batches))),
            (own, (f"{CANDIDATES} scores", "scores", load("pairs", POST, pairs))),
            (outside.id, (f"Re-ranking {CANDIDATES}", "rerank", load("rerank", POST, reranks))),
        ]
        print("| Request | A second, with no monitor | Lost if sampled | Lost if all is recorded "
              "| Bytes a record |\n" + "|---" * 5 + "|")  # fmt: skip
        for run, case in cases:
            measure(client, psutil.Process(service.process.pid), run, case, arguments.rounds)


if __name__ == "__main__":
    main()
