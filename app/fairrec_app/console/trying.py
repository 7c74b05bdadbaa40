"""One user's list from a run or an alias, beside the list that the uncorrected model makes."""

from fastapi import Request, Response

from fairrec.spec import BASE_MODEL_SETTINGS, OUTSIDE
from fairrec_app.console.api import Api, CurrentApi, Json, ModelName
from fairrec_app.console.datasets import SAMPLE_NAME
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, render
from fairrec_app.problems import Problem
from fairrec_app.serving.targets import is_id

router = console_router()


async def run_behind(api: Api, model: str) -> Json | None:
    """The run that a model's name stands for. A `score` key cannot look that up."""
    if is_id(model):
        return await api.get(f"/runs/{model}")
    alias = await api.find(f"/aliases/{model}")
    return alias and await api.find(f"/runs/{alias['run_id']}")


async def _base_run(api: Api, run: Json) -> Json | None:
    """A run answers only with its correction. An `mf` run with its settings is its base."""
    settings = [*BASE_MODEL_SETTINGS, "refit"]
    matches = [
        other
        for other in await api.all("/runs", dataset_id=run["dataset_id"], method="mf")
        if other["state"] not in ("failed", "cancelled")
        and all(other["spec"][name] == run["spec"][name] for name in settings)
    ]
    return min(matches, key=lambda other: other["state"] != "succeeded", default=None)


@router.get("/try")
async def try_model(
    request: Request, api: CurrentApi, model: ModelName = "", user_id: str = ""
) -> Response:
    if not model:
        return go_to("/aliases")
    request.scope["caller"].require("score")
    run = await run_behind(api, model)
    if run and run["spec"]["model"]["kind"] == OUTSIDE:
        return go_to("/rerank", model=model)
    corrected = run and run["spec"]["method"] != "mf"
    base = await _base_run(api, run) if run and corrected else None
    dataset = run and await api.get(f"/datasets/{run['dataset_id']}")

    async def recommend(name: str, exclude: list[str] | None = None) -> Json:
        asked = {"user_ids": [user_id], "exclude": exclude}
        reply = await api.call("POST", f"/models/{name}/recommendations", json=asked)
        answer: Json = reply["results"][0]
        return answer

    try:
        answer = await recommend(model) if user_id else None
    except Problem as problem:
        if problem.code != "outside_model":
            raise
        return go_to("/rerank", model=model)
    base_answer = None
    if answer and base and base["result"]:
        unavailable = {} if is_id(model) else await api.get(f"/aliases/{model}/unavailable")
        base_answer = await recommend(base["id"], unavailable.get("item_ids"))
    return await render(
        request,
        "try.html",
        {"user_id": user_id},
        model=model,
        job=run,
        is_sample=dataset and (dataset["name"] or "").startswith(SAMPLE_NAME),
        answer=answer,
        corrected=corrected,
        base=base,
        base_answer=base_answer,
    )


@router.post("/try")
async def train_base(api: CurrentApi, model: ModelName, user_id: str = "") -> Response:
    run = await run_behind(api, model)
    if run and not await _base_run(api, run):
        own = {"dataset_id": run["dataset_id"], "method": "mf", "name": "Base model"}
        await api.send("POST", "/runs", json=run["spec"] | own)
    return go_to("/try", model=model, user_id=user_id)
