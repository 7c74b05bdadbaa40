"""How an attempt can end, and what then becomes of its job."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from fairrec.errors import FairrecError
from fairrec_app.logs import log
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import discard
from fairrec_app.store.jobs import Job

OUT_OF_MEMORY_STATUS = 12
"""A trainer that has run out of memory exits with this."""


class Claim(NamedTuple):
    """One attempt at a job, as a trainer tells it to its slot."""

    job_id: str
    attempt: int
    request_id: str | None
    path: str
    attempt_path: str

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job.id, job.attempt, job.request_id, job.path, job.attempt_path)

    @property
    def held(self) -> lifecycle.Condition:
        return lifecycle.held(self.job_id, self.attempt)


@dataclass(frozen=True)
class Outcome:
    code: str | None = None
    """None if the attempt committed, or no longer owned its job."""
    detail: str = ""
    retry: bool = False
    healthy: bool = True
    """Whether the trainer can be trusted with another job."""

    @property
    def error(self) -> FairrecError | None:
        return FairrecError(self.code, self.detail) if self.code else None


_ADVICE = "Give the worker more memory, or use fewer `model.factors` or less data."

OUT_OF_MEMORY = Outcome("out_of_memory", f"The job ran out of memory. {_ADVICE}", healthy=False)
KILLED = Outcome(
    "out_of_memory",
    f"The job's process was killed on every attempt, most likely for lack of memory. {_ADVICE}",
    retry=True,
    healthy=False,
)
CRASHED = Outcome(
    "trainer_crashed",
    "The job's process crashed on every attempt. See the worker's log.",
    retry=True,
    healthy=False,
)
WORKER_LOST = Outcome(
    "worker_lost",
    "Every worker that took this job died or froze. See their logs.",
    retry=True,
    healthy=False,
)
TIMED_OUT = Outcome(
    "time_limit",
    "The job ran past the time limit. Ask for less, or raise FAIRREC_JOB_TIME_LIMIT.",
    healthy=False,
)
INTERRUPTED = Outcome(retry=True, healthy=False)


def of_exit(status: int) -> Outcome:
    return {-9: KILLED, OUT_OF_MEMORY_STATUS: OUT_OF_MEMORY}.get(status, CRASHED)


def settle(claim: Claim, outcome: Outcome) -> None:
    """Fail or requeue the job, if the attempt still holds it, and discard what it left behind."""
    with transaction() as session:
        if outcome.retry:
            # If the trainer is healthy, the fault was outside it, and needs time to pass.
            lifecycle.requeue(session, claim.held, outcome.error, back_off=outcome.healthy)
        else:
            lifecycle.end(session, claim.held, "failed", outcome.error or CRASHED.error)
        # The trainer may have written on after it lost the job.
        stored = session.get(Job, claim.job_id)
        if stored is None:
            discard(session, claim.path)
        elif (stored.state, stored.attempt) != ("succeeded", claim.attempt):
            discard(session, claim.attempt_path)
    state = stored.state if stored else "deleted"
    log("job ended", job_id=claim.job_id, attempt=claim.attempt, state=state, code=outcome.code)
