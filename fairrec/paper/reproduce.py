"""Run the paper's evaluation on one dataset, and write down what came of it."""

from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from fairrec.data.dataset import Dataset
from fairrec.experiments.local import train_cells
from fairrec.paper.document import Document
from fairrec.paper.parts import Part, Results, plan
from fairrec.paper.published import Published


def reproduce(
    published: Published,
    dataset: Dataset,
    folder: Path,
    *,
    parts: Collection[Part],
    seeds: int,
    workers: int,
    on_progress: Callable[[int, int], None],
) -> Document:
    """`on_progress` is told how many runs have ended, and of how many."""
    cells = plan(published, parts, seeds)
    finished = {}
    on_progress(0, len(cells))
    for position, result in train_cells(dataset, cells, folder / "runs", workers=workers):
        finished[position] = result
        on_progress(len(finished), len(cells))
    results = Results([(cell, finished[position]) for position, cell in enumerate(cells)])
    pd.DataFrame(results.summary().records()).to_csv(folder / "results.csv", index=False)
    document = Document(published, results, parts, folder)
    document.write()
    return document
