"""A refresh with 1% new events, beside the first run and one fit of implicit, through the service.

    python -m benchmarks.refresh [--rows 1000000] [--items 5000]

The data is a generated job board. Its last 1% of events are posted live after the first run. The
refresh is timed from its request until the new model is promoted or turned down, so it includes
the new version and the comparison with the live model. The first run's time leaves out its upload.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.measure import Usage
from fairrec.client import Client
from fairrec.data.job_board import JobBoard
from fairrec_app.launch import running_service

SETTINGS = {"method": "posterior", "attribute": "gender", "assume_consent": True}
NEW_SHARE = 0.01


def implicit_seconds(log: pd.DataFrame) -> float:
    """One fit of ALS with 32 factors and its default 15 rounds, with no search and no audit."""
    log = log[log["event"] != "impression"]
    cells = pd.factorize(log["user_id"])[0], pd.factorize(log["item_id"])[0]
    matrix = sparse.csr_matrix((np.ones(len(log), np.float32), cells))
    with threadpool_limits(1, "blas"):  # as implicit asks
        started = time.perf_counter()
        AlternatingLeastSquares(32, random_state=0).fit(matrix, show_progress=False)
    return time.perf_counter() - started


def stages(timings: dict[str, float]) -> str:
    return ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in timings.items())


def main(rows: int, items: int) -> None:
    with (
        TemporaryDirectory() as home,
        running_service(Path(home)) as service,
        Client(service.url, service.key, timeout=600) as client,
    ):
        # So that neither figure includes the worker's imports.
        small = client.wait(
            client.datasets.create(**JobBoard(1000, 100).write(Path(home, "small")))
        )
        client.wait(client.runs.create(small.id, **SETTINGS))

        files = JobBoard(rows // 50, items).write(Path(home, "board"))
        texts = dict.fromkeys(("user_id", "item_id", "event"), "category")
        log = pd.read_csv(files["interactions"], dtype=texts)
        is_new = log["timestamp"] > log["timestamp"].quantile(1 - NEW_SHARE)
        log[~is_new].to_csv(files["interactions"], index=False)
        print(f"{len(log):,} events, of which {is_new.sum():,} are new, and {items:,} items")

        dataset = client.wait(client.datasets.create(**files))
        with Usage(service.process.pid) as first:
            run = client.wait(client.runs.create(dataset.id, **SETTINGS))
        print(f"First run: {first.seconds:.1f} s, {first.gigabytes:.2f} GB")
        print(f"  {stages(run.result.timings)}; verdict {run.result.decisive.verdict}")
        client.aliases.promote("live", run.id, "A benchmark")
        posted = client.events.post(dataset.id, log[is_new].to_dict("records"))
        assert not posted.rejected, posted.rejected[0]

        with Usage(service.process.pid) as again:
            refresh = client.wait(client.refreshes.create("live"))
        version, run = client.datasets.get(refresh.dataset_id), client.runs.get(refresh.run_id)
    print(f"Refresh: {again.seconds:.1f} s, {again.gigabytes:.2f} GB")
    making = (version.finished_at - version.created_at).total_seconds()
    print(f"  {stages({'version': making} | run.result.timings)}\n  {refresh.result.reason}")
    print(f"The refresh took {again.seconds / first.seconds:.2f} of the first run's time")
    peer = implicit_seconds(log)
    print(
        f"One fit of implicit: {peer:.1f} s. The refresh took {again.seconds / peer:.1f} of those"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="About so many, up to 10 million."
    )
    parser.add_argument("--items", type=int, default=5000)
    arguments = parser.parse_args()
    main(arguments.rows, arguments.items)
