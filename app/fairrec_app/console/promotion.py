"""Putting a run behind an alias."""

import re

from fastapi import Request, Response
from pydantic import RootModel

from fairrec_app.console.api import CurrentApi, Id
from fairrec_app.console.fields import BadField, Values, read_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, render
from fairrec_app.console.posted import Typed
from fairrec_app.problems import Problem
from fairrec_app.routes.runs import RunView
from fairrec_app.routing import ALIAS_PATTERN
from fairrec_app.serving.approval import objection
from fairrec_app.serving.targets import is_id
from fairrec_app.uploads import parse_field

router = console_router()


@router.get("/runs/{id}/promote")
async def promotion_form(request: Request, api: CurrentApi, id: Id) -> Response:
    request.scope["caller"].require("train")
    run = RunView.model_validate(await api.get(f"/runs/{id}"))
    if not run.result:
        raise Problem(409, "run_not_ready", "Only a run that has finished can be promoted.")
    aliases = await api.all("/aliases")
    covers = run.result.decisive.covers
    values = {"serves": covers or "lists scores"} | ({} if aliases else {"new_alias": "production"})
    return await render(
        request,
        "promote.html",
        values,
        job=run,
        aliases=aliases,
        served=await api.find_each("runs", (alias["run_id"] for alias in aliases)),
        serving={alias["name"]: alias["run_id"] for alias in aliases},
        needs_reason=bool(objection(run.result, [covers] if covers else [])),
    )


@router.post("/runs/{id}/promote")
async def promote(api: CurrentApi, id: Id, form: Typed) -> Response:
    name, expected = _alias_and_its_run(form)
    promotion = read_all(form, "serves", "reason") | {"run_id": id, "expect_run_id": expected}
    await api.send("PUT", f"/aliases/{name}", json=promotion)
    return go_to(f"/aliases/{name}")


def _alias_and_its_run(form: Values) -> tuple[str, str]:
    """The alias, and the run that the form showed it to serve. A new alias has none."""
    serving = parse_field(RootModel[dict[str, str]], "serving", form.get("serving")).root
    chosen, new = form.get("alias"), form.get("new_alias", "").strip()
    if chosen and new:
        raise BadField("new_alias", f"clear it to move {chosen}, or choose “A new alias”.")
    if chosen in serving and re.fullmatch(ALIAS_PATTERN, chosen):
        return chosen, serving[chosen]
    if not new:
        raise BadField("new_alias", "type one, or choose an alias that exists.")
    if not re.fullmatch(ALIAS_PATTERN, new) or is_id(new):
        cause = "use up to 64 letters, digits, dots, dashes and underscores, and no spaces."
        raise BadField("new_alias", f"{cause} Start with a letter or a digit.")
    if new in serving:
        raise BadField("new_alias", f"{new} exists. Choose it above, where you see what it serves.")
    return new, ""
