"""Exports. They are deleted with the model that made them, as they are quick to make again."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fairrec_app.serving.targets import is_id
from fairrec_app.store import lifecycle
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.erasures import Receipt
from fairrec_app.store.events import ChangeLog
from fairrec_app.store.exports import ExportJob
from fairrec_app.store.files import discard
from fairrec_app.store.jobs import Job
from fairrec_app.store.runs import RunJob
from fairrec_worker.erasure.rewriting import SETTLE
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    outdated = ExportJob.run_id.in_([*erasure.receipt.models, *erasure.receipt.damaged])
    with erasure.step() as session:
        with_posted = ExportJob.id.in_(_with_posted_users(session, erasure.receipt))
        for export in session.scalars(select(ExportJob).where(outdated | with_posted)).all():
            lifecycle.cancel(session, export.id)
            discard(session, export.path, after=SETTLE)
            session.execute(delete(Job).where(Job.id == export.id))
            erasure.note("exports", [export.id])


def _with_posted_users(session: Session, receipt: Receipt) -> list[str]:
    """An alias's export also has the users who were posted after its model's version."""
    rewritten = select(DatasetJob.first_id).where(DatasetJob.id.in_(receipt.datasets))
    affected = ChangeLog.first_id.in_([*receipt.changes, *session.scalars(rewritten)])
    logs = select(ChangeLog.first_id).where(affected)
    versions = select(DatasetJob.id).where(DatasetJob.first_id.in_(logs)).correlate(None)
    runs = select(RunJob.id).where(RunJob.dataset_id.in_(versions)).correlate(None)
    exports = session.scalars(select(ExportJob).where(ExportJob.run_id.in_(runs)))
    return [export.id for export in exports if not is_id(export.spec["model"])]
