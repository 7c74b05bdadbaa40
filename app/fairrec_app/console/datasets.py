"""Uploading files, and what a dataset holds."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from fairrec.data.job_board import JobBoard
from fairrec.data.sample import write_sample
from fairrec_app.console.api import Api, CurrentApi, Id, Json
from fairrec_app.console.columns import Part, read_file_options, write_file_options
from fairrec_app.console.fields import DATASET_OPTIONS, BadField, Values, read_all, write_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.names import name_of
from fairrec_app.console.pages import add_to_templates, go_to, path_of, render
from fairrec_app.console.posted import Upload
from fairrec_app.routing import IdFilter
from fairrec_app.settings import settings

router = console_router()

SAMPLE_NAME = "Sample job board"
Sample = Literal["usual", "disclosed", "ratings"]
_SAMPLES: dict[Sample, tuple[str, Callable[[Path], dict[str, Path]]]] = {
    "usual": ("", lambda folder: JobBoard().write(folder)),
    "disclosed": (", fully disclosed", lambda folder: JobBoard(disclosed=1).write(folder)),
    "ratings": (" with ratings, fully disclosed", partial(write_sample, disclosed=1)),
}
_PARTS: tuple[Part, ...] = ("interactions", "users", "items")


@router.get("/datasets")
async def list_datasets(request: Request, api: CurrentApi) -> Response:
    return await render(request, "datasets.html", page=await api.page("/datasets"))


@router.get("/datasets/new")
async def upload_form(
    request: Request, api: CurrentApi, previous: IdFilter = None, again: IdFilter = None
) -> Response:
    """With `previous`, the files are appended to that dataset. `again` is an upload that failed."""
    request.scope["caller"].require("train")
    failed = again and await api.get(f"/datasets/{again}")
    return await render(
        request,
        "upload.html",
        _typed_for(failed) if failed else None,
        previous=previous and await api.get(f"/datasets/{previous}"),
        failed=failed,
    )


def _typed_for(dataset: Json) -> Values:
    options = dataset["options"] or {}
    values = write_all({name: options.get(name) for name in DATASET_OPTIONS})
    for part in _PARTS:
        values |= write_file_options(options.get(part, {}), part)
    return values | {"name": dataset["name"] or ""}


@router.post("/datasets/new", max_body_size=int(settings().max_upload_size))
async def upload(api: CurrentApi, form: Upload, previous: IdFilter = None) -> Response:
    if not previous and "interactions" not in form.files:
        raise BadField("interactions", "choose a file.")
    options = read_all(form.values, *DATASET_OPTIONS)
    options |= {part: read_file_options(form.values, part) for part in _PARTS if part in form.files}
    fields = read_all(form.values, "name") | {"options": json.dumps(options)}
    path = f"/datasets/{previous}/versions" if previous else "/datasets"
    dataset = await api.call("POST", path, data=fields, files=form.files)
    return go_to(path_of(dataset["id"]))


def _sample_files(write: Callable[[Path], dict[str, Path]]) -> dict[str, tuple[str, bytes]]:
    with TemporaryDirectory() as folder:
        return {part: (path.name, path.read_bytes()) for part, path in write(Path(folder)).items()}


async def upload_sample(api: Api, sample: Sample) -> Json:
    variant, write = _SAMPLES[sample]
    name, files = SAMPLE_NAME + variant, await run_in_threadpool(_sample_files, write)
    return await api.call("POST", "/datasets", files=files, data={"name": name})


@router.post("/datasets/sample")
async def add_sample(api: CurrentApi) -> Response:
    return go_to(path_of((await upload_sample(api, "usual"))["id"]))


@router.get("/datasets/{id}")
async def show_dataset(request: Request, api: CurrentApi, id: Id) -> Response:
    dataset = await api.get(f"/datasets/{id}")
    versions = await api.all("/datasets", first_id=dataset["first_id"])
    waiting = dataset["profile"] and await api.find(f"/datasets/{id}/changes")
    return await render(request, "dataset.html", job=dataset, versions=versions, waiting=waiting)


@router.post("/datasets/{id}/versions")
async def take_in_changes(api: CurrentApi, id: Id) -> Response:
    return go_to(path_of((await api.call("POST", f"/datasets/{id}/versions"))["id"]))


async def latest_versions(api: Api) -> dict[str, Json]:
    """Each dataset that was read, by the id that its versions share."""
    latest: dict[str, Json] = {}
    for dataset in await api.all("/datasets", state="succeeded"):
        latest.setdefault(dataset["first_id"], dataset)
    return latest


@add_to_templates
def dataset_choices(latest: dict[str, Json]) -> dict[str, str]:
    """Labels by which no two datasets look alike, for a form that reaches all versions of one."""
    names = {first_id: name_of(dataset | {"version": 1}) for first_id, dataset in latest.items()}
    uses = Counter(names.values())
    return {id: name if uses[name] == 1 else f"{name} ({id})" for id, name in names.items()}
