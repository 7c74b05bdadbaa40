"""NDCG@10 among items that have no rows, against LightFM with the same features.

    python -m benchmarks.new_items DATA_FOLDER JOURNEY_FOLDER [--peer-python PYTHON] [--epochs 10]

A random tenth of the items with events lose them all, and stay in the items file. Each user's list
among those items is judged on the events that were taken out. The Complete Journey is also judged
on the products that were first sold in weeks 51 and 52. LightFM is set up in three ways, and the
best one counts. `benchmarks/peers.py` says how to install it.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import logs
from benchmarks.peers import run_peer


def compare(
    log: pd.DataFrame,
    items: pd.DataFrame,
    tests: dict[str, pd.DataFrame],
    arguments: argparse.Namespace,
) -> None:
    run, _ = logs.train(log, items)
    candidates = {name: sorted(set(wanted["item_id"])) for name, wanted in tests.items()}
    peers = {}
    if arguments.peer_python:
        plain = {"log": log[list(logs.IDS)].to_dict("list"), "items": items.to_dict("list")}
        peers = run_peer(
            arguments.peer_python,
            "lightfm",
            **plain,
            candidates=candidates,
            epochs=arguments.epochs,
        )
    for name, wanted in tests.items():
        wanted = wanted[wanted["user_id"].isin(log["user_id"])]
        ours = logs.ndcg(logs.lists(run, wanted, candidates=candidates[name]), wanted)
        print(f"{name}, {len(candidates[name]):,} items: NDCG@10 {ours:.4f}")
        if theirs := {setup: logs.ndcg(lists[name], wanted) for setup, lists in peers.items()}:
            figures = ", ".join(f"{ndcg:.4f} with {setup}" for setup, ndcg in theirs.items())
            print(f"  LightFM: {figures}; fairrec has {ours / max(theirs.values()):.2f}x the best")


def tenth_held_out(log: pd.DataFrame, items: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    ids = items["item_id"][items["item_id"].isin(log["item_id"])]
    is_new = log["item_id"].isin(ids.sample(frac=0.1, random_state=100))
    return log[~is_new], log[is_new]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("journey", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()

    log, films = logs.movielens_1m(arguments.data)
    kept, taken = tenth_held_out(log, films)
    compare(kept, films, {"ML-1M, a random tenth": taken}, arguments)

    log, later, products = logs.journey(arguments.journey)
    kept, taken = tenth_held_out(log, products)
    launched = later[later["item_id"].isin(set(products["item_id"]) - set(log["item_id"]))]
    tests = {"Journey, a random tenth": taken, "Journey, first sold in weeks 51 and 52": launched}
    compare(kept, products, tests, arguments)


if __name__ == "__main__":
    main()
