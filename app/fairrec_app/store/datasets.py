"""Datasets and their versions. The rows themselves are files in the job's folder."""

from typing import Any

import pyarrow as pa
from sqlalchemy import BigInteger, select
from sqlalchemy.orm import Mapped, Session, mapped_column
from upath import UPath

from fairrec.data.dataset import Dataset
from fairrec.data.storage import load_conventions, load_dataset, load_table
from fairrec.reading.options import Conventions
from fairrec_app.problems import Problem
from fairrec_app.store import events
from fairrec_app.store.files import storage
from fairrec_app.store.jobs import Job, job_id

LASTING_OPTIONS = {"attributes", "missing_values"}
"""What an append takes over from the version before, unless it states them."""


class DatasetJob(Job):
    """One version. It holds all of its rows, so any other version may be deleted."""

    __tablename__ = "datasets"
    __mapper_args__ = {"polymorphic_identity": "dataset"}  # noqa: RUF012
    makes_files = True
    default_queue = "data"

    id: Mapped[str] = job_id()
    name: Mapped[str | None]
    first_id: Mapped[str] = mapped_column(index=True)
    """The id of version 1, which all versions share."""
    previous_id: Mapped[str | None]
    version: Mapped[int] = mapped_column(default=1)
    options: Mapped[dict[str, Any] | None]
    profile: Mapped[dict[str, Any] | None]
    changes_through: Mapped[int] = mapped_column(BigInteger, default=0, server_default="0")
    """The sequence number of the last live change that it holds."""

    def __init__(self, **columns: Any) -> None:
        super().__init__(**columns)
        self.first_id = columns.get("first_id", self.id)

    def load(self) -> Dataset:
        """All that this version holds."""
        return load_dataset(self.folder)

    def table(self, name: str) -> pa.Table:
        """Its `users` or its `items`, without the cost of its events."""
        return load_table([self.folder], name)

    def conventions(self) -> Conventions:
        """How its files were read."""
        return load_conventions(self.folder)

    @property
    def cache_path(self) -> str:
        return f"{self.path}/cache"

    @property
    def cache(self) -> UPath:
        """Base models that runs on this dataset share. Safe to delete at any time."""
        return storage() / self.cache_path


def versions(session: Session, first_id: str) -> list[DatasetJob]:
    """All versions of a dataset in any state, oldest first."""
    family = select(DatasetJob).where(DatasetJob.first_id == first_id)
    return list(session.scalars(family.order_by(DatasetJob.version, DatasetJob.id)))


def lock_versions(session: Session, first_id: str) -> None:
    """Make appends take turns. On SQLite, a transaction that has written needs no more."""
    family = select(DatasetJob.id).where(DatasetJob.first_id == first_id).order_by(DatasetJob.id)
    session.execute(family.with_for_update(key_share=True, of=DatasetJob.id)).all()


def put_last(session: Session, dataset: DatasetJob) -> None:
    """Number an append. Under the lock, whoever sees a version also sees all lower ones."""
    lock_versions(session, dataset.first_id)
    earlier = [other for other in versions(session, dataset.first_id) if other is not dataset]
    usable = [other for other in earlier if other.state not in ("failed", "cancelled")]
    if not usable:
        detail = (
            "No upload of this dataset has succeeded, so there is nothing to append to. Upload a "
            "new dataset."
        )
        raise Problem(409, "dataset_not_ready", detail)
    dataset.version, dataset.previous_id = earlier[-1].version + 1, usable[-1].id
    dataset.name = dataset.name or usable[-1].name
    dataset.changes_through = events.position(session, dataset.first_id).last_seq
