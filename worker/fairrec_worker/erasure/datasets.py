"""The versions of datasets, their cached base models, and the jobs that are reading them."""

from functools import partial

from sqlalchemy import select, true, update
from sqlalchemy.orm import Session

from fairrec.data.erasure import erase_from_part
from fairrec.data.profile import Profile, describe
from fairrec.data.storage import load_part, load_table, save_part
from fairrec_app.damage import Damaged, reading
from fairrec_app.store import lifecycle
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob, KeptPart
from fairrec_app.store.files import discard, names_in
from fairrec_app.store.jobs import Job
from fairrec_app.store.runs import RunJob
from fairrec_worker.erasure.rewriting import SETTLE, replacing, visit
from fairrec_worker.erasure.runs import mark_outdated
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    """First from each part, and then from what was made of the versions that hold such a part."""
    versions = DatasetJob.id.in_(erasure.dataset_ids)
    visit(erasure, DatasetJob, versions, _rewrite)
    # Second, so that a version that is deleted meanwhile is met here.
    first_id = erasure.job.first_id
    visit(erasure, KeptPart, KeptPart.first_id == first_id if first_id else true(), _rewrite)
    damaged = set(erasure.receipt.damaged)
    visit(erasure, DatasetJob, versions, partial(_follow_up, damaged))
    with erasure.step() as session:
        erasure.checkpoint.rewritten.clear()
        # Nobody can delete a kept part, but the versions that hold it are named.
        for id in session.scalars(select(KeptPart.id).where(KeptPart.id.in_(damaged))):
            erasure.receipt.damaged.remove(id)


def _rewrite(erasure: Erasure, row: DatasetJob | KeptPart) -> None:
    with reading(row, row.folder, ["users.parquet"]):
        user_ids = load_table([row.folder], "users")["user_id"].to_pylist()
    if not (users := erasure.find(user_ids)):
        return
    with reading(row, row.folder, names_in(row.folder)):
        before = load_part(row.folder)
    after = erase_from_part(before, users, erasure.job.what, erasure.job.attributes)
    if after is not before:
        with replacing(erasure, row, partial(save_part, after)):
            erasure.checkpoint.rewritten[row.id] = len(after.events) < len(before.events)
            erasure.checkpoint.parts.add(row.id)


def _follow_up(damaged: set[str], erasure: Erasure, row: DatasetJob) -> None:
    """After the rewrites have committed, so that a job which starts later reads the new files."""
    parts, checkpoint = {part.id for part in row.parts()}, erasure.checkpoint
    if parts & damaged:
        raise Damaged(row, "a part")
    if not parts & (checkpoint.parts | checkpoint.rewritten.keys()):
        return
    changed = parts & checkpoint.rewritten.keys()
    overview, old = row.overview(), Profile.model_validate(row.profile)
    profile = describe(overview, old.files, old.added).model_dump(mode="json")
    # The answers of a user who has no events are in nothing that a run learned from.
    learned_from = any(checkpoint.rewritten[id] for id in changed) or (
        changed and erasure.job.what != "user" and erasure.find(overview.user_ids.to_pylist())
    )
    with erasure.step() as session:
        session.execute(update(DatasetJob).filter_by(id=row.id).values(profile=profile))
        erasure.note("datasets", [row.id])
        if changed:
            _stop_readers(erasure, session, row)
        outdated = true() if learned_from else Job.id.in_(checkpoint.awaited)
        _mark_results(erasure, session, row, outdated)
        discard(session, row.cache_path, after=SETTLE)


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
