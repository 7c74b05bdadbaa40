"""Judge an uploaded file of scores or lists."""

from fairrec.pipeline import settle_and_audit
from fairrec.progress import Progress
from fairrec.spec import AuditSpec
from fairrec_app import jobs
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob
from fairrec_worker.attempt import Attempt
from fairrec_worker.handlers import checks
from fairrec_worker.inputs import uploaded_scores, with_withdrawals


def handle(job: AuditJob, attempt: Attempt) -> None:
    if job.alias_id:
        checks.handle(job, attempt)
        return
    source = jobs.succeeded(DatasetJob, job.dataset_id)
    dataset = with_withdrawals(source)
    attempt.report(Progress(fraction=0, stage="reading"))
    table, file = uploaded_scores(job, source.first_id)
    asked = AuditSpec.model_validate(job.spec)
    spec, result = settle_and_audit(dataset, table, asked, attempt.report)
    with attempt.commit():
        job.spec = spec.model_dump(mode="json")
        job.file = file.model_dump(mode="json")
        job.result = result.model_dump(mode="json")
        job.verdict = result.test.verdict
