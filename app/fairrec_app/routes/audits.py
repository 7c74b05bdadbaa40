"""Audits of another system's scores or lists."""

from typing import Annotated, Any

from fastapi import Form, Query, UploadFile

from fairrec.data.profile import FileProfile, Profile
from fairrec.monitoring.results import CheckSummary
from fairrec.reading.options import FileOptions
from fairrec.resolve import resolve_audit
from fairrec.results import AuditResult, Verdict
from fairrec.spec import AuditSpec, Name
from fairrec_app import jobs
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import CurrentCaller, IdFilter, api_router, matching
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.lifecycle import Condition
from fairrec_app.uploads import JsonText, file_field, label_of, parse_field

router = api_router("/v1/audits", "train", "Audits")


class AuditRequest(AuditSpec):
    dataset_id: Name
    name: Name | None = None


class AuditView(JobView):
    name: str | None
    dataset_id: str
    spec: AuditSpec
    """The settings. What the file decides is filled in once it has been read."""
    options: dict[str, Any] | None
    """How the uploaded file was to be read."""
    file: FileProfile | None
    result: AuditResult | None
    verdict: Verdict | None
    run_id: str | None
    """For a check of an alias, the run whose requirements it applied."""
    check: CheckSummary | None
    """For a check of an alias, what was served and the verdict on each requirement."""


@router.post("", status_code=202)
def create_audit(
    caller: CurrentCaller,
    scores: Annotated[
        UploadFile, file_field("`user_id`, `item_id`, `score` or `rank`, and optionally `label`.")
    ],
    spec: Annotated[
        JsonText,
        Form(
            description="JSON: `dataset_id`, `attribute`, and a run's other audit settings.",
            examples=[
                '{"dataset_id": "DATASET_ID", "attribute": "gender", "assume_consent": true}'
            ],
        ),
    ],
    options: Annotated[JsonText, Form(description="JSON: how to read the file.")] = "",
    idempotency_key: IdempotencyKey = None,
) -> AuditView:
    """Judge scores or top-k lists against the groups and histories of a dataset. Nothing trains."""
    request = parse_field(AuditRequest, "spec", spec)
    reading = parse_field(FileOptions, "options", options)
    dataset = jobs.succeeded(DatasetJob, request.dataset_id)
    settings = AuditSpec(**request.model_dump(exclude={"dataset_id", "name"}))
    audit = AuditJob(
        dataset_id=dataset.id,
        name=request.name or label_of(scores),
        spec=resolve_audit(settings, Profile.model_validate(dataset.profile)).model_dump(
            mode="json"
        ),
        options=reading.model_dump(mode="json", exclude_defaults=True),
    )
    audit = jobs.submit(
        audit,
        caller,
        idempotency_key=idempotency_key,
        request=request.model_dump_json() + reading.model_dump_json(),
        uploads={"scores": scores},
    )
    return AuditView.model_validate(audit)


async def audit_filters(
    dataset_id: IdFilter = None,
    verdict: Verdict | None = None,
    checks: Annotated[bool | None, Query(description="Only aliases' checks, or none.")] = None,
) -> list[Condition]:
    kind = [] if checks is None else [AuditJob.alias_id.is_not(None) == checks]
    return matching((AuditJob.dataset_id, dataset_id), (AuditJob.verdict, verdict)) + kind


add_job_routes(router, AuditJob, AuditView, filters=audit_filters, reviewable=True)
