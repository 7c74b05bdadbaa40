"""Datasets. The rows themselves are files in the job's folder."""

from typing import Any

from sqlalchemy.orm import Mapped
from upath import UPath

from app.store.files import storage
from app.store.jobs import Job, job_id


class DatasetJob(Job):
    __tablename__ = "datasets"
    __mapper_args__ = {"polymorphic_identity": "dataset"}  # noqa: RUF012
    default_queue = "data"

    id: Mapped[str] = job_id()
    name: Mapped[str | None]
    options: Mapped[dict[str, Any] | None]
    profile: Mapped[dict[str, Any] | None]

    @property
    def cache(self) -> UPath:
        """Base models that runs on this dataset share. Safe to delete at any time."""
        return storage() / self.path / "cache"
