"""Datasets and their versions.

A version's folder holds only the *part* that it added. Its content is that part laid over those of
the versions before it, so a deleted version's part is kept for as long as a later one needs it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
from sqlalchemy import BigInteger, delete, false, select, true, union_all, update
from sqlalchemy.orm import Mapped, Session, mapped_column
from upath import UPath

from fairrec.data.dataset import Dataset
from fairrec.data.overview import Overview
from fairrec.data.parts import Part
from fairrec.data.storage import load_conventions, load_joined, load_overview, load_table
from fairrec.reading.options import Conventions
from fairrec_app.problems import Problem
from fairrec_app.store import events
from fairrec_app.store.database import transaction
from fairrec_app.store.files import discard, storage
from fairrec_app.store.jobs import Job, job_id

LASTING_OPTIONS = {"attributes", "missing_values"}
"""What an append takes over from the version before, unless it states them."""


class DatasetJob(Job):
    """One version. Any other version may be deleted without changing it."""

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
    is_append: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether its part lies over the one before. Release 0.1.0 stored every version whole."""

    def __init__(self, **columns: Any) -> None:
        super().__init__(**columns)
        self.first_id = columns.get("first_id", self.id)

    def load(self) -> Dataset:
        """All that this version holds."""
        return self.joined().to_dataset()

    def joined(self) -> Part:
        return self._read(load_joined)

    def overview(self) -> Overview:
        """Its users, items and counts, without the cost of its events."""
        return self._read(load_overview)

    def table(self, name: str) -> pa.Table:
        """Its `users`, or its described `items`, in no particular order."""
        return self._read(lambda folders: load_table(folders, name))

    def conventions(self) -> Conventions:
        """How its files were read."""
        return self._read(lambda folders: load_conventions(folders[-1]))

    def parts(self) -> list[Link]:
        """Those that make it up now, the earliest first. None at all if it has been deleted."""
        with transaction() as session:
            return parts_of(self.id, links(session, self.first_id))

    def _read[T](self, read: Callable[[list[UPath]], T]) -> T:
        """Starts again if an erasure or a merge moves a part meanwhile."""
        parts = self.parts()
        while parts:
            try:
                return read([part.folder for part in parts])
            except FileNotFoundError:
                if parts == (parts := self.parts()):
                    raise
        raise FileNotFoundError(self.path)

    @contextmanager
    def deleting(self, session: Session) -> Iterator[None]:
        """Keeps its part if a later version needs it, and drops the kept parts that none needs."""
        # Locked against an erasure that would move its files, and then read as it is now.
        session.connection().execute(update(Job).filter_by(id=self.id).values(stage=None))
        own = session.get(DatasetJob, self.id, populate_existing=True)
        lock_versions(session, self.first_id)
        family = links(session, self.first_id)
        staying = [link.id for link in family if not link.is_kept and link.id != self.id]
        unneeded = {self.id, *(link.id for link in family)} - _needed_by(staying, family)
        kept = [KeptPart.of(self)] if own and self.id not in unneeded else []
        yield
        session.expunge(self)
        session.add_all(kept)
        dropped = delete(Job).where(Job.id.in_(unneeded))
        session.execute(dropped, execution_options={"synchronize_session": False})
        for path in [*map(KeptPart.path_of, unneeded), *[self.cache_path] * len(kept)]:
            discard(session, path)

    @property
    def cache_path(self) -> str:
        return f"{self.path}/cache"

    @property
    def cache(self) -> UPath:
        """Base models that runs on this dataset share. Safe to delete at any time."""
        return storage() / self.cache_path


class KeptPart(Job):
    """The part of a deleted version, under that version's id. No route shows it.

    It is a job that has succeeded, so backups, checksums and erasure treat it like any other.
    """

    __tablename__ = "kept_parts"
    __mapper_args__ = {"polymorphic_identity": "kept_part"}  # noqa: RUF012
    makes_files = True
    default_queue = None

    id: Mapped[str] = job_id()
    first_id: Mapped[str] = mapped_column(index=True)
    version: Mapped[int]
    is_append: Mapped[bool]

    @classmethod
    def of(cls, version: DatasetJob) -> KeptPart:
        names = "id", "first_id", "version", "is_append", "state", "attempt", "output", "checksums"
        return cls(**{name: getattr(version, name) for name in names})

    @staticmethod
    def path_of(id: str) -> str:
        return f"{DatasetJob.__tablename__}/{id}"

    @property
    def path(self) -> str:
        return self.path_of(self.id)


class Link(NamedTuple):
    """Where one stored part is."""

    version: int
    id: str
    output: str
    is_append: bool
    is_kept: bool

    @property
    def folder(self) -> UPath:
        return storage() / self.output


def links(session: Session, first_id: str) -> list[Link]:
    """All stored parts of a dataset, the earliest first.

    In one query, since a part that a deletion moves between two queries would be missed.
    """
    queries = [
        select(table.version, table.id, table.output, table.is_append, is_kept).where(
            table.first_id == first_id, table.state == "succeeded"
        )
        for table, is_kept in ((DatasetJob, false()), (KeptPart, true()))
    ]
    return sorted(Link._make(row) for row in session.execute(union_all(*queries)))


def parts_of(id: str, family: Sequence[Link]) -> list[Link]:
    """A version's own part, and those below it down to one that is whole."""
    parts: list[Link] = []
    for link in family:
        parts = parts if link.is_append else []
        parts.append(link)
        if link.id == id:
            return parts
    return []


def _needed_by(ids: Sequence[str], family: Sequence[Link]) -> set[str]:
    needed, is_under_needed = set(ids), False
    for link in reversed(family):
        if is_under_needed:
            needed.add(link.id)
        is_under_needed = link.id in needed and link.is_append
    return needed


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
