"""Train a grid's cells on this machine, with no service, and pick up after an interruption."""

import hashlib
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context, parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from threadpoolctl import threadpool_limits

from fairrec.data.dataset import Dataset
from fairrec.data.storage import load_dataset, save_dataset
from fairrec.results import RunResult
from fairrec.spec import RunSpec
lazy from fairrec.pipeline import train

_load_once = cache(load_dataset)


def train_cells(
    dataset: Dataset, cells: Sequence[RunSpec], folder: Path, *, workers: int = 1
) -> Iterator[tuple[int, RunResult]]:
    """Yield each cell's position in `cells` and its result, as they end.

    Results are kept in `folder`, and a cell that is found there is not trained again.
    """
    folder = folder / dataset.fingerprint[:16]
    folder.mkdir(parents=True, exist_ok=True)
    missing = {}
    for position, cell in enumerate(cells):
        file = folder / _file_name(cell)
        if file.exists():
            yield position, RunResult.model_validate_json(file.read_bytes())
        else:
            missing[position] = file
    if not missing:
        return
    with TemporaryDirectory() as shared:
        save_dataset(dataset, Path(shared))
        # Forking a process that has run torch can hang.
        pool = ProcessPoolExecutor(workers, get_context("spawn"), _start_worker)
        try:
            futures = {
                pool.submit(_train, Path(shared), cells[position], file): position
                for position, file in missing.items()
            }
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _file_name(cell: RunSpec) -> str:
    digest = hashlib.sha256(f"{version('fairrec')} {cell.model_dump_json()}".encode())
    return f"{cell.method}-{digest.hexdigest()[:20]}.json"


def _start_worker() -> None:
    # Cells scale better than threads, and figures then do not depend on the number of workers.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # on Ctrl-C, end at once and without a trace
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _train(dataset_folder: Path, cell: RunSpec, file: Path) -> RunResult:
    result = train(_load_once(dataset_folder), cell, cache=file.parent / "base-models").result
    unfinished = file.with_suffix(f".{os.getpid()}")
    unfinished.write_text(result.model_dump_json())
    unfinished.replace(file)
    return result
