"""Runs, with their rho estimates and metrics as rows that SQL can query."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column
from upath import UPath

from fairrec_app.store.database import Base
from fairrec_app.store.jobs import Job, job_id

MODEL_FILE = "model.safetensors"
PREDICTIONS_FILE = "predictions.parquet"


class RunJob(Job):
    __tablename__ = "runs"
    __mapper_args__ = {"polymorphic_identity": "run"}  # noqa: RUF012
    makes_files = True

    id: Mapped[str] = job_id()
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"), index=True)
    name: Mapped[str | None]
    method: Mapped[str]
    spec: Mapped[dict[str, Any]]
    options: Mapped[dict[str, Any] | None]
    """How to read the uploaded file, in a run that corrects another system's model."""
    file: Mapped[dict[str, Any] | None]
    result: Mapped[dict[str, Any] | None]
    verdict: Mapped[str | None]
    start_id: Mapped[str | None]
    """In a run that a refresh made: the live run that it starts from."""
    reproducible: Mapped[bool] = mapped_column(default=True)
    """False once an erasure has changed the data that the run learned from."""
    model_revision: Mapped[int] = mapped_column(default=0)
    """Raised when an erasure rewrites the run's files, so that loaded copies are dropped."""

    @property
    def experiment_id(self) -> str | None:
        return self.parent_id

    @property
    def model_file(self) -> UPath:
        return self.folder / MODEL_FILE

    @property
    def predictions_file(self) -> UPath:
        return self.folder / PREDICTIONS_FILE


class RhoEstimate(Base):
    __tablename__ = "rho_estimates"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    group_name: Mapped[str] = mapped_column(primary_key=True)
    estimate: Mapped[float]
    low: Mapped[float]
    high: Mapped[float]


class Metric(Base):
    __tablename__ = "metrics"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    evaluation: Mapped[str]
    """`test`, `baseline` or `served`, as in the result."""
    name: Mapped[str]
    group_name: Mapped[str | None]
    """Null for a figure about all users."""
    estimate: Mapped[float]
    low: Mapped[float | None]
    high: Mapped[float | None]
    true_value: Mapped[float | None]
