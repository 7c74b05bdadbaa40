"""Starting and watching runs."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response
from markupsafe import Markup
from pydantic import StringConstraints

from fairrec.registry import criterion_class
from fairrec.report.page import draw_findings
from fairrec_app.console.api import CurrentApi, Id
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, path_of, render
from fairrec_app.console.posted import Typed
from fairrec_app.console.settings_forms import RUN
from fairrec_app.routes.runs import History, RunView
from fairrec_app.routing import ID_PATTERN, IdFilter
lazy from fairrec import plots

router = console_router()

Ticked = Annotated[
    list[Annotated[str, StringConstraints(pattern=ID_PATTERN)]],
    Query(alias="run", default_factory=list, max_length=100),
]


@router.get("/runs")
async def list_runs(
    request: Request,
    api: CurrentApi,
    ticked: Ticked,
    dataset_id: IdFilter = None,
    experiment_id: IdFilter = None,
) -> Response:
    """The runs that were `ticked` on other pages stay at the top."""
    standalone = None if experiment_id else "true"
    page = await api.page(
        "/runs", dataset_id=dataset_id, experiment_id=experiment_id, standalone=standalone
    )
    may_train = request.scope["caller"].may("train")
    if may_train and not page["items"] and not (await api.get("/datasets", limit=1))["items"]:
        return await render(request, "welcome.html")
    elsewhere = await api.find_each("runs", set(ticked) - {run["id"] for run in page["items"]})
    runs = [RunView.model_validate(run) for run in (*elsewhere.values(), *page["items"]) if run]
    owner = dataset_id or experiment_id
    return await render(
        request,
        "runs.html",
        page=page,
        runs=runs,
        ticked=ticked,
        owner=owner and await api.find(path_of(owner)),
        datasets=await api.find_each("datasets", (run.dataset_id for run in runs)),
    )


@router.get("/runs/new")
async def run_form(
    request: Request, api: CurrentApi, dataset_id: IdFilter = None, again: IdFilter = None
) -> Response:
    return await RUN.show(request, api, dataset_id, again)


@router.post("/runs/new")
async def start_run(api: CurrentApi, form: Typed, dataset_id: IdFilter = None) -> Response:
    run = await api.call("POST", "/runs", json=RUN.read(form, dataset_id))
    return go_to(path_of(run["id"]))


def _curve(history: History, run: RunView) -> Markup:
    criterion = run.spec.asked[0].criterion if run.spec.asked else None
    percent = bool(criterion and criterion_class(criterion).is_share)
    is_ranking = run.spec.objective == "ranking"
    return Markup(plots.curve(history.items, "ndcg" if is_ranking else "rmse", percent=percent))


@router.get("/runs/{id}")
async def show_run(request: Request, api: CurrentApi, id: Id) -> Response:
    run = RunView.model_validate(await api.get(f"/runs/{id}"))
    history = History.model_validate(await api.find(f"/runs/{id}/history") or {"items": []})
    return await render(
        request,
        "run.html",
        job=run,
        dataset=await api.get(f"/datasets/{run.dataset_id}"),
        aliases=await api.all("/aliases", run_id=id),
        draw_curve=history.items and partial(_curve, history, run),
        draw_findings=draw_findings,
    )
