"""Uploading datasets."""

import json
from typing import Annotated

from fastapi import File, Form, UploadFile

from app import jobs
from app.problems import Problem
from app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from app.routing import CurrentCaller, api_router
from app.store.datasets import DatasetJob
from fairrec.data.profile import Profile
from fairrec.spec import Name

router = api_router("/v1/datasets", "train", "Datasets")


class DatasetView(JobView):
    name: str | None
    profile: Profile | None


@router.post("", status_code=202)
def create_dataset(
    caller: CurrentCaller,
    interactions: Annotated[UploadFile, File()],
    users: Annotated[UploadFile | None, File()] = None,
    items: Annotated[UploadFile | None, File()] = None,
    options: Annotated[str | None, Form()] = None,
    name: Annotated[Name | None, Form()] = None,
    idempotency_key: IdempotencyKey = None,
) -> DatasetView:
    try:
        parsed = json.loads(options) if options else None
    except ValueError as error:
        raise Problem(422, "invalid_json", f"`options` is not valid JSON: {error}.") from error
    dataset = jobs.submit(
        DatasetJob(name=name or interactions.filename, options=parsed),
        caller,
        idempotency_key=idempotency_key,
        request=json.dumps([name, parsed]),
        uploads={"interactions": interactions, "users": users, "items": items},
    )
    return DatasetView.model_validate(dataset)


add_job_routes(router, DatasetJob, DatasetView)
