"""Runs, which train a model or correct another system's."""

import json
from typing import Annotated, Any

import pyarrow.parquet as pq
from fastapi import Body, Form, Query, Response, UploadFile
from sqlalchemy import select

from fairrec.audit import judged_lists
from fairrec.data.profile import FileProfile, Profile
from fairrec.downloads import Format
from fairrec.progress import Step
from fairrec.reading.options import FileOptions
from fairrec.resolve import resolve, resolve_audit
from fairrec.results import RunResult, Verdict
from fairrec.spec import Method, Name, RunSpec
from fairrec_app import jobs
from fairrec_app.downloads import TABLE_RESPONSES, table_response
from fairrec_app.gpus import find_gpus
from fairrec_app.problems import Problem
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import CurrentCaller, IdFilter, View, api_router, find, matching
from fairrec_app.settings import settings
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.jobs import JobStep
from fairrec_app.store.lifecycle import Condition
from fairrec_app.store.runs import RunJob
from fairrec_app.uploads import JsonText, file_field, label_of, parse_field

router = api_router("/v1/runs", "train", "Runs")

_EXAMPLE = {"dataset_id": "DATASET_ID", "attribute": "gender", "assume_consent": True}
EXAMPLES: dict[str, Any] = {
    "posterior": {
        "summary": "Close the gap between genders for at most 2% of accuracy",
        "value": _EXAMPLE | {"method": "posterior"},
    },
    "drfo": {"summary": "The paper's method", "value": _EXAMPLE | {"method": "drfo"}},
    "mf": {"summary": "Audit an uncorrected model", "value": _EXAMPLE | {"method": "mf"}},
}


class RunRequest(RunSpec):
    dataset_id: Name
    name: Name | None = None
    """A label for people."""


class RunView(JobView):
    name: str | None
    dataset_id: str
    experiment_id: str | None
    spec: RunSpec
    """The settings, with every default resolved. What a file decides comes once it is read."""
    options: dict[str, Any] | None
    """How the uploaded file was to be read, in a run that corrects another system's model."""
    file: FileProfile | None
    """How the uploaded file was read, in a run that corrects another system's model."""
    result: RunResult | None
    reproducible: bool
    """False once an erasure has changed the data that the run learned from."""


class History(View):
    items: list[Step]


def _stated(spec: RunSpec) -> RunSpec:
    """The settings alone, and only those that were given."""
    return RunSpec(**spec.model_dump(include=set(RunSpec.model_fields), exclude_unset=True))


def new_run(spec: RunSpec, dataset: DatasetJob, **columns: Any) -> RunJob:
    """A run's row, if the settings fit the dataset and the hardware."""
    spec = resolve(_stated(spec), Profile.model_validate(dataset.profile))
    if spec.device == "cuda" and settings().embedded and not find_gpus():
        raise Problem(422, "no_gpu", "This machine has no GPU. Set `device` to `auto` or `cpu`.")
    return RunJob(
        dataset_id=dataset.id,
        method=spec.method,
        spec=spec.model_dump(mode="json"),
        queue="gpu" if spec.device == "cuda" else "cpu",
        **columns,
    )


@router.post("", status_code=202)
def create_run(
    request: Annotated[RunRequest, Body(openapi_examples=EXAMPLES)],
    caller: CurrentCaller,
    idempotency_key: IdempotencyKey = None,
) -> RunView:
    """Train a model on a dataset that has succeeded, and audit it."""
    run = new_run(request, jobs.succeeded(DatasetJob, request.dataset_id), name=request.name)
    run = jobs.submit(run, caller, idempotency_key=idempotency_key, request=request)
    return RunView.model_validate(run)


