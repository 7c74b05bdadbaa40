"""Every user's list as one file."""

from fastapi import Request, Response

from fairrec_app.console.api import CurrentApi, Id, ModelName
from fairrec_app.console.fields import read_all, write_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, path_of, render
from fairrec_app.console.posted import Typed
from fairrec_app.console.trying import run_behind
from fairrec_app.problems import Problem
from fairrec_app.routing import IdFilter

router = console_router()

_SETTINGS = ("k", "format", "exclude_seen", "categories", "candidates", "exclude")


@router.get("/exports")
async def list_exports(request: Request, api: CurrentApi) -> Response:
    page = await api.page("/exports")
    runs = await api.find_each("runs", (export["run_id"] for export in page["items"]))
    return await render(request, "exports.html", page=page, runs=runs)


@router.get("/exports/new")
async def export_form(
    request: Request, api: CurrentApi, model: ModelName = "", again: IdFilter = None
) -> Response:
    request.scope["caller"].require("train")
    spec = (await api.get(f"/exports/{again}"))["spec"] if again else {"model": model}
    if not (run := spec["model"] and await run_behind(api, spec["model"])):
        raise Problem(404, "not_found", "Open an alias or a finished run to export its lists.")
    return await render(request, "new_export.html", write_all(spec), model=spec["model"], job=run)


@router.post("/exports/new")
async def start_export(api: CurrentApi, model: ModelName, form: Typed) -> Response:
    export = await api.call("POST", "/exports", json=read_all(form, *_SETTINGS) | {"model": model})
    return go_to(path_of(export["id"]))


@router.get("/exports/{id}")
async def show_export(request: Request, api: CurrentApi, id: Id) -> Response:
    export = await api.get(f"/exports/{id}")
    run = await api.get(f"/runs/{export['run_id']}")
    return await render(request, "export.html", job=export, run=run)
