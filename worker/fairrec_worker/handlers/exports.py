"""Write every user's list to a file."""

from dataclasses import replace

from sqlalchemy import select

from fairrec.downloads import write_tables
from fairrec.recommender import export
from fairrec_app.serving.cache import read_model
from fairrec_app.serving.live import LiveModel
from fairrec_app.serving.requests import ExportSpec
from fairrec_app.serving.targets import is_id, look_up_run
from fairrec_app.store.database import transaction
from fairrec_app.store.exports import ExportJob
from fairrec_worker.attempt import Attempt


def handle(job: ExportJob, attempt: Attempt) -> None:
    spec = ExportSpec.model_validate(job.spec)
    target = replace(look_up_run(job.run_id), is_alias=not is_id(spec.model))
    live = LiveModel.now(read_model(job.run_id), target)
    with transaction() as session:
        unavailable = session.scalar(select(ExportJob.unavailable).where(ExportJob.id == job.id))
    exclude = [*(spec.exclude or ()), *(unavailable or ())]
    allowed = live.model.catalogue.allowed(spec.candidates, exclude, spec.categories)
    lists = export.all_lists(
        live.model,
        spec.k,
        exclude_seen=spec.exclude_seen,
        allowed=allowed,
        recent=live.recent,
        on_progress=attempt.report,
    )
    file = attempt.folder / job.file_name
    with file.open("wb") as sink:
        rows = write_tables(lists, export.SCHEMA, sink, spec.format)
    users = len({*live.model.users.ids[: live.model.n_trained], *live.recent})
    result = {"users": users, "rows": rows, "bytes": file.stat().st_size}
    with attempt.commit():
        job.result = result
