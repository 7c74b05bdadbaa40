"""From upload to a served `posterior` model, on `benchmarks.generated`'s data.

    python -m benchmarks.scale [--rows 25000000] [--objectives rating ranking]

Memory is that of the whole service: the API, the worker and its trainers.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.generated import write_ratings
from benchmarks.measure import Usage, in_new_process
from fairrec.client import Client
from fairrec_app.launch import running_service

SETTINGS = {
    "method": "posterior",
    "attribute": "gender",
    "assume_consent": True,
    "simulate": {"known_ratio": 0.4},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=25_000_000)
    parser.add_argument("--objectives", nargs="+", default=["rating", "ranking"])
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        files = in_new_process(write_ratings, Path(folder), arguments.rows)
        for objective in arguments.objectives:
            with (
                running_service(Path(folder) / objective) as service,
                Client(service.url, service.key) as client,
                Usage(service.process.pid) as usage,
            ):
                dataset = client.wait(client.datasets.create(**files))
                run = client.wait(client.runs.create(dataset.id, SETTINGS, objective=objective))
                assert client.recommend(run.id, "u1")[0].fallback is None
            data, stages = run.result.data, run.result.timings
            print(f"{data.interactions:,} rows, {data.users:,} users, {data.items:,} items")
            print(f"  {objective}: {usage.seconds:.0f} s, {usage.gigabytes:.1f} GB; {stages}")
            print(f"  verdict: {run.result.baseline.verdict} -> {run.result.decisive.verdict}")


if __name__ == "__main__":
    main()
