"""What live events and weekly refreshes add to NDCG@10, on the Complete Journey's weeks 45 to 52.

    python -m benchmarks.replay JOURNEY_FOLDER [--weeks 8]

The folder is as for `benchmarks.groceries`. A model is trained on the weeks before, with a
requirement on exposure between households with and without children. Each morning, every
household that is going to shop that day gets a list from each of three aliases, and the list is
judged on that day's purchases. The aliases are played by the functions that the service calls.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import fairrec
from benchmarks import logs
from fairrec.data.dataset import Dataset
from fairrec.pipeline import Run, Start
from fairrec.recommender.usage import Event
from fairrec.refresh.gate import decide
from fairrec.refresh.training import retrain

SPEC = fairrec.RunSpec(method="posterior", attribute="children", assume_consent=True, tolerance=0.1)
"""Only a third of the households answered, so the gap of about 0.01 has an interval up to 0.07.
Under a tighter bound no run would pass, and no refresh would be promoted."""
DAY, WEEK = pd.Timedelta(days=1), pd.Timedelta(weeks=1)
NIGHT = pd.Timedelta(hours=8)
"""The times are in UTC, in which the shops' night falls at about this hour."""


def households(folder: Path) -> pd.DataFrame:
    known = pd.read_parquet(folder / "demographics.parquet")
    children = np.where(known["kids_count"] == "0", "no", "yes")
    return pd.DataFrame({"user_id": known["household_id"].astype(str), "children": children})


def as_recent(log: pd.DataFrame) -> dict[str, list[Event]]:
    times = (log["timestamp"] - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1)
    recent = defaultdict(list)
    for user_id, item_id, moment in zip(log["user_id"], log["item_id"], times, strict=True):
        recent[user_id].append((item_id, None, None, moment))
    return recent


def ndcg_by_user(run: Run, posted: pd.DataFrame | None, bought: pd.DataFrame) -> pd.Series:
    recent = None if posted is None else as_recent(posted[posted.user_id.isin(bought.user_id)])
    found = logs.lists(run, bought, recent=recent)
    gain = 1 / np.log2(np.arange(2, logs.K + 2))
    wanted = bought.groupby("user_id")["item_id"].agg(set)
    return pd.Series(
        {
            user: gain @ [item in items for item in found[user]] / gain[: len(items)].sum()
            for user, items in wanted.items()
        }
    )


def verdict(run: Run) -> str:
    (finding,) = run.result.decisive.requirements
    gap = finding.gap
    return f"{finding.verdict}, gap {gap.estimate:.3f} ({gap.low:.3f} to {gap.high:.3f})"


def print_gain(name: str, scores: pd.DataFrame, better: str, base: str) -> None:
    """The interval treats households as independent, and one household's days as not."""
    sums = scores.groupby(level=0).sum()
    ratio = sums[better].sum() / sums[base].sum()
    error = 1.96 * np.sqrt(np.square(sums[better] - ratio * sums[base]).sum()) / sums[base].sum()
    print(f"{name}: {ratio - 1:+.1%} ({ratio - 1 - error:+.1%} to {ratio - 1 + error:+.1%})")


def main(folder: Path, weeks: int) -> None:
    *parts, items = logs.journey(folder)
    log, users = pd.concat(parts).sort_values("timestamp", kind="stable"), households(folder)
    items["categories"] = items["categories"].str.partition("|")[0]  # the department

    def between(start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
        return log[(log["timestamp"] >= start) & (log["timestamp"] < end)]

    def data_until(end: pd.Timestamp) -> Dataset:
        return fairrec.read_dataset(log[log["timestamp"] < end], users, items)[0]

    start = trained_until = log["timestamp"].max().normalize() + DAY + NIGHT - weeks * WEEK
    started = time.perf_counter()
    frozen = live = fairrec.train(data_until(start), SPEC)
    print(f"First run in {time.perf_counter() - started:.0f} s: {verdict(frozen)}", flush=True)
    days = []
    for week in range(weeks):
        monday = start + week * WEEK
        if week:
            started = time.perf_counter()
            run = retrain(data_until(monday), live.spec, Start(live.model, live.result))
            decision = decide(live.result, run.result)
            print(f"  Refresh in {time.perf_counter() - started:.0f} s: {verdict(run)}")
            print(f"  {decision.reason}")
            if decision.promoted:
                live, trained_until = run, monday
        for morning in pd.date_range(monday, periods=7):
            if len(bought := between(morning, morning + DAY)):
                scores = {
                    "frozen": ndcg_by_user(frozen, None, bought),
                    "events": ndcg_by_user(frozen, between(start, morning), bought),
                    "refreshes": ndcg_by_user(live, between(trained_until, morning), bought),
                }
                days.append(pd.DataFrame(scores).assign(week=week + 1))
        means = pd.concat(days).query("week == @week + 1").drop(columns="week").mean()
        print(f"Week {week + 1}: {means.round(4).to_dict()}", flush=True)
    scores = pd.concat(days).drop(columns="week")
    print(f"All {len(scores):,} lists: {scores.mean().round(4).to_dict()}")
    print_gain("Live events over the frozen model", scores, "events", "frozen")
    print_gain("Live events and refreshes over the frozen model", scores, "refreshes", "frozen")
    print_gain("Live events and refreshes over live events alone", scores, "refreshes", "events")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weeks", type=int, default=8)
    arguments = parser.parse_args()
    main(arguments.folder, arguments.weeks)
