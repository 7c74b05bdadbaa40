"""Exports. They are deleted with the model that made them, as they are quick to make again."""

from sqlalchemy import delete, select

from fairrec_app.serving.targets import is_id
from fairrec_app.store import lifecycle
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.events import ChangeLog
from fairrec_app.store.exports import ExportJob
from fairrec_app.store.files import discard
from fairrec_app.store.jobs import Job
from fairrec_app.store.runs import RunJob
from fairrec_worker.erasure.rewriting import SETTLE
from fairrec_worker.erasure.state import Erasure


def erase(erasure: Erasure) -> None:
    receipt = erasure.receipt
    outdated = ExportJob.run_id.in_([*receipt.models, *receipt.damaged])
    # An alias's export also has the users who were posted after its model's version.
    rewritten = select(DatasetJob.first_id).where(DatasetJob.id.in_(receipt.datasets))
    rewritten = rewritten.correlate(None)
    logs = select(ChangeLog.first_id).where(
        ChangeLog.first_id.in_(receipt.changes) | ChangeLog.first_id.in_(rewritten)
    )
    versions = select(DatasetJob.id).where(DatasetJob.first_id.in_(logs)).correlate(None)
    runs = select(RunJob.id).where(RunJob.dataset_id.in_(versions)).correlate(None)
    with erasure.step() as session:
        of_logs = session.scalars(select(ExportJob).where(ExportJob.run_id.in_(runs)))
        outdated |= ExportJob.id.in_([each.id for each in of_logs if not is_id(each.spec["model"])])
        for export in session.scalars(select(ExportJob).where(outdated)).all():
            lifecycle.cancel(session, export.id)
            discard(session, export.path, after=SETTLE)
            session.execute(delete(Job).where(Job.id == export.id))
            erasure.note("exports", [export.id])
