"""Refresh an alias: make a version, train a run on it, and promote that run if the gate allows.

The version and the run are jobs of their own. The refresh gives up its slot while it waits for
each, and then starts from the top again, so every step first looks whether it has been done.
"""

from dataclasses import asdict

from sqlalchemy.orm import Session

from fairrec.errors import FairrecError
from fairrec.refresh.gate import Decision, decide
from fairrec.results import RunResult
from fairrec.spec import RunSpec
from fairrec_app import jobs
from fairrec_app.damage import check_copy
from fairrec_app.refreshing import caller_of
from fairrec_app.serving import moves
from fairrec_app.serving.approval import require_private
from fairrec_app.serving.lease import wait_for_leases
from fairrec_app.store import events
from fairrec_app.store.database import now, transaction
from fairrec_app.store.datasets import DatasetJob, put_last, versions
from fairrec_app.store.jobs import Job
from fairrec_app.store.refreshes import RefreshJob, unfinished_refreshes
from fairrec_app.store.runs import RunJob
from fairrec_worker.attempt import Attempt
from fairrec_worker.retention import delete_outdated

MOVED = Decision(
    "alias_moved", "A person moved the alias after the refresh was asked for, and that move stands."
)


def handle(job: RefreshJob, attempt: Attempt) -> None:
    with transaction() as session:
        earlier = [each for each in unfinished_refreshes(session, job.alias_id) if each.id < job.id]
    for each in reversed(earlier):
        attempt.wait_for(each.id)
    job = jobs.get(RefreshJob, job.id)  # anew, as an earlier refresh may have moved the alias
    try:
        if job.result is None:
            _refresh(job, attempt)
    except FairrecError:
        delete_outdated(job)  # or a schedule that keeps failing would fill the disk
        raise
    wait_for_leases()
    delete_outdated(job)
    with attempt.commit():
        pass


def _refresh(job: RefreshJob, attempt: Attempt) -> None:
    with transaction() as session:
        live = session.get(RunJob, job.live_run_id)
    if live is None:  # It could be deleted only because the alias no longer serves it.
        with attempt.transaction() as session:
            _conclude(session, job, MOVED)
        return
    require_private(live)
    if job.dataset_id is None:
        with attempt.transaction() as session:
            _add_version(session, job)
    dataset = _outcome(DatasetJob, job.dataset_id, attempt)
    if job.run_id is None:
        run = _new_run(job, live, dataset)
        with attempt.transaction() as session:
            session.add(job)
            jobs.add_in(session, run, caller_of(job))
            job.run_id = run.id
    run = _outcome(RunJob, job.run_id, attempt)
    decision = decide(RunResult.model_validate(live.result), RunResult.model_validate(run.result))
    if decision.promoted:
        check_copy(run, run.folder)  # An alias must never point at a model that cannot be served.
    with attempt.transaction() as session:
        alias = moves.lock_by_id(session, job.alias_id)
        if alias is None or alias.move_id != job.move_id:
            decision = MOVED
        elif decision.promoted:
            moves.promote_refreshed(session, alias, job, run, decision.reason, caller_of(job))
        _conclude(session, job, decision)


def _add_version(session: Session, job: RefreshJob) -> None:
    """Unless the latest version holds every change that has been posted."""
    session.add(job)
    job.begun_at = now()
    latest = [v for v in versions(session, job.first_id) if v.state not in ("failed", "cancelled")]
    complete = latest[-1].changes_through == events.position(session, job.first_id).last_seq
    if complete and latest[-1].state == "succeeded":
        job.dataset_id = latest[-1].id
        return
    version = DatasetJob(first_id=job.first_id, options={})
    jobs.add_in(session, version, caller_of(job))
    put_last(session, version)
    job.dataset_id, job.made_dataset = version.id, True


def _new_run(job: RefreshJob, live: RunJob, dataset: DatasetJob) -> RunJob:
    """The live run's settings are stored with their defaults filled in, so no bound can shift."""
    spec = RunSpec.model_validate(live.spec)
    if job.window_days:
        spec = spec.model_copy(update={"window_days": job.window_days})
    return RunJob(
        dataset_id=dataset.id,
        name=f"Refresh of {job.alias}",
        method=live.method,
        spec=spec.model_dump(mode="json"),
        queue=live.queue,
        start_id=live.id,
    )


def _outcome[J: Job](table: type[J], id: str | None, attempt: Attempt) -> J:
    """The step once it has succeeded. If it ends otherwise, the refresh fails with its error."""
    assert id
    attempt.wait_for(id)
    with transaction() as session:
        step = session.get(table, id)
    if step and step.state == "succeeded":
        return step
    if step and step.error:
        cause = f"{id} failed, so the live model stays. {step.error['detail']}"
        raise FairrecError(step.error["code"], cause)
    raise FairrecError("step_cancelled", f"{id} was cancelled or deleted, so the live model stays.")


def _conclude(session: Session, job: RefreshJob, decision: Decision) -> None:
    session.add(job)
    job.result = {"run_id": job.run_id, "promoted": decision.promoted, **asdict(decision)}
