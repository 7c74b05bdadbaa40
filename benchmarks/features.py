"""Every feature's time and peak memory, through each interface, at three sizes.

    python -m benchmarks.features [--rows 100000 1000000 10000000] [--interfaces http ...]

The data is from `benchmarks.generated`, with eight groups, of which 40% of users disclose
theirs. Runs share a base model, which `mf` pays for. Memory is that of the
benchmark's process with all its children, so it includes the whole service.
"""

import argparse
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.generated import write_ratings
from benchmarks.interfaces import CommandLine, Http, Library
from benchmarks.measure import Usage, in_new_process
from fairrec_app.launch import running_service

GROUPS = {
    "attribute": ["gender", "age"],
    "bins": {"age": [30, 37, 45]},
    "assume_consent": True,
    "simulate": {"known_ratio": 0.4},
}
FINE_TUNING = ["oracle", "regk", "flrsa", "cgl", "drfo"]
RUNS = {
    "mf": {"method": "mf"},
    **{method: {"method": method} for method in FINE_TUNING},
    "equal opportunity": {"method": "posterior", "criterion": "equal_opportunity"},
    "ranking": {"method": "mf", "objective": "ranking"},
    # At the default tolerance the base model would pass, and nothing be corrected.
    "exposure": {"method": "posterior", "objective": "ranking", "tolerance": 0.001},
    "posterior": {"method": "posterior"},  # last, so that it is the model that is served
}
SERVED = {"http": Http, "cli": CommandLine}
STORED_RUNS = 10_000


def write_files(folder: Path, rows: int) -> dict[str, Path]:
    """The dataset's files, and beside them a tenth of its rows with scores, and 1% as new rows."""
    files = write_ratings(folder, rows)
    table = pd.read_csv(files["interactions"], engine="pyarrow")
    scores = table.sample(frac=0.1, random_state=0)[["user_id", "item_id"]]
    scores["score"] = np.random.default_rng(0).random(len(scores)).round(4)
    scores.to_csv(folder / "scores.csv", index=False)
    new = table.sample(frac=0.01, random_state=1)
    new.assign(user_id="new-" + new["user_id"]).to_csv(folder / "new.csv", index=False)
    return files


def features(
    via: Library | Http | CommandLine, files: dict[str, Path], runs: list[str]
) -> Iterator[tuple[str, Callable[[], None]]]:
    folder = files["users"].parent
    users = pd.read_csv(files["users"], nrows=1000)["user_id"].tolist()
    items = pd.read_csv(files["items"], nrows=1000)["item_id"].tolist()
    yield "upload", partial(via.upload, files)
    for name in runs:
        yield name, partial(via.train, GROUPS | RUNS[name])
        if name == "exposure":
            yield "export, corrected lists", via.export
    yield "first list", partial(via.recommend, users[:1])
    yield "one list", partial(via.recommend, users[1:2])
    yield "1,000 lists", partial(via.recommend, users)
    yield "1,000 pair scores", partial(via.score, users[0], items)
    yield "export", via.export
    yield "report", via.report
    grid = {"accuracy_budget": [0.01, 0.03]}
    yield "experiment, two cells", partial(via.experiment, GROUPS | RUNS["posterior"], grid)
    yield "audit", partial(via.audit, folder / "scores.csv", GROUPS)
    yield "append", partial(via.append, folder / "new.csv")
    yield "erasure", partial(via.erase, users[0])
    if not isinstance(via, Library):
        copy_run(via.folder / "fairrec.db", via.run)
        yield f"a page of {STORED_RUNS:,} runs", via.list_runs


def copy_run(database: Path, run_id: str) -> None:
    with closing(sqlite3.connect(database)) as connection, connection:
        for table in ("jobs", "runs"):
            cursor = connection.execute(f"SELECT * FROM {table} WHERE id = ?", [run_id])
            row = dict(zip((name for name, *_ in cursor.description), next(cursor), strict=True))
            unique = {"idempotency_key": None}
            copies = (row | unique | {"id": f"run_{n:019x}"} for n in range(STORED_RUNS))
            marks = ", ".join(f":{name}" for name in row)
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", copies)


def measure(
    interface: str, files: dict[str, Path], runs: list[str]
) -> dict[str, tuple[float, float]]:
    found = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if interface in SERVED:
            via = SERVED[interface](folder, stack.enter_context(running_service(folder)))
            time.sleep(5)  # a running service has its trainers ready
        else:
            via = Library(folder)
        for name, work in features(via, files, runs):
            with Usage() as usage:
                work()
            found[name] = usage.seconds, usage.gigabytes
            print(
                f"{interface}, {name}: {usage.seconds:.3f} s, {usage.gigabytes:.2f} GB", flush=True
            )
    return found


def main() -> None:
    from benchmarks.yardsticks import yardsticks  # imports torch, which the children must not

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    interfaces = ["library", *SERVED, "yardsticks"]
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=list(RUNS))
    arguments = parser.parse_args()
    table = {}
    for rows in arguments.rows:
        print(f"{rows:,} rows", flush=True)
        with TemporaryDirectory() as name:
            files = in_new_process(write_files, Path(name), rows)
            for interface in arguments.interfaces:
                if interface == "yardsticks":
                    found = in_new_process(yardsticks, files, Path(name) / "scores.csv")
                else:
                    found = in_new_process(measure, interface, files, arguments.runs)
                for feature, (seconds, gigabytes) in found.items():
                    row = table.setdefault((interface, feature), {})
                    row |= {("s", rows): seconds, ("GB", rows): gigabytes}
    figures = pd.DataFrame(table).T.sort_index(axis=1)
    if len(arguments.rows) > 1:
        smaller, larger = sorted(arguments.rows)[-2:]
        for unit in ("s", "GB"):
            figures[unit, "growth"] = figures[unit, larger] / figures[unit, smaller]
    print(figures.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
