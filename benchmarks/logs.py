"""Public logs of events as data frames, and lists judged on events that the run never saw."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairrec
from fairrec.pipeline import Run

K = 10
IDS = {"user_id": str, "item_id": str}
DAY = 86_400

Lists = Mapping[str, Sequence[str]]


def sequences(folder: Path, name: str) -> pd.DataFrame:
    """These files have an order and no times, so each event is put a day after the last."""
    lines = pd.read_csv(folder / f"sequences/{name}.txt.gz", names=["line"])["line"].str.split()
    log = pd.DataFrame({"user_id": lines.str[0], "item_id": lines.str[1:]}).explode("item_id")
    log = log.reset_index(drop=True).astype(IDS)
    return log.assign(timestamp=1_400_000_000 + DAY * log.groupby("user_id").cumcount())


def movielens_100k(folder: Path) -> pd.DataFrame:
    """Every rating counts as an event, as in papers on next-item recommendation."""
    names = ["user_id", "item_id", "rating", "timestamp"]
    log = pd.read_csv(folder / "ml-100k/u.data", sep="\t", names=names, dtype=IDS)
    return log.drop(columns="rating").sort_values("timestamp", kind="stable")


def movielens_1m(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ratings above 3, without times, and the films."""

    def read(name: str, columns: list[str]) -> pd.DataFrame:
        lines = (folder / f"ml-1m/{name}.dat").read_text("latin-1").splitlines()
        return pd.DataFrame([line.split("::")[:3] for line in lines], columns=columns)

    log = read("ratings", ["user_id", "item_id", "rating"])
    liked = log[log.pop("rating").astype(float) > 3]
    return liked, read("movies", ["item_id", "title", "categories"])


def lastfm(folder: Path) -> pd.DataFrame:
    log = pd.read_csv(folder / "lastfm/lastfm.csv.gz", usecols=["user", "artist"], dtype=str)
    return log.rename(columns={"user": "user_id", "artist": "item_id"}).drop_duplicates()


def journey(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The Complete Journey's purchases to week 50, those of weeks 51 and 52, and its products."""
    names = {"household_id": "user_id", "product_id": "item_id"}
    names |= {"transaction_timestamp": "timestamp"}
    log = pd.read_parquet(folder / "transactions.parquet").rename(columns=names).astype(IDS)
    week, log = log["week"], log[list(names.values())]
    products = pd.read_parquet(folder / "products.parquet").astype("string").fillna("")
    items = pd.DataFrame(
        {
            "item_id": products["product_id"],
            "title": products["product_type"],
            "description": products["brand"] + " maker" + products["manufacturer_id"],
            "categories": products["department"] + "|" + products["product_category"],
        }
    )
    items["description"] += " " + products["package_size"]
    return log[week <= 50], log[week.between(51, 52)], items


def train(
    log: pd.DataFrame, items: pd.DataFrame | None = None, **settings: Any
) -> tuple[Run, float]:
    """A default run, and the seconds that training took."""
    dataset, _ = fairrec.read_dataset(log, items=items)

    started = time.perf_counter()
    run = fairrec.train(dataset, fairrec.RunSpec(method="mf", **settings))
    return run, time.perf_counter() - started


def lists(run: Run, wanted: pd.DataFrame, **filters: Any) -> Lists:
    answers = run.model.recommend(wanted["user_id"].unique(), K, **filters)
    return {each["user_id"]: [item["item_id"] for item in each["items"]] for each in answers}


def ndcg(found: Lists, wanted: pd.DataFrame) -> float:
    """The mean NDCG@10 over the users in `wanted`. It shares no code with fairrec's own."""
    gain = 1 / np.log2(np.arange(2, K + 2))
    scores = []
    for user, items in wanted.groupby("user_id")["item_id"].agg(set).items():
        hits = [place for place, item in enumerate(found.get(user, ())[:K]) if item in items]
        scores.append(gain[hits].sum() / gain[: len(items)].sum())
    return float(np.mean(scores))


def without_pairs(log: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The events whose user and item are not together in `other`."""
    pairs = (pd.MultiIndex.from_frame(each[list(IDS)]) for each in (log, other))
    return log[~next(pairs).isin(next(pairs))]
