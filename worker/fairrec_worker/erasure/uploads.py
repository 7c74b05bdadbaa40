"""Uploaded files of any kind of job. They cannot be rewritten, and go when their job ends."""

from sqlalchemy import select

from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_worker.erasure import old_copies
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    """An upload that comes later meets the tombstones, and is not waited for."""
    if erasure.checkpoint.uploads_listed:
        return
    old_copies.outlast_trash()  # an upload that is being written is then a job's, or gone
    other_kind = Job.kind != erasure.job.kind
    holding = Job.has_uploads & (other_kind | Job.id.in_(erasure.earlier_erasures()))
    holding |= Job.kind == "dataset"  # A version without files copies posted changes.
    with erasure.step() as session:
        erasure.await_jobs(
            session.scalars(select(Job.id).where(holding, Job.state.in_(UNFINISHED)))
        )
        erasure.checkpoint.uploads_listed = True
