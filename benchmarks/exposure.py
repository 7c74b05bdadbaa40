"""The exposure correction and the coverage of its intervals, where the true groups are known.

    python -m benchmarks.exposure DATA_FOLDER [--draws 12] [--part lengths|correction|coverage]

Each draw is another split and another choice of who discloses. Seeds below 100 were used for
tuning, so figures are reported from 100 up.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.cases import THREE, with_student
from benchmarks.data import lastfm, movielens_1m
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.job_board import JobBoard
from fairrec.data.sample import sample_dataset
from fairrec.pipeline import train
from fairrec.reading.dataset import read_dataset
from fairrec.recommender import Recommender
from fairrec.recommender.export import all_lists
from fairrec.results import Exposure, Measure
from fairrec.spec import RunSpec

LENGTHS = 3, 5, 10, 20


def settings(seed: int, known: float = 0.3, refusing: float = 0.0, **changes: Any) -> RunSpec:
    simulate = {"known_ratio": known, "refuse_ratio": refusing}
    common = {"method": "posterior", "objective": "ranking", "attribute": "gender"}
    return RunSpec.model_validate(
        common | {"assume_consent": True, "simulate": simulate, "seed": seed} | changes
    )


def movielens_100k(folder: Path) -> Dataset:
    parts = (folder / f"ml-100k/ml-100k.{name}" for name in ("inter", "user", "item"))
    ratings, users, films = (
        pd.read_csv(file, sep="\t").rename(columns=lambda name: name.partition(":")[0])
        for file in parts
    )
    films = films.assign(categories=films["class"].str.replace(" ", "|"))
    return read_dataset(ratings, users[["user_id", "gender"]], films[["item_id", "categories"]])[0]


def served_gaps(dataset: Dataset, model: Recommender) -> list[float]:
    """The worst category's true gap in the first places of the model's lists, by pandas."""
    lists = pa.concat_tables(all_lists(model, max(LENGTHS))).to_pandas()
    items = dataset.item_table().to_pandas().set_index("item_id")
    members = items["categories"].str.join("|").str.get_dummies()
    gender = dataset.user_table().to_pandas().set_index("user_id")["gender"]
    tops = (lists[lists["rank"] <= k] for k in LENGTHS)
    shares = (members.loc[t["item_id"]].groupby(gender[t["user_id"]].values).mean() for t in tops)
    return [(each.max() - each.min()).max() for each in shares]


def lengths(name: str, dataset: Dataset, seeds: range, cache: Path) -> None:
    print(f"{name}, 30% disclosed, budget 4%: true gaps in points in the first {LENGTHS} places")
    gaps, results = [], []
    for seed in seeds:
        run = train(dataset, settings(seed, accuracy_budget=0.04), cache=cache)
        models = replace(run.model, correction=None), run.model
        gaps.append([served_gaps(dataset, model) for model in models])
        results.append(run.result)
    before, after = 100 * np.mean(gaps, axis=0)
    cost = np.mean([1 - r.test.ndcg / r.baseline.ndcg for r in results])
    print(f"  {before.round(1)} -> {after.round(1)}: {(before / after).round(1)} times smaller")
    print(f"  for {cost:.1%} of test NDCG; verdicts: {[r.served.verdict for r in results]}")
    print_coverage("corrected lists", [result.served.exposure for result in results])


def correction(movielens: Dataset, seeds: range, cache: Path) -> None:
    print("ML-1M, gender, 30% disclosed: the worst genre's true gap in the served lists")
    for budget in (0.04, 0.02):
        results = [
            train(movielens, settings(seed, accuracy_budget=budget), cache=cache).result
            for seed in seeds
        ]
        before, after = (
            np.array([(audit.exposure.true, audit.ndcg) for audit in audits])
            for audits in ([r.baseline for r in results], [r.served for r in results])
        )
        cost = 1 - after[:, 1] / before[:, 1]
        spent = np.mean([1 - r.validation.model / r.validation.baseline for r in results])
        print(
            f"  budget {budget:.0%}: {before[:, 0].mean():.4f} -> {after[:, 0].mean():.4f} "
            f"(sd {after[:, 0].std():.4f}), {before[:, 0].mean() / after[:, 0].mean():.1f}x, "
            f"for {cost.mean():.1%} of test NDCG (at most {cost.max():.1%}; {spent:.1%} on "
            f"validation); {sum(r.served.verdict == 'pass' for r in results)} of {len(seeds)} pass"
        )
        print_coverage("corrected lists", [result.served.exposure for result in results])
    results = [
        train(
            movielens,
            settings(seed, attribute=None, requirements=THREE, accuracy_budget=0.05),
            cache=cache,
        ).result
        for seed in seeds
    ]
    before, after = (
        np.mean([[each.gap.true for each in audit.requirements] for audit in audits], axis=0)
        for audits in ([r.baseline for r in results], [r.served for r in results])
    )
    cost = np.mean([1 - r.test.ndcg / r.baseline.ndcg for r in results])
    print(
        f"  gender, age and student at once: {before.round(4)} -> {after.round(4)}, for {cost:.1%}"
    )

    nobody = {"refusing": 1, "assume_consent": False, "accuracy_budget": 0.1}
    results = [train(movielens, settings(seed, **nobody), cache=cache).result for seed in seeds]
    before, after = np.mean(
        [(r.baseline.exposure.true, r.served.exposure.true) for r in results], 0
    )
    cost = np.mean([1 - r.test.ndcg / r.baseline.ndcg for r in results])
    print(f"  nobody inferred: {before:.4f} -> {after:.4f}, {before / after:.1f}x, for {cost:.1%}")
    print_coverage("nobody inferred", [result.served.exposure for result in results])


def coverage(movielens: Dataset, listens: Dataset, seeds: range, cache: Path) -> None:
    print("How often the 95% intervals hold the truth")
    occupation = movielens.attributes["occupation"]
    writer = (occupation.codes == occupation.values.index("20")).astype(np.int32)
    movielens.attributes["writer"] = Attribute(["no", "yes"], writer)
    short_histories = sample_dataset(users=4000, rows_per_user=10, disclosed=1, seed=seeds[0])
    cases: dict[str, tuple[Dataset, dict[str, Any]]] = {
        "30% disclosed": (movielens, {}),
        "10% disclosed": (movielens, {"known": 0.1}),
        "60 users disclosed": (movielens, {"known": 0.01}),
        "three age groups": (movielens, {"attribute": "age", "bins": [25, 45]}),
        "a rare group": (movielens, {"attribute": "writer"}),
        "half of the rest refuse": (movielens, {"refusing": 0.5}),
        "short histories (generated)": (short_histories, {}),
        "no categories (Last.fm)": (listens, {"attribute": "sex"}),
    }
    found = {
        name: [
            train(
                dataset, settings(seed, method="mf", **changes), cache=cache
            ).result.served.exposure
            for seed in seeds
        ]
        for name, (dataset, changes) in cases.items()
    }
    found["all"] = [exposure for exposures in found.values() for exposure in exposures]
    for name, exposures in found.items():
        print_coverage(name, exposures)


def print_coverage(name: str, exposures: list[Exposure]) -> None:
    def held(measures: list[Measure]) -> str:
        inside = [each.low - 1e-9 <= each.true <= each.high + 1e-9 for each in measures]
        return f"{np.mean(inside):6.1%} of {len(inside):<5}"

    categories = [each for exposure in exposures for each in exposure.by_category.values()]
    shares = [share for each in categories for share in each.by_group.values()]
    print(
        f"    {name:<30} worst gap {held(exposures)} "
        f"each gap {held([each.gap for each in categories])} each share {held(shares)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--part", choices=["lengths", "correction", "coverage"])
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    movielens = with_student(movielens_1m(arguments.folder), {"4", "10"})
    with tempfile.TemporaryDirectory() as cache:
        if arguments.part in (None, "lengths"):
            lengths("ML-1M", movielens, seeds, Path(cache))
            lengths("ML-100K, split by time", movielens_100k(arguments.folder), seeds, Path(cache))
            lengths("The job board", JobBoard(disclosed=1).dataset(), seeds, Path(cache))
        if arguments.part in (None, "correction"):
            correction(movielens, seeds, Path(cache))
        if arguments.part in (None, "coverage"):
            coverage(movielens, lastfm(arguments.folder), seeds, Path(cache))


if __name__ == "__main__":
    main()
