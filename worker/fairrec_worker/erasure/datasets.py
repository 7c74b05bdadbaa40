"""The versions of datasets, their cached base models, and the jobs that are reading them."""

from functools import partial

from sqlalchemy import select, true
from sqlalchemy.orm import Session

from fairrec.data.erasure import erase as erase_from_dataset
from fairrec.data.profile import Profile, describe
from fairrec.data.storage import load_dataset, load_table, save_dataset
from fairrec_app.damage import reading
from fairrec_app.store import lifecycle
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.files import discard, names_in
from fairrec_app.store.jobs import Job
from fairrec_app.store.runs import RunJob
from fairrec_worker.erasure.rewriting import SETTLE, replacing, visit
from fairrec_worker.erasure.runs import mark_outdated
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    visit(erasure, DatasetJob, DatasetJob.id.in_(erasure.dataset_ids), _erase_from)


def _erase_from(erasure: Erasure, row: DatasetJob) -> None:
    _rewrite(erasure, row)
    if row.id not in erasure.receipt.datasets:
        return
    # After the rewrite has committed, so that a job which starts later reads the new files.
    with erasure.step() as session:
        if row.id in erasure.checkpoint.rewritten:
            _stop_readers(erasure, session, row)
        learned_from = erasure.checkpoint.rewritten.pop(row.id, False)
        outdated = true() if learned_from else Job.id.in_(erasure.checkpoint.awaited)
        _mark_results(erasure, session, row, outdated)
        discard(session, row.cache_path, after=SETTLE)


def _rewrite(erasure: Erasure, row: DatasetJob) -> None:
    with reading(row, row.folder, ["users.parquet"]):
        user_ids = load_table([row.folder], "users")["user_id"].to_pylist()
    if not (users := erasure.find(user_ids)):
        return
    with reading(row, row.folder, names_in(row.folder)):
        before = load_dataset(row.folder)
    after = erase_from_dataset(before, users, erasure.job.what, erasure.job.attributes)
    if after is before:
        return
    profile = describe(after, Profile.model_validate(row.profile).files)
    learned_from = after.fingerprint != before.fingerprint
    with replacing(erasure, row, partial(save_dataset, after)) as session:
        session.get_one(DatasetJob, row.id).profile = profile.model_dump(mode="json")
        erasure.checkpoint.rewritten[row.id] = learned_from
        erasure.note("datasets", [row.id])


def _stop_readers(erasure: Erasure, session: Session, dataset: DatasetJob) -> None:
    """A job starts again only once and is waited for after that, so erasures cannot starve it."""
    # Without the ids, the users could not be found in what the job goes on to store.
    may_restart = ~Job.restarted if erasure.requested else true()
    links = (RunJob, RunJob.dataset_id), (AuditJob, AuditJob.dataset_id)
    for table, link in (*links, (DatasetJob, DatasetJob.previous_id)):
        readers = Job.id.in_(select(table.id).where(link == dataset.id))
        for job in lifecycle.requeue(session, readers & may_restart):
            job.restarted = True
            discard(session, job.attempt_path, after=SETTLE)
            erasure.note("restarted", [job.id])
        erasure.await_jobs(session.scalars(select(Job.id).where(readers, Job.state == "running")))


def _mark_results(
    erasure: Erasure, session: Session, dataset: DatasetJob, which: lifecycle.Condition
) -> None:
    which &= Job.state == "succeeded"
    for run in session.scalars(select(RunJob).where(which, RunJob.dataset_id == dataset.id)):
        mark_outdated(erasure, session, run)
    audits = select(AuditJob.id).where(which, AuditJob.dataset_id == dataset.id)
    erasure.note("audits", session.scalars(audits))
