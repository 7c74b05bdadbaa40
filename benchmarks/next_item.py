"""NDCG@10 of each user's last item, among all items that the user has not had.

    python -m benchmarks.next_item DATA_FOLDER [--peer-python PYTHON] [--minutes 20]

A default run gets all other events. With `--peer-python` (see `benchmarks/peers.py`), RecTools'
SASRec is trained on the same events of Beauty, for at most `--minutes`.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import logs
from benchmarks.peers import run_peer


def last_held_out(log: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_last = ~log["user_id"].duplicated(keep="last")
    return log[~is_last], log[is_last]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    for name, log in {
        "ML-100K": logs.movielens_100k(arguments.data),
        "Yelp": logs.sequences(arguments.data, "yelp"),
        "Beauty": logs.sequences(arguments.data, "beauty"),
    }.items():
        earlier, last = last_held_out(log)
        run, seconds = logs.train(earlier)
        print(f"{name}: NDCG@10 {logs.ndcg(logs.lists(run, last), last):.4f} in {seconds:.1f} s")
    if arguments.peer_python:
        lists, peer_seconds, epochs = run_peer(
            arguments.peer_python, "sasrec", log=earlier.to_dict("list"), minutes=arguments.minutes
        )
        print(
            f"Beauty, SASRec: NDCG@10 {logs.ndcg(lists, last):.4f} in {peer_seconds:.0f} s and "
            f"{epochs} epochs, which is {peer_seconds / seconds:.0f}x as long"
        )


if __name__ == "__main__":
    main()
