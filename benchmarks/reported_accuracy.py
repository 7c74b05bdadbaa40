"""Whether the NDCG that a default run reports is what its lists then achieve.

    python -m benchmarks.reported_accuracy DATA_FOLDER JOURNEY_FOLDER

Each run gets only the earlier events. Its served lists are then judged on the later ones, for the
users whom it knows, by code that shares nothing with fairrec's own.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import logs


def compare(name: str, past: pd.DataFrame, future: pd.DataFrame, **settings: object) -> None:
    run, _ = logs.train(past, objective="ranking", **settings)
    wanted = future[future["user_id"].isin(past["user_id"])]
    if "rating" in wanted:
        wanted = wanted[wanted["rating"] > run.spec.positive_above]
    if not run.spec.repeats:
        wanted = logs.without_pairs(wanted, past)
    reported, achieved = run.result.test.ndcg, logs.ndcg(logs.lists(run, wanted), wanted)
    data = run.result.data
    split = f"from {data.test_from:%Y-%m-%d}" if data.test_from else "each user's latest"
    print(
        f"{name:<46} reported {reported:.3f} ({data.test_users} users, {split}), achieved "
        f"{achieved:.3f} ({wanted['user_id'].nunique()} users): {reported / achieved - 1:+.0%}",
        flush=True,
    )


def movielens(folder: Path) -> None:
    names = ["user_id", "item_id", "rating", "timestamp"]
    ratings = pd.read_csv(folder / "ml-100k/u.data", sep="\t", names=names, dtype=logs.IDS)
    ratings = ratings.sort_values("timestamp", kind="stable")
    of_user = ratings.groupby("user_id")["timestamp"].rank(method="first", pct=True)
    of_all = ratings["timestamp"].rank(pct=True)
    for kind, log in {"ratings": ratings, "events": ratings.drop(columns="rating")}.items():
        for whose, place in {"each user's": of_user, "all": of_all}.items():
            for share in 0.1, 0.2:
                later = place > 1 - share
                compare(f"ML-100K as {kind}, {whose} last {share:.0%}", log[~later], log[later])


def journey(folder: Path) -> None:
    past, future, products = logs.journey(folder)
    compare("Complete Journey, weeks 51 and 52", past, future, items=products)
    compare("The same, without repeats", past, future, items=products, repeats=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("journey", type=Path, help="The Complete Journey's Parquet files.")
    arguments = parser.parse_args()
    movielens(arguments.folder)
    journey(arguments.journey)


if __name__ == "__main__":
    main()
