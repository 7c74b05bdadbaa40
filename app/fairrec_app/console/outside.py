"""Correcting another system's model, and trying the correction on a list."""

from fastapi import Request, Response
from pydantic import FiniteFloat, TypeAdapter

from fairrec_app.console.api import CurrentApi, Json, ModelName
from fairrec_app.console.fields import BadField, Values
from fairrec_app.console.formats import lines_of
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import render
from fairrec_app.console.posted import Typed, Upload
from fairrec_app.console.settings_forms import OUTSIDE_RUN
from fairrec_app.routing import IdFilter
from fairrec_app.settings import settings

router = console_router()

_FINITE = TypeAdapter(FiniteFloat)


@router.get("/runs/outside")
async def outside_form(
    request: Request, api: CurrentApi, dataset_id: IdFilter = None, again: IdFilter = None
) -> Response:
    return await OUTSIDE_RUN.show(request, api, dataset_id, again)


@router.post("/runs/outside", max_body_size=int(settings().max_upload_size))
async def start_outside(api: CurrentApi, form: Upload, dataset_id: IdFilter = None) -> Response:
    return await OUTSIDE_RUN.start_with_scores(api, "/runs/outside", form, dataset_id)


@router.get("/rerank")
async def rerank_form(request: Request, api: CurrentApi, model: ModelName) -> Response:
    request.scope["caller"].require("score")
    run = await api.find(f"/runs/{model}")
    return await render(request, "rerank.html", model=model, job=run, answer=None)


@router.post("/rerank")
async def try_rerank(request: Request, api: CurrentApi, model: ModelName, form: Typed) -> Response:
    sent = _candidates(form)
    body = {"lists": [{"user_id": form.get("user_id", ""), "items": sent}]}
    [answer] = (await api.call("POST", f"/models/{model}/rerank", json=body))["results"]
    ranked = sorted(sent, key=lambda each: -each.get("score", 0))
    before = {each["item_id"]: place for place, each in enumerate(ranked, 1)}
    run = await api.find(f"/runs/{model}")
    shown = {"answer": answer, "before": before, "has_scores": "score" in ranked[0]}
    return await render(request, "rerank.html", form, model=model, job=run, **shown)


def _candidates(form: Values) -> list[Json]:
    candidates: list[Json] = [{"item_id": id} for id in lines_of(form.get("items", ""))]
    try:
        if numbers := lines_of(form.get("scores", "")):
            for candidate, number in zip(candidates, numbers, strict=True):
                candidate["score"] = _FINITE.validate_python(number)
    except ValueError:
        cause = "give one such as 0.25 for each candidate, or leave them all out."
        raise BadField("scores", cause) from None
    return candidates