@router.post("/outside", status_code=202)
def create_outside_run(
    caller: CurrentCaller,
    scores: Annotated[
        UploadFile,
        file_field(
            "`user_id`, `item_id`, and `score` or `rank`. Optionally `label`, and `request_id` or "
            "`timestamp` where a user has several lists."
        ),
    ],
    spec: Annotated[
        JsonText,
        Form(
            description="JSON: `dataset_id`, `method`, and a run's settings about fairness.",
            examples=[json.dumps(EXAMPLES["posterior"]["value"])],
        ),
    ],
    options: Annotated[JsonText, Form(description="JSON: how to read the file.")] = "",
    idempotency_key: IdempotencyKey = None,
) -> RunView:
    """Fit a correction to another system's candidates, and audit them before and after.

    The run then answers `/v1/models/{model}/rerank`. The file is deleted when the run ends.
    """
    request = parse_field(RunRequest, "spec", spec)
    reading = parse_field(FileOptions, "options", options)
    dataset = jobs.succeeded(DatasetJob, request.dataset_id)
    resolved = resolve_audit(_stated(request), Profile.model_validate(dataset.profile))
    run = RunJob(
        dataset_id=dataset.id,
        name=request.name or label_of(scores),
        method=resolved.method,
        spec=resolved.model_dump(mode="json"),
        options=reading.model_dump(mode="json", exclude_defaults=True),
    )
    run = jobs.submit(
        run,
        caller,
        idempotency_key=idempotency_key,
        request=request.model_dump_json(exclude_unset=True) + reading.model_dump_json(),
        uploads={"scores": scores},
    )
    return RunView.model_validate(run)


async def run_filters(
    dataset_id: IdFilter = None,
    experiment_id: IdFilter = None,
    method: Method | None = None,
    verdict: Verdict | None = None,
    standalone: Annotated[bool, Query(description="Leave out the runs of experiments.")] = False,
) -> list[Condition]:
    return [RunJob.parent_id.is_(None)] * standalone + matching(
        (RunJob.dataset_id, dataset_id),
        (RunJob.parent_id, experiment_id),
        (RunJob.method, method),
        (RunJob.verdict, verdict),
    )


add_job_routes(router, RunJob, RunView, filters=run_filters, reviewable=True, holds_models=True)


@router.get("/{id}/history")
def get_history(
    id: str,
    skip: Annotated[int, Query(ge=0, le=10**9, description="Steps that you have already.")] = 0,
) -> History:
    """The training curve, step by step, also while the run is under way."""
    with transaction() as session:
        find(session, RunJob, id)
        steps = select(JobStep).where(JobStep.job_id == id).order_by(JobStep.id).offset(skip)
        return History.model_validate({"items": list(session.scalars(steps))}, from_attributes=True)


@router.get("/{id}/predictions", response_class=Response, responses=TABLE_RESPONSES)
def get_predictions(id: str, format: Format = "csv") -> Response:
    """The test rows as `user_id,item_id,label,score`, so that anyone can check the figures.

    A run on another system's file has that file's columns, with `score` and `uncorrected`.
    """
    file = jobs.succeeded(RunJob, id).predictions_file
    with file.open("rb") as source:
        rows = pq.ParquetFile(source)
        return table_response(rows.iter_batches(), rows.schema_arrow, f"{id}-predictions", format)


@router.get("/{id}/lists", response_class=Response, responses=TABLE_RESPONSES)
def get_lists(
    id: str, evaluation: judged_lists.ListsOf = "served", format: Format = "csv"
) -> Response:
    """The lists that were judged, as `user_id,item_id,rank`, so that anyone can check the figures.

    `served` gives the lists that the verdict is about. `test` gives those whose accuracy was
    measured on the test rows in `predictions`, and `baseline` those before the correction.
    """
    file = jobs.succeeded(RunJob, id).folder / judged_lists.LISTS_FILE
    if not file.exists():
        raise Problem(
            404,
            "no_lists",
            f"{id} did not store its lists. If it corrects another system's model, they are in "
            "its `predictions`. Otherwise an earlier release trained it, so train it again.",
        )
    with file.open("rb") as source:
        parts = judged_lists.read_lists(source, evaluation)
        return table_response(parts, judged_lists.SCHEMA, f"{id}-{evaluation}-lists", format)
