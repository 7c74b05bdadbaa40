"""NDCG@10 on data without times: the default model against least squares alone.

    python -m benchmarks.no_timestamps DATA_FOLDER

Least squares alone is `model.kind: factors`, the default of release 0.1.0. Here it is also refitted
on all rows, which that release did not do. Both are judged on a random fifth of the pairs.
"""

import sys
from pathlib import Path

from benchmarks import logs


def main(folder: Path) -> None:
    for name, (log, items) in {
        "ML-100K": (logs.movielens_100k(folder), None),
        "ML-1M": logs.movielens_1m(folder),
        "Last.fm": (logs.lastfm(folder), None),
        "Beauty": (logs.sequences(folder, "beauty"), None),
    }.items():
        log = log[list(logs.IDS)].reset_index(drop=True)
        wanted = log.sample(frac=0.2, random_state=100)
        figures = []
        for kind in ("blend", "factors"):
            run, _ = logs.train(log.drop(wanted.index), items, model={"kind": kind})
            figures.append(f"{kind} {logs.ndcg(logs.lists(run, wanted), wanted):.4f}")
        print(f"{name}: {', '.join(figures)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
