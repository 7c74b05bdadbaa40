"""Every user's list as one file."""

from typing import Annotated

from fastapi import Body, Response

from fairrec.data.profile import Profile
from fairrec.recommender.labels import require_categories
from fairrec_app import jobs
from fairrec_app.downloads import TABLE_RESPONSES, file_response
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import CurrentCaller, IdFilter, View, api_router
from fairrec_app.serving.requests import ExportSpec
from fairrec_app.serving.targets import look_up
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.exports import ExportJob
from fairrec_app.store.lifecycle import Condition
from fairrec_app.store.runs import RunJob

router = api_router("/v1/exports", "train", "Exports")


class ExportResult(View):
    users: int
    rows: int
    bytes: int


class ExportView(JobView):
    run_id: str
    """What `spec.model` stood for when the export was asked for."""
    spec: ExportSpec
    result: ExportResult | None


@router.post("", status_code=202)
def create_export(
    spec: Annotated[ExportSpec, Body(examples=[{"model": "production", "k": 10}])],
    caller: CurrentCaller,
    idempotency_key: IdempotencyKey = None,
) -> ExportView:
    """List the best items for every user whom the model was trained on.

    An alias's export also reflects posted events and items, and has the users who are new in them.
    """
    target = look_up(spec.model)
    target.require("lists")
    if spec.categories is not None:
        dataset = jobs.get(DatasetJob, jobs.get(RunJob, target.run_id).dataset_id)
        require_categories(Profile.model_validate(dataset.profile).categories)
    export = ExportJob(
        run_id=target.run_id, spec=spec.model_dump(), unavailable=sorted(target.unavailable)
    )
    export = jobs.submit(export, caller, idempotency_key=idempotency_key, request=spec)
    # A repeated `Idempotency-Key` may name an export that the key no longer reaches.
    return ExportView.model_validate(jobs.get(ExportJob, export.id))


async def export_filters(run_id: IdFilter = None) -> list[Condition]:
    return [ExportJob.run_id == run_id] if run_id else []


add_job_routes(router, ExportJob, ExportView, filters=export_filters)


@router.get("/{id}/file", response_class=Response, responses=TABLE_RESPONSES)
def get_export_file(id: str) -> Response:
    """The rows as `user_id,item_id,rank,score`, by user and then by rank."""
    export = jobs.succeeded(ExportJob, id)
    return file_response((export.folder / export.file_name).open("rb"), export.file_name)
