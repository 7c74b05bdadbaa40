"""The service's answers. Fields that a newer service adds are kept."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from fairrec.data.profile import FileProfile, Profile
from fairrec.experiments.grid import ExperimentSpec
from fairrec.experiments.rows import ExperimentResult
from fairrec.monitoring.results import CheckSummary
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


class RefreshResult(Answer):
    run_id: str | None
    promoted: bool
    outcome: str
    """`promoted`, `not_passed`, `weaker_audit`, `less_accurate` or `alias_moved`."""
    reason: str


class Refresh(Job):
    resource = "refreshes"

    alias: str
    scheduled: bool
    live_run_id: str
    dataset_id: str | None
    run_id: str | None
    result: RefreshResult | None


class Schedule(Answer):
    cron: str
    timezone: str
    window_days: float | None
    keep: int
    next_at: datetime
    last_at: datetime | None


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
    refresh_id: str | None = None
    """The refresh that made this change. None if a person did."""
    created_at: datetime


class LatestCheck(CheckSummary):
    """The monitor's latest audit of what an alias really served."""

    id: str
    run_id: str
    created_at: datetime
    outdated: bool
    """Whether the alias has moved, or its unavailable items have changed, since the check."""
    alarm: bool
    """Whether a check has failed and none has passed since."""


class Alias(Promotion):
    name: str
    unavailable_items: int
    updated_at: datetime
    rollback_to: AliasChange | None
    """The change that a rollback would bring back."""
    dataset_id: str | None = None
    trained_at: datetime | None = None
    data_until: datetime | None = None
    """When the latest event that the run read took place."""
    schedule: Schedule | None = None
    latest_refresh: Refresh | None = None
    latest_check: LatestCheck | None = None
    warnings: list[str] = []
    """Reasons why the run's verdict may not describe what is being served."""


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
