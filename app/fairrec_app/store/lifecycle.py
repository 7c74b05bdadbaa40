"""A job's changes of state. Each is a conditional UPDATE, so only one of two racing ones wins."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, case, delete, event, func, select, update
from sqlalchemy.orm import Session

from fairrec.errors import FairrecError
from fairrec_app.dispatch import publish_soon
from fairrec_app.settings import settings
from fairrec_app.store.database import Clock, now
from fairrec_app.store.files import discard
from fairrec_app.store.jobs import IS_READY, UNFINISHED, Job, JobStep, State

Condition = ColumnElement[bool]

BACK_OFF = 4
"""Seconds, times the square of its earlier losses, that a job waits after an outage."""


def held(job_id: str, attempt: int) -> Condition:
    """A condition that is true only while this attempt still owns the job."""
    return (Job.id == job_id) & (Job.attempt == attempt) & (Job.state == "running")


def change(session: Session, which: Condition, **values: Any) -> Sequence[Job]:
    """Update, and so lock, the matching jobs, and return them."""
    statement = update(Job).where(which).values(**values).returning(Job.id)
    ids = session.scalars(statement, execution_options={"synchronize_session": False}).all()
    changed = select(Job).where(Job.id.in_(ids)).execution_options(populate_existing=True)
    return session.scalars(changed).all() if ids else []


def claim(session: Session, job_id: str, worker_id: str) -> Job | None:
    """Start an attempt. Returns None if the job cannot be taken, as after a duplicate message."""
    claimed = change(
        session,
        IS_READY & (Job.id == job_id),
        state="running",
        attempt=Job.attempt + 1,
        worker_id=worker_id,
        lease=Clock() + settings().lease_seconds,
        started_at=now(),
    )
    if not claimed:
        return None
    session.execute(delete(JobStep).where(JobStep.job_id == job_id))
    update_parents(session, claimed)
    return claimed[0]


def publish_on_commit(session: Session) -> None:
    """For a transaction that makes jobs ready to start."""
    event.listen(session, "after_commit", lambda _: publish_soon(), once=True)


def renew(session: Session, which: Condition) -> bool:
    return bool(change(session, which, lease=Clock() + settings().lease_seconds))


def end(
    session: Session, which: Condition, state: State, error: FairrecError | None = None
) -> Sequence[Job]:
    problem = error and {"code": error.code, "detail": error.detail}
    unfinished = which & Job.state.in_(UNFINISHED)
    jobs = change(session, unfinished, state=state, error=problem, stage=None, finished_at=now())
    for job in jobs:
        if job.has_uploads:
            discard(session, job.uploads_path)
        if state == "succeeded":
            job.progress, job.output = 1.0, job.attempt_path
        elif job.attempt:
            discard(session, job.attempt_path)
    if jobs and change(session, Job.waits_for.in_([job.id for job in jobs]), waits_for=None):
        publish_on_commit(session)
    update_parents(session, jobs)
    return jobs


def cancel(session: Session, job_id: str) -> Sequence[Job]:
    children = Job.parent_id == job_id
    # Children are locked before their parent, as when one finishes, or the two could deadlock.
    change(session, children & Job.state.in_(UNFINISHED), stage=None)
    return end(session, children | (Job.id == job_id), "cancelled")


def expired(session: Session) -> Sequence[str]:
    """The running jobs whose worker has fallen silent."""
    silent = select(Job.id).where(Job.state == "running", Job.lease < Clock())
    return session.scalars(silent.with_for_update(skip_locked=True)).all()


def requeue(
    session: Session, which: Condition, cause: FairrecError | None = None, *, back_off: bool = False
) -> Sequence[Job]:
    """Put running jobs back in line. A `cause` counts as a loss, and too many fail the job."""
    running = which & (Job.state == "running") & Job.queue.is_not(None)
    if cause:
        end(session, running & (Job.losses + 1 >= settings().max_attempts), "failed", cause)
    jobs = change(
        session,
        running,
        state="queued",
        progress=0.0,
        stage=None,
        losses=Job.losses + (1 if cause else 0),
        published=False,
        publish_at=Clock() + BACK_OFF * Job.losses * Job.losses if back_off else 0,
    )
    for job in jobs:
        discard(session, job.attempt_path)
    if jobs:
        publish_on_commit(session)
    return jobs


def postpone(session: Session, which: Condition, until: str) -> bool:
    """Give up a job's slot until another job has ended. False if it has ended already."""
    # Locking the other job keeps it from ending before it can see who waits for it.
    if not change(session, (Job.id == until) & Job.state.in_(UNFINISHED), stage=Job.stage):
        return False
    change(session, which, waits_for=until)
    requeue(session, which)
    return True


def update_parents(session: Session, children: Sequence[Job]) -> None:
    for parent_id in sorted({job.parent_id for job in children if job.parent_id}):
        # Lock before counting, or two last children would each see the other unfinished.
        this = (Job.id == parent_id) & Job.state.in_(UNFINISHED)
        if not change(session, this, started_at=func.coalesce(Job.started_at, now())):
            continue
        done = case((Job.state.in_(UNFINISHED), Job.progress), else_=1.0)
        siblings = Job.parent_id == parent_id
        states = set(session.scalars(select(Job.state).where(siblings).distinct()))
        progress = session.scalar(select(func.avg(done)).where(siblings))
        change(session, this, state="running", progress=progress)
        if states.intersection(UNFINISHED):
            continue
        if "succeeded" in states:
            end(session, this, "succeeded")
        elif "failed" in states:
            first = select(Job.error).where(siblings, Job.state == "failed").order_by(Job.id)
            end(session, this, "failed", FairrecError(**session.scalar(first.limit(1)) or {}))
        else:
            end(session, this, "cancelled")
