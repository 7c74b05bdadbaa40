"""Erasing users, the receipts for it, and letting users return."""

from fastapi import Request, Response

from fairrec_app.console.api import Api, CurrentApi, Id, Json
from fairrec_app.console.datasets import latest_versions
from fairrec_app.console.fields import BadField, Values, read, read_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, path_of, render
from fairrec_app.console.posted import Typed
from fairrec_app.routing import IdFilter

router = console_router()

RECEIPT_LINES = {
    "datasets": "Dataset versions that were rewritten",
    "changes": "Datasets whose posted events or answers were rewritten",
    "models": "Runs whose stored model or predictions were rewritten",
    "retrain": "Runs that learned from what was erased, and should be trained again",
    "aliases": "Aliases that serve one of those runs",
    "runs": "Runs that can no longer be reproduced exactly",
    "audits": "Audits whose figures rest on what was erased",
    "exports": "Exports that were deleted",
    "restarted": "Jobs that started again without it",
    "errors": "Failed jobs whose message named one of the users",
    "damaged": "Datasets and runs with a file that could not be read",
}
MOST_NAMED = 20
"""Of the jobs on one line of a receipt."""


async def _page(request: Request, api: Api, values: Values, lifted: int | None = None) -> Response:
    page, datasets = await api.page("/erasures"), await latest_versions(api)
    return await render(
        request, "erasures.html", values, page=page, datasets=datasets, lifted=lifted
    )


@router.get("/erasures")
async def list_erasures(request: Request, api: CurrentApi, dataset_id: IdFilter = None) -> Response:
    return await _page(request, api, {"dataset_id": dataset_id or "", "what": "user"})


def _people(form: Values) -> Json:
    if not (dataset_id := form.get("dataset_id")):
        raise BadField("dataset_id", "choose one, as an id may be another person in another.")
    reach = {"all_datasets": True} if dataset_id == "all" else {"dataset_id": dataset_id}
    return read_all(form, "user_ids") | reach


@router.post("/erasures")
async def erase(api: CurrentApi, form: Typed) -> Response:
    erasure = _people(form) | read_all(form, "what") | {"attributes": read(form, "withdrawn")}
    if erasure["attributes"] and form.get("what") != "attribute":
        raise BadField("withdrawn", "clear it, or choose to erase only what they disclosed.")
    if "understood" not in form:
        raise BadField("understood", "tick the box to go on.")
    return go_to(path_of((await api.call("POST", "/erasures", json=erasure))["id"]))


@router.post("/erasures/lift")
async def lift(request: Request, api: CurrentApi, form: Typed) -> Response:
    lifted = await api.call("POST", "/erasures/lift", json=_people(form))
    return await _page(request, api, {"what": "user"}, lifted["tombstones"])


@router.get("/erasures/{id}")
async def show_erasure(request: Request, api: CurrentApi, id: Id) -> Response:
    erasure = await api.get(f"/erasures/{id}")
    named = (erasure["receipt"][line][:MOST_NAMED] for line in RECEIPT_LINES if line != "aliases")
    return await render(
        request,
        "erasure.html",
        job=erasure,
        dataset=(await latest_versions(api)).get(erasure["first_id"]),
        jobs={id: await api.find(path_of(id)) for id in set().union(*named)},
        lines=RECEIPT_LINES,
        most_named=MOST_NAMED,
    )
