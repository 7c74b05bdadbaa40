"""Reading a CSV file, against `pandas.read_csv` as text plus factorising the ids, and appending.

    python -m benchmarks.ingest [--rows 10000000 50000000] [--peer-up-to 10000000]

The rows are generated, and in order of time as in a warehouse's export. fairrec also checks every
cell, parses ratings and timestamps, sorts the events and finds the pairs; the peer does none of
that. The stored dataset then takes an append of 10,000 rows by random users, in the steps that the
worker takes. Its time and disk are shown beside those of the first upload.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import Usage, in_new_process
from fairrec.data.overview import Overview
from fairrec.data.profile import describe
from fairrec.data.storage import load_joined, load_overview, save_part
from fairrec.reading.dataset import read_dataset, read_part

APPENDED_ROWS = 10_000


def write_export(file: Path, rows: int, earlier_rows: int = 0) -> None:
    random = np.random.default_rng(earlier_rows)
    users = pa.array([f"u{number:07}" for number in range((earlier_rows or rows) // 50)])
    items = pa.array([f"sku-{number}" for number in range(60_000)])
    columns = {
        "user_id": users.take(random.integers(len(users), size=rows)),
        "item_id": items.take((len(items) * random.random(rows) ** 2).astype(int)),
        "rating": random.integers(1, 6, rows),
        "timestamp": 1_700_000_000 + earlier_rows + np.arange(rows),
    }
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(quoting_style="none"))


def read_with_pandas(file: Path) -> None:
    frame = pd.read_csv(file, dtype=str, keep_default_na=False)
    pd.factorize(frame["user_id"])
    pd.factorize(frame["item_id"])


READERS = {"fairrec": read_dataset, "pandas": read_with_pandas}


def measure(reader: str, file: Path) -> tuple[float, float]:
    with Usage() as usage:
        READERS[reader](file)
    return usage.seconds, usage.gigabytes


def store(file: Path, folder: Path, earlier_parts: list[Path]) -> tuple[float, float]:
    """The seconds and megabytes of one version, its profile included."""
    with Usage() as usage:
        earlier = load_overview(earlier_parts) if earlier_parts else None
        part, files = read_part(file, earlier=earlier)
        save_part(part, folder)
        describe(Overview.joined([earlier, part.overview]) if earlier else part.overview, files)
    return usage.seconds, sum(each.stat().st_size for each in folder.iterdir()) / 1e6


def load(parts: list[Path]) -> tuple[float, float]:
    with Usage() as usage:
        load_joined(parts).to_dataset()
    return usage.seconds, usage.gigabytes


def measure_append(file: Path, rows: int) -> None:
    first, second, more = (file.with_name(name) for name in ("first", "second", "more.csv"))
    in_new_process(write_export, more, APPENDED_ROWS, rows)
    seconds, megabytes = in_new_process(store, file, first, [])
    print(f"{rows:,} rows, stored: {seconds:.2f} s, {megabytes:.1f} MB")
    seconds, megabytes = min(store(more, second, [first]) for _ in range(2))
    print(f"{rows:,} rows, {APPENDED_ROWS:,} appended: {seconds:.2f} s, {megabytes:.2f} MB")
    seconds, gigabytes = in_new_process(load, [first, second])
    print(f"{rows:,} rows, both loaded for a run: {seconds:.2f} s, {gigabytes:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7, 5 * 10**7])
    parser.add_argument("--peer-up-to", type=int, default=10**7)
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with TemporaryDirectory() as folder:
            file = Path(folder) / "interactions.csv"
            in_new_process(write_export, file, rows)
            for reader in READERS if rows <= arguments.peer_up_to else ["fairrec"]:
                seconds, gigabytes = min(in_new_process(measure, reader, file) for _ in range(2))
                print(f"{rows:,} rows, {reader}: {seconds:.2f} s, {gigabytes:.2f} GB", flush=True)
            measure_append(file, rows)


if __name__ == "__main__":
    main()
