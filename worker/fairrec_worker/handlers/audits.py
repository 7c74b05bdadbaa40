"""Judge an uploaded file of scores or lists."""

from fairrec.data.erasure import erase
from fairrec.pipeline import settle_and_audit
from fairrec.progress import Progress
from fairrec.reading.options import FileOptions
from fairrec.reading.scores import read_scores_and_profile
from fairrec.spec import AuditSpec
from fairrec_app import jobs
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.events import withdrawn_users
from fairrec_worker.attempt import Attempt
from fairrec_worker.handlers import checks
from fairrec_worker.handlers.datasets import erased_users_unnamed, limits


def handle(job: AuditJob, attempt: Attempt) -> None:
    if job.alias_id:
        checks.handle(job, attempt)
        return
    source = jobs.succeeded(DatasetJob, job.dataset_id)
    # A withdrawal of consent also holds for the versions from before it was posted.
    withdrawn = withdrawn_users(source.first_id, source.changes_through)
    dataset = erase(source.load(), withdrawn, "consent")
    attempt.report(Progress(fraction=0, stage="reading"))
    with erased_users_unnamed(source.first_id):
        options = FileOptions.model_validate(job.options)
        table, file = read_scores_and_profile(job.uploads()["scores"], options, limits=limits())
    asked = AuditSpec.model_validate(job.spec)
    spec, result = settle_and_audit(dataset, table, asked, attempt.report)
    with attempt.commit():
        job.spec = spec.model_dump(mode="json")
        job.file = file.model_dump(mode="json")
        job.result = result.model_dump(mode="json")
        job.verdict = result.test.verdict
