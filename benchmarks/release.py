"""Whole jobs beside the same jobs in an earlier commit, on `benchmarks.generated`'s data.

    python -m benchmarks.release [--rows 10000000] [--commit bb4bf0e] [--jobs rating ranking ...]

Each job runs through the library in a new process, and reading the dataset is not timed. Gender
is disclosed by 40% of users. The job `ranking` states the first release's defaults, so that both
sides solve the same problem and their accuracy can be compared. The job `ranking, defaults` does
more than that release did: it splits by time, and trains and corrects again on all rows.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
GENDER = {"attribute": "gender", "assume_consent": True, "simulate": {"known_ratio": 0.4}}
EIGHT_GROUPS = GENDER | {"attribute": ["gender", "age"], "bins": {"age": [30, 37, 45]}}
RANKING = GENDER | {"method": "posterior", "objective": "ranking"}
JOBS = {
    "rating": GENDER | {"method": "posterior"},
    "ranking": RANKING | {"split": {"by": "random"}, "refit": False},
    "ranking, defaults": RANKING,
    "drfo": EIGHT_GROUPS | {"method": "drfo"},
    "audit": EIGHT_GROUPS,
}


def do_job(name: str, folder: Path) -> dict:
    """Uses only names that every release has."""
    import fairrec

    files = (folder / f"{part}.csv" for part in ("interactions", "users", "items"))
    dataset = fairrec.read_dataset(*files)[0]
    train, audit = fairrec.train, fairrec.audit_outside  # These import torch.
    started = time.perf_counter()
    if name == "audit":
        scores = fairrec.read_scores(folder / "scores.csv")
        result = audit(dataset, scores, fairrec.AuditSpec(**JOBS[name]))
    else:
        result = train(dataset, fairrec.RunSpec(**JOBS[name])).result
    figures = {"seconds": time.perf_counter() - started, "verdict": result.test.verdict}
    figures["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if name != "audit":
        figures |= {"rmse": result.test.rmse, "ndcg": result.test.ndcg}
        figures |= {"popularity": result.popularity.ndcg, "stages": result.timings}
    return figures


def in_tree(tree: Path, name: str, folder: Path) -> dict:
    command = [sys.executable, "-P", __file__, "--one", name, str(folder)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--commit", default="bb4bf0e")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(do_job(arguments.one[0], Path(arguments.one[1]))))
        return

    from benchmarks.features import write_files  # needs today's fairrec, unlike `do_job`

    with TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, arguments.rows)
        archive = subprocess.check_output(["git", "archive", arguments.commit, "fairrec"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        earlier = {}
        for job in arguments.jobs:
            same = job.removesuffix(", defaults")
            earlier[same] = then = earlier.get(same) or in_tree(folder, same, folder)
            now = in_tree(ROOT, job, folder)
            print(f"{job}: {then['seconds'] / now['seconds']:.2f}x faster", flush=True)
            print(f"  {arguments.commit}: {then}\n  now: {now}", flush=True)


if __name__ == "__main__":
    main()
