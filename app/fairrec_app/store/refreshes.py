"""Refreshes. Each makes a version and a run, which are jobs of their own, and waits for them."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, case, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from fairrec_app.store import timetables  # noqa: F401
from fairrec_app.store.jobs import UNFINISHED, Job, job_id


class RefreshJob(Job):
    """Its links to runs and versions are no foreign keys, as its record outlives them."""

    __tablename__ = "refreshes"
    __mapper_args__ = {"polymorphic_identity": "refresh"}  # noqa: RUF012
    default_queue = "data"

    id: Mapped[str] = job_id()
    alias_id: Mapped[str] = mapped_column(ForeignKey("aliases.id"), index=True)
    alias: Mapped[str]
    first_id: Mapped[str]
    scheduled: Mapped[bool] = mapped_column(default=False)
    window_days: Mapped[float | None]
    keep: Mapped[int | None]
    """After how many later refreshes its version and run are deleted. Null: never."""
    move_id: Mapped[str]
    """It may replace only this move of the alias, so that it overrules no person."""
    live_run_id: Mapped[str]
    """The run of that move."""

    begun_at: Mapped[datetime | None]
    """Unlike `started_at`, it stays as it is while the job waits and goes on."""
    dataset_id: Mapped[str | None]
    made_dataset: Mapped[bool] = mapped_column(default=False)
    """False if the latest version had everything already."""
    run_id: Mapped[str | None]
    result: Mapped[dict[str, Any] | None]

    @property
    def own_step(self) -> str | None:
        """The job that it made last."""
        return self.run_id or (self.dataset_id if self.made_dataset else None)


SHOWN_STATE = case(
    ((Job.state == "queued") & RefreshJob.begun_at.is_not(None), "running"), else_=Job.state
)
"""A refresh holds no slot while it waits for its own steps, yet to its user it is running."""


def unfinished_refreshes(session: Session, alias_id: str) -> list[RefreshJob]:
    """Oldest first."""
    own = select(RefreshJob).where(RefreshJob.alias_id == alias_id, Job.state.in_(UNFINISHED))
    return list(session.scalars(own.order_by(RefreshJob.id)))
