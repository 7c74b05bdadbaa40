"""The service's answers. Fields that a newer service adds are kept."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from fairrec.data.profile import FileProfile, Profile
from fairrec.experiments.grid import ExperimentSpec
from fairrec.experiments.rows import ExperimentResult
from fairrec.results import AuditResult, RunResult, Verdict
from fairrec.spec import AuditSpec, RunSpec

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Scope = Literal["events", "score", "review", "train", "admin"]
Use = Literal["lists", "scores"]


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class JobError(Answer):
    code: str
    detail: str


class Job(Answer):
    resource: ClassVar[str]
    """Its path under `/v1`."""

    id: str
    state: State
    progress: float
    stage: str | None
    waiting_for: str | None
    error: JobError | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class Dataset(Job):
    resource = "datasets"

    name: str | None
    version: int
    first_id: str
    previous_id: str | None
    profile: Profile | None


class Run(Job):
    resource = "runs"

    name: str | None
    dataset_id: str
    experiment_id: str | None
    spec: RunSpec
    file: FileProfile | None = None
    """How the file was read, in a run that corrects another system's model."""
    result: RunResult | None


class Cell(Answer):
    run_id: str
    position: dict[str, Any]
    state: State
    error: JobError | None


class Experiment(Job):
    resource = "experiments"

    name: str | None
    dataset_id: str
    spec: ExperimentSpec
    cells: list[Cell]
    result: ExperimentResult | None


class Audit(Job):
    resource = "audits"

    dataset_id: str
    spec: AuditSpec
    file: FileProfile | None = None
    result: AuditResult | None


class Export(Job):
    resource = "exports"

    run_id: str
    spec: dict[str, Any]
    result: dict[str, int] | None


class Erasure(Job):
    resource = "erasures"

    what: str
    receipt: dict[str, Any]


class Item(Answer):
    item_id: str
    score: float
    title: str | None = None


class Recommendations(Answer):
    model: str
    """The id of the run that answered."""
    user_id: str
    fallback: str | None
    items: list[Item]


class RerankedList(Recommendations):
    corrected: bool
    """False where the order and the scores are the ones that were sent."""


class PairScore(Answer):
    user_id: str
    item_id: str
    score: float
    fallback: str | None


class Promotion(Answer):
    run_id: str
    verdict: Verdict | None
    reason: str | None
    serves: list[Use]


class AliasChange(Promotion):
    action: Literal["promote", "rollback"]
    key_name: str
    created_at: datetime


class Alias(Promotion):
    name: str
    unavailable_items: int
    updated_at: datetime
    rollback_to: AliasChange | None
    """The change that a rollback would bring back."""


class Key(Answer):
    id: str
    name: str
    scope: Scope
    datasets: list[str] | Literal["all"]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str
    """The secret, which the service shows this once."""
