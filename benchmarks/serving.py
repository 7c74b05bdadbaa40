"""Top-10 lists without seen items under wrk: one API process against Cornac's own server.

    python -m benchmarks.serving [DATA_FOLDER] [--seconds 10]

Both serve 32 factors to each user in turn, on MovieLens 1M or else on the generated sample.
fairrec serves its default model of lists, corrected for gender, and also checks a key and resolves
an alias. Cornac's Flask app runs in one gunicorn worker, of whichever kind is faster.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cornac
import httpx

from fairrec.data.dataset import Dataset
from fairrec.data.sample import write_sample
from fairrec.reading.dataset import read_dataset
from fairrec_app.launch import free_port, running_service
from tests.servers import eventually
from tests.service import Api

SETTINGS = {
    "objective": "ranking",
    "attribute": "gender",
    "assume_consent": True,
    "simulate": {"known_ratio": 0.3},
    "accuracy_budget": 0.04,
}
SCRIPT = """
local requests, last = {}, 0
function init(args)
  for id in io.lines(args[1]) do requests[#requests + 1] = wrk.format(nil, wrk.path .. id) end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(string.format("[%f, %f, %d]", summary.requests / summary.duration * 1e6,
                      latency:percentile(99) / 1e3, failed))
end
"""


@dataclass(frozen=True)
class Figures:
    rate: float
    p99_ms: float
    failed: int

    def __str__(self) -> str:
        return f"{self.rate:,.0f} requests/s, p99 {self.p99_ms:.1f} ms, {self.failed} failed"


@dataclass(frozen=True)
class Load:
    folder: Path
    seconds: int

    def on(self, url: str, key: str = "none") -> Figures:
        """`url` ends where a user's id goes."""
        command = ["wrk", "-t1", "-c16", f"-d{self.seconds}", "-s", str(self.folder / "load.lua")]
        command += ["-H", f"Authorization: Bearer {key}", url, "--", str(self.folder / "user_ids")]
        return Figures(*json.loads(subprocess.check_output(command).splitlines()[-1]))


@contextmanager
def repeating(action: Callable[[], object]) -> Iterator[list[object]]:
    """Do this over and over during the block. The list collects what it returns."""
    stop, results = threading.Event(), []

    def repeat() -> None:
        while not stop.is_set():
            results.append(action())

    with ThreadPoolExecutor(1) as thread:
        repeated = thread.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
        repeated.result()


def measure_cornac(dataset: Dataset, load: Load) -> Figures:
    users, items = dataset.user_ids.take(dataset.user), dataset.item_ids.take(dataset.item)
    rows = zip(users.to_pylist(), items.to_pylist(), itertools.repeat(1.0))
    model = cornac.models.BPR(k=32, max_iter=5, seed=0)
    model.fit(cornac.data.Dataset.from_uir(list(rows)))
    saved = model.save(str(load.folder), save_trainset=True)
    environment = os.environ | {"MODEL_PATH": saved, "MODEL_CLASS": "cornac.models.BPR"}
    found = []
    for worker in ("sync", "gthread"):
        address = f"127.0.0.1:{free_port()}"
        url = f"http://{address}/recommend?k=10&remove_seen=true&uid="
        command = [sys.executable, "-m", "gunicorn", "-b", address, "-k", worker]
        with subprocess.Popen(
            [*command, "--log-level=error", "cornac.serving.app:app"],
            env=environment | {"OPENBLAS_NUM_THREADS": "1", "HOME": str(load.folder)},
            stdout=subprocess.DEVNULL,
        ) as server:
            try:
                eventually(lambda url=url: answers(url + users[0].as_py()))
                found.append(load.on(url))
            finally:
                server.terminate()
        print(f"Cornac, gunicorn's {worker} worker: {found[-1]}")
    return max(found, key=lambda figures: figures.rate)


def answers(url: str) -> bool:
    try:
        return len(httpx.get(url, timeout=60, trust_env=False).json()["recommendations"]) == 10
    except httpx.ConnectError:
        return False


def measure_fairrec(
    files: dict[str, Path], options: dict, user_ids: list[str], load: Load
) -> Figures:
    with running_service(load.folder / "home") as service, Api(service.url, service.key) as api:
        dataset = api.upload(files, options=json.dumps(options))
        train = partial(api.train, dataset, "posterior", **SETTINGS)
        runs = itertools.cycle([train(seed=seed)["id"] for seed in (0, 1)])
        key = api.post("/v1/keys", json={"name": "wrk", "scope": "score"}).json()["key"]
        url = f"{service.url}/v1/models/production/recommendations"
        seeds = itertools.count(2)  # a new seed each time, or the base model would be cached

        def move() -> None:
            body = {"run_id": next(runs), "reason": "benchmark"}
            api.put("/v1/aliases/production", json=body).raise_for_status()

        def batch() -> None:
            api.post(url, json={"user_ids": user_ids[:1000], "k": 100}).raise_for_status()

        move()
        alone = load.on(f"{url}?k=10&user_id=", key)
        print(f"fairrec: {alone}")
        for name, action in {
            "alias moves": move,
            "batches of 1,000 users by 100 items": batch,
            "training runs": lambda: train(seed=next(seeds)),
        }.items():
            with repeating(action) as done:
                figures = load.on(f"{url}?k=10&user_id=", key)
            print(f"  beside {len(done)} {name}: {figures}")
    return alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FAIRREC_")]:
        del os.environ[name]  # never move the `production` of a configured service
    with tempfile.TemporaryDirectory() as name:
        load = Load(Path(name), arguments.seconds)
        if arguments.data:
            names = {"interactions": "ratings", "users": "users", "items": "movies"}
            files = {part: arguments.data / f"ml-1m/{name}.dat" for part, name in names.items()}
            options = {
                "users": {"columns": ["user_id", "gender"]},
                "items": {"encoding": "latin-1"},
            }
        else:
            files, options = write_sample(load.folder), {}
        dataset, _ = read_dataset(files["interactions"])
        user_ids = dataset.user_ids.to_pylist()
        (load.folder / "load.lua").write_text(SCRIPT)
        (load.folder / "user_ids").write_text("\n".join(user_ids))
        print(f"{dataset.n_users:,} users, {dataset.n_items:,} items, 16 connections")
        peer = measure_cornac(dataset, load)
        ours = measure_fairrec(files, options, user_ids, load)
    print(f"fairrec answers {ours.rate / peer.rate:.1f}x as many requests")


if __name__ == "__main__":
    main()
