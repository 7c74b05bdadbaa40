"""The error messages of failed jobs, which may quote a cell of an upload."""

from sqlalchemy import select

from fairrec.data.erasure import redact
from fairrec_app.store.jobs import Job
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    """Redact the messages of jobs on any dataset, because a failed upload belongs to none."""
    with erasure.step() as session:
        for job in session.scalars(select(Job).where(Job.state == "failed")):
            detail = job.error["detail"] if job.error else ""
            if job.error and (rest := redact(detail, erasure.tombstones.__contains__)) != detail:
                job.error = job.error | {"detail": rest}
                erasure.note("errors", [job.id])
