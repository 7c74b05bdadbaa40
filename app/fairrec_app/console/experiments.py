"""Starting an experiment, and its table and plots."""

from fastapi import Request, Response
from markupsafe import Markup

from fairrec.experiments.rows import ExperimentResult, label
from fairrec_app.console.api import CurrentApi, Id
from fairrec_app.console.datasets import upload_sample
from fairrec_app.console.fields import FIELDS, BadField, read_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, path_of, render
from fairrec_app.console.posted import Typed
from fairrec_app.console.settings_forms import RUN, dataset_for_form, likely_attribute
from fairrec_app.problems import Problem
from fairrec_app.routing import IdFilter
from fairrec_app.store.jobs import UNFINISHED

router = console_router()

_AXES = [name for name in FIELDS if name.startswith("grid.")]


@router.get("/experiments")
async def list_experiments(request: Request, api: CurrentApi) -> Response:
    return await render(request, "experiments.html", page=await api.page("/experiments"))


@router.post("/experiments/sample")
async def add_disclosed_sample(api: CurrentApi, ratings: bool = False) -> Response:
    """An experiment hides groups that are known, so it needs a dataset in which all are."""
    dataset = await upload_sample(api, "ratings" if ratings else "disclosed")
    return go_to("/experiments/new", dataset_id=dataset["id"])


@router.get("/experiments/new")
async def experiment_form(
    request: Request, api: CurrentApi, dataset_id: IdFilter = None
) -> Response:
    request.scope["caller"].require("train")
    asked = dataset_id and await api.get(f"/datasets/{dataset_id}")
    if asked and asked["state"] in UNFINISHED:
        return await render(request, "new_experiment.html", dataset=asked)
    dataset = await dataset_for_form(api, dataset_id)
    attribute = likely_attribute(dataset["profile"])
    criterion = "" if dataset["profile"]["ratings"] else "exposure"
    values = {"attribute": attribute, "criterion": criterion, "grid.method": "posterior\nmf"}
    if attribute and dataset["profile"]["attributes"][attribute]["disclosed_share"] == 1:
        values["grid.known_ratio"] = "10 50"
    return await render(request, "new_experiment.html", values, dataset=dataset)


@router.post("/experiments/new")
async def start_experiment(api: CurrentApi, form: Typed, dataset_id: IdFilter = None) -> Response:
    if "grid.method" not in form:
        raise BadField("grid.method", "tick at least one.")
    base = RUN.read(form, dataset_id)
    asked = read_all(form, *_AXES) | {"name": base.pop("name", None), "base": base}
    return go_to(path_of((await api.call("POST", "/experiments", json=asked))["id"]))


@router.get("/experiments/{id}")
async def show_experiment(request: Request, api: CurrentApi, id: Id) -> Response:
    job = await api.get(f"/experiments/{id}")
    result = job["result"] and ExperimentResult.model_validate(job["result"])
    plots: dict[str, str] = {}
    # Plots wait for the end: drawing them at every refresh would hold up other requests.
    if result and job["finished_at"]:
        accuracy = "rmse" if "rmse" in result.metrics else "ndcg"
        for metric in dict.fromkeys([result.main_metric, accuracy]):
            try:
                plot = await api.send("GET", f"/experiments/{id}/plot", params={"metric": metric})
                plots[metric] = Markup(plot.text)
            except Problem as problem:
                plots[metric] = problem.detail
    return await render(
        request,
        "experiment.html",
        job=job,
        dataset=await api.get(f"/datasets/{job['dataset_id']}"),
        result=result,
        plots=plots,
        label=label,
    )
