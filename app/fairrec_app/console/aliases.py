"""An alias's page, which shows whether it is healthy, and the changes that are made there."""

from typing import Literal

from fastapi import Request, Response

from fairrec_app.console.api import AliasName, CurrentApi, Id
from fairrec_app.console.fields import BadField, read_all, write_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.health import health_of
from fairrec_app.console.pages import go_to, render
from fairrec_app.console.posted import Typed
from fairrec_app.refreshing import Schedule

router = console_router()

MOST_SHOWN = 10
"""Of an alias's latest checks and refreshes. The plot reaches further back."""
_MONITOR = ("cron", "timezone", "keep_days", "max_per_hour", "false_alarm_rate")


@router.get("/aliases")
async def list_aliases(request: Request, api: CurrentApi) -> Response:
    if not request.scope["caller"].may("review"):
        return await render(request, "score_only.html")
    page = await api.page("/aliases")
    runs = await api.find_each("runs", (alias["run_id"] for alias in page["items"]))
    healths = [
        health_of(alias, bool(await api.find(f"/aliases/{alias['name']}/monitor")))
        for alias in page["items"]
    ]
    return await render(request, "aliases.html", page=page, runs=runs, healths=healths)


@router.get("/aliases/{name}")
async def show_alias(request: Request, api: CurrentApi, name: AliasName) -> Response:
    here = f"/aliases/{name}"
    monitor = await api.find(f"{here}/monitor")
    refreshes = (await api.get(f"{here}/refreshes", limit=MOST_SHOWN))["items"]
    checks = await api.find(f"{here}/checks?limit={MOST_SHOWN}")
    # Read last, so that it reflects each of those jobs that the page shows as ended.
    alias, history = await api.get(here), await api.page(f"{here}/history")
    with_runs = [alias, alias["rollback_to"], *history["items"], *refreshes]
    run_ids = filter(None, (each["run_id"] for each in with_runs if each))
    return await render(
        request,
        "alias.html",
        write_all(alias["schedule"] or {"cron": "@weekly"}, "schedule.")
        | write_all(monitor or {"cron": "@daily"}, "monitor."),
        alias=alias,
        health=health_of(alias, bool(monitor)),
        page=history,
        monitor=monitor,
        checks=checks["items"] if checks else [],
        refreshes=refreshes,
        runs=await api.find_each("runs", run_ids),
        unavailable=await api.find(f"{here}/unavailable"),
    )


@router.post("/aliases/{name}/schedule")
async def set_schedule(api: CurrentApi, name: AliasName, form: Typed) -> Response:
    schedule = read_all(form, *Schedule.model_fields, prefix="schedule.")
    await api.send("PUT", f"/aliases/{name}/schedule", json=schedule)
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/monitor")
async def set_monitor(api: CurrentApi, name: AliasName, form: Typed) -> Response:
    monitor = {"cron": None} | read_all(form, *_MONITOR, prefix="monitor.")
    await api.send("PUT", f"/aliases/{name}/monitor", json=monitor)
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/{what}/stop")
async def stop(api: CurrentApi, name: AliasName, what: Literal["schedule", "monitor"]) -> Response:
    await api.send("DELETE", f"/aliases/{name}/{what}")
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/{what}/start")
async def start(api: CurrentApi, name: AliasName, what: Literal["refreshes", "checks"]) -> Response:
    await api.send("POST", f"/aliases/{name}/{what}")
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/refreshes/{id}/cancel")
async def cancel_refresh(api: CurrentApi, name: AliasName, id: Id) -> Response:
    await api.send("POST", f"/refreshes/{id}/cancel")
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/rollback")
async def roll_back(api: CurrentApi, name: AliasName, form: Typed) -> Response:
    rollback = read_all(form, "reason", "expect_run_id")
    await api.send("POST", f"/aliases/{name}/rollback", json=rollback)
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/unavailable")
async def change_unavailable(api: CurrentApi, name: AliasName, form: Typed) -> Response:
    await api.send("PATCH", f"/aliases/{name}/unavailable", json=read_all(form, "add", "remove"))
    return go_to(f"/aliases/{name}")


@router.post("/aliases/{name}/delete")
async def delete_alias(api: CurrentApi, name: AliasName, form: Typed) -> Response:
    """Applications that ask the alias would stop working, so its name must be typed."""
    if form.get("confirmation", "").strip() != name:
        raise BadField("confirmation", f"type {name} to delete it.")
    await api.send("DELETE", f"/aliases/{name}")
    return go_to("/aliases")
