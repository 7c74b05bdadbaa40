"""Noticing that a stored file is no longer what its job wrote."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from fairrec.errors import FairrecError, is_storage_down
from fairrec.recommender import Recommender
from fairrec_app.store.files import names_in
from fairrec_app.store.integrity import checksum
from fairrec_app.store.jobs import Job
from fairrec_app.store.runs import MODEL_FILE, PREDICTIONS_FILE

DATASET_FILES = "interactions.parquet", "items.parquet", "users.parquet"
REQUIRED_FILES = {
    "dataset": DATASET_FILES,
    "kept_part": DATASET_FILES,
    "run": (MODEL_FILE, PREDICTIONS_FILE),
}
"""The files that each kind of job must have. Jobs from release 0.1.0 have no list of their own."""


class Damaged(FairrecError):
    def __init__(self, job: Job, what: str) -> None:
        super().__init__("files_damaged", f"In {job.id}, {what} is damaged.")


@contextmanager
def reading(job: Job, folder: UPath, names: Sequence[str]) -> Iterator[None]:
    """Wrap the reading of a job's files, so that any fault in their content raises `Damaged`."""
    for name in names:
        expected = (job.checksums or {}).get(name)
        if expected and checksum(folder / name) != expected:
            raise Damaged(job, name)
    try:
        yield
    except (FairrecError, pa.ArrowException, OSError, ValueError, LookupError) as error:
        if isinstance(error, FileNotFoundError | MemoryError) or is_storage_down(error):
            raise
        raise Damaged(job, " or ".join(names)) from None  # a parser's message may quote the file


def check_copy(job: Job, folder: UPath) -> None:
    """Raise `FileNotFoundError` or `Damaged` unless `folder` holds what the job stored."""
    if not (names := names_in(folder)):
        raise FileNotFoundError
    if not job.output:  # an upload, whose own job will judge it
        return
    checksums = job.checksums or {}
    for name in sorted({*names, *checksums, *REQUIRED_FILES.get(job.kind, ())}):
        with reading(job, folder, [name]):
            if name not in checksums:
                _read_whole(folder / name)


def _read_whole(file: UPath) -> None:
    """Without a checksum, damage shows only where it breaks the file's format."""
    if file.name == MODEL_FILE:
        Recommender.load(file)
    elif file.suffix == ".parquet":
        with file.open("rb") as content:
            for _ in pq.ParquetFile(content).iter_batches():
                pass
