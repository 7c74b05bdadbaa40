"""The row that every kind of job extends. It holds the job's state; a message only names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import ForeignKey, Index, String, case, exists
from sqlalchemy.orm import Mapped, Session, column_property, mapped_column
from upath import UPath

from fairrec_app.store.database import Base, new_id, now
from fairrec_app.store.files import discard, storage
from fairrec_app.store.workers import IS_LIVE, Worker

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[State, ...] = ("queued", "running")

Queue = Literal["data", "cpu", "gpu"]
"""Each worker keeps a slot for `data` alone, so those jobs never wait behind training."""

NORMAL, BULK = 1, 2


def job_id() -> Mapped[str]:
    """The primary key of a table that extends `Job`."""
    return mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


class Job(Base):
    """A subclass names its `polymorphic_identity`. The handler named as its table does its work."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "priority", "created_at"), Index(None, "kind", "id"))
    __mapper_args__: Any = {"polymorphic_on": "kind"}  # noqa: RUF012

    default_queue: ClassVar[Queue | None] = "cpu"
    """None: no worker runs it, and its state sums up that of its children."""
    default_priority: ClassVar[int] = NORMAL
    makes_files: ClassVar[bool] = False

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    state: Mapped[State] = mapped_column(String, default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    error: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    queue: Mapped[Queue | None] = mapped_column(String)
    priority: Mapped[int]
    published: Mapped[bool] = mapped_column(default=False, server_default="0")
    """Whether its message has been sent since it was last queued."""
    publish_at: Mapped[float] = mapped_column(default=0.0, server_default="0")
    """By `Clock`: when the message was sent or, if it has not been, the earliest time to send
    it."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Increased each time a worker claims the job, so that earlier attempts can no longer write."""
    losses: Mapped[int] = mapped_column(default=0)
    """Attempts that died; an orderly shutdown is not counted."""
    restarted: Mapped[bool] = mapped_column(default=False, server_default="0")
    """Whether an erasure has made it start again, which happens to a job only once."""
    waits_for: Mapped[str | None] = mapped_column(index=True)
    """The job whose end this queued one waits for."""
    worker_id: Mapped[str | None]
    lease: Mapped[float | None]
    output: Mapped[str | None]
    """The path of the finished files. Only the attempt that owns the job can set it."""
    checksums: Mapped[dict[str, Any] | None]
    """The SHA-256 of each of those files, by name. Release 0.1.0 stored none."""

    has_uploads: Mapped[bool] = mapped_column(default=False)
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str | None]
    request_id: Mapped[str | None]

    waiting_for: Mapped[str | None] = column_property(
        case(
            (state != "queued", None),
            (waits_for.is_not(None), "the end of " + waits_for),
            (
                (queue == "gpu") & ~exists().where(IS_LIVE, Worker.gpus > 0),
                "a worker with a GPU: none is running",
            ),
            (~exists().where(IS_LIVE), "a worker: none is running (start `fairrec worker`)"),
        )
    )

    def __init__(self, **columns: Any) -> None:
        defaults = {
            "id": new_id(self.__mapper_args__["polymorphic_identity"]),
            "queue": self.default_queue,
            "priority": self.default_priority,
        }
        super().__init__(**defaults | columns)

    @property
    def path(self) -> str:
        """Holds all of this job's files, and goes when the job is deleted."""
        return f"{self.__tablename__}/{self.id}"

    @property
    def uploads_path(self) -> str:
        return f"{self.path}/uploads"

    @property
    def attempt_path(self) -> str:
        return f"{self.path}/{self.attempt}"

    @property
    def folder(self) -> UPath:
        """The files of a job that has succeeded."""
        assert self.output, f"{self.id} has not succeeded"
        return storage() / self.output

    @contextmanager
    def deleting(self, session: Session) -> Iterator[None]:
        """Around the deletion of its row. Its files go if that commits."""
        yield
        discard(session, self.path)

    def uploads(self) -> dict[str, UPath]:
        """The request's files by part. They are deleted when the job ends."""
        parts = (storage() / self.uploads_path).iterdir() if self.has_uploads else ()
        return {part.name: next(part.iterdir()) for part in parts}


IS_READY = (Job.state == "queued") & Job.queue.is_not(None) & Job.waits_for.is_(None)


class JobStep(Base):
    """One point of a job's curve."""

    __tablename__ = "job_steps"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    stage: Mapped[str]
    step: Mapped[int]
    metrics: Mapped[dict[str, Any]]
