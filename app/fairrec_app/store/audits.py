"""Audits of an uploaded file of scores or lists, and checks, which audit what an alias served."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fairrec_app.store.jobs import Job, job_id


class AuditJob(Job):
    __tablename__ = "audits"
    __mapper_args__ = {"polymorphic_identity": "audit"}  # noqa: RUF012
    default_queue = "data"

    id: Mapped[str] = job_id()
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"), index=True)
    name: Mapped[str | None]
    spec: Mapped[dict[str, Any]]
    options: Mapped[dict[str, Any]]
    file: Mapped[dict[str, Any] | None]
    result: Mapped[dict[str, Any] | None]
    verdict: Mapped[str | None]
    alias_id: Mapped[str | None] = mapped_column(index=True)
    """Set for a check. The alias's checks are deleted with it."""
    run_id: Mapped[str | None]
    """The run whose requirements a check applies. No foreign key: the series outlives a run."""
    scheduled: Mapped[bool] = mapped_column(default=False, server_default="0")
    check: Mapped[dict[str, Any] | None] = mapped_column("summary")
    """A check's `CheckSummary`."""
