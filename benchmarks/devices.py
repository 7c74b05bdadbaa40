"""Whole runs on a GPU beside the same runs on this machine's CPU cores.

    python -m benchmarks.devices [--rows 10000000]

The data is `benchmarks.generated`'s, and the jobs are those of `benchmarks.release`. A small run
on each device comes first, so that starting CUDA is not timed.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import fairrec
from benchmarks.generated import write_ratings
from benchmarks.release import JOBS


def generated_dataset(rows: int) -> fairrec.Dataset:
    with TemporaryDirectory() as folder:
        return fairrec.read_dataset(*write_ratings(Path(folder), rows).values())[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    rows = parser.parse_args().rows
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} CPU cores, torch {torch.__version__}")
    small, large = generated_dataset(10**5), generated_dataset(rows)
    for job in ("rating", "drfo", "ranking, defaults"):
        for device in ("cuda", "cpu"):
            spec = fairrec.RunSpec(**JOBS[job], device=device)
            fairrec.train(small, spec)
            started = time.perf_counter()
            result = fairrec.train(large, spec).result
            test = result.test
            print(
                f"{job} on {result.device}: {time.perf_counter() - started:.1f} s, {test.verdict}, "
                f"RMSE {test.rmse}, NDCG {test.ndcg}, stages {result.timings}",
                flush=True,
            )


if __name__ == "__main__":
    main()
