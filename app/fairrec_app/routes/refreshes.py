"""Training an alias's model again, on request or on a schedule."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, Query
from sqlalchemy.orm import Session

from fairrec.refresh.gate import Outcome
from fairrec_app import jobs
from fairrec_app.access import Caller, record
from fairrec_app.problems import Problem
from fairrec_app.refreshing import (
    RefreshRequest,
    Schedule,
    check_refreshable,
    remove_refreshes,
    start_from_live,
    stop_steps,
)
from fairrec_app.review import shown_to
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import (
    ALIAS_PATTERN,
    AliasName,
    CurrentCaller,
    Cursor,
    Limit,
    Page,
    View,
    api_router,
    find,
    needs,
    page,
)
from fairrec_app.serving import moves
from fairrec_app.serving.targets import find_alias
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import empty_trash
from fairrec_app.store.jobs import Job
from fairrec_app.store.refreshes import SHOWN_STATE, RefreshJob
from fairrec_app.store.timetables import Timetable, clear_timetable, find_timetable, set_timetable

of_alias = api_router("/v1/aliases/{name}", "train", "Refreshes")
by_id = api_router("/v1/refreshes", "train", "Refreshes")

VERSION_SHARE = 0.2
"""The part of a refresh's progress that making the version counts for."""


class RefreshResult(View):
    run_id: str | None
    """The run that was made. Null only if the live run was replaced and deleted meanwhile."""
    promoted: bool
    outcome: Outcome
    """`reason` in one word, for programs."""
    reason: str
    """Why the run was promoted, or why the live one was kept."""


class RefreshView(JobView):
    alias: str
    scheduled: bool
    window_days: float | None
    keep: int | None
    live_run_id: str
    """The run that it starts from, and has to match."""
    dataset_id: str | None
    """The version that it trains on."""
    run_id: str | None
    """The run that it makes, as soon as that has been queued."""
    result: RefreshResult | None


class ScheduleView(View):
    cron: str
    timezone: str
    window_days: float | None
    keep: int
    next_at: datetime
    last_at: datetime | None
    """When it was last due."""


def refresh_view(refresh: RefreshJob) -> RefreshView:
    """While a refresh waits for its version or its run, it shows that job's progress."""
    view = RefreshView.model_validate(refresh)
    view.started_at = refresh.begun_at
    if view.state == "queued" and refresh.begun_at:
        view.state = "running"
    if view.state == "running" and (step_id := refresh.run_id or refresh.dataset_id):
        with transaction() as session:
            step = session.get(Job, step_id)
        done = step.progress if step else 0.0
        if refresh.run_id:
            view.stage, view.progress = "training", VERSION_SHARE + (1 - VERSION_SHARE) * done
        else:
            view.stage, view.progress = "version", VERSION_SHARE * done
        if step and refresh.waits_for:
            view.waiting_for = step.waiting_for
    return view


def schedule_view(timetable: Timetable) -> ScheduleView:
    times = {name: getattr(timetable, name) for name in ("cron", "timezone", "next_at", "last_at")}
    return ScheduleView.model_validate(times | timetable.settings)


@of_alias.post("/refreshes", status_code=202)
def create_refresh(
    name: AliasName,
    caller: CurrentCaller,
    request: Annotated[RefreshRequest | None, Body(examples=[{"window_days": 180}])] = None,
    idempotency_key: IdempotencyKey = None,
) -> RefreshView:
    """Train the alias's model again on the latest data, and promote the result if it passes its
    audit and is not clearly less accurate. The refreshes of one alias take turns."""
    request = request or RefreshRequest()
    with transaction() as session:
        alias = find_alias(session, name)
        check_refreshable(session, alias, request.window_days)
        refresh = start_from_live(RefreshJob(**dict(request)), alias, session)

    def reread_alias(session: Session) -> None:
        # If an earlier refresh has just moved the alias, that must not look like a person's move.
        start_from_live(refresh, moves.locked(session, name), session)

    same = refresh.alias_id + request.model_dump_json()
    return refresh_view(
        jobs.submit(
            refresh, caller, idempotency_key=idempotency_key, request=same, also=reread_alias
        )
    )


@of_alias.get("/refreshes", openapi_extra=needs("review"))
def list_alias_refreshes(
    name: AliasName, caller: CurrentCaller, limit: Limit = 50, cursor: Cursor = None
) -> Page[RefreshView]:
    """Newest first."""
    with transaction() as session:
        own = RefreshJob.alias_id == find_alias(session, name).id
    found = page(RefreshJob, own, limit=limit, cursor=cursor)
    views = [shown_to(caller, refresh_view(refresh)) for refresh in found.items]
    return Page(items=views, next=found.next)


@of_alias.put("/schedule")
def set_schedule(
    name: AliasName,
    request: Annotated[Schedule, Body(examples=[{"cron": "30 3 * * mon", "keep": 5}])],
    caller: CurrentCaller,
) -> ScheduleView:
    """Refresh the alias on a timetable, in place of any that it had."""
    with transaction() as session:
        alias = moves.locked(session, name)
        check_refreshable(session, alias, request.window_days)
        timetable = set_timetable(session, alias.id, "refresh", **dict(request))
        record(session, caller, "alias.schedule", name, **dict(request))
    return schedule_view(timetable)


@of_alias.get("/schedule", openapi_extra=needs("review"))
def get_schedule(name: AliasName) -> ScheduleView:
    with transaction() as session:
        timetable = find_timetable(session, find_alias(session, name).id, "refresh")
    if timetable is None:
        detail = f"`{name}` has no schedule. Set one with `PUT /v1/aliases/{name}/schedule`."
        raise Problem(404, "not_found", detail)
    return schedule_view(timetable)


@of_alias.delete("/schedule", status_code=204)
def delete_schedule(name: AliasName, caller: CurrentCaller) -> None:
    """Start no more refreshes. One that is under way goes on, unless you cancel it."""
    with transaction() as session:
        clear_timetable(session, moves.locked(session, name).id, "refresh")
        record(session, caller, "alias.unschedule", name)


@by_id.post("/{id}/cancel")
def cancel_refresh(id: str, caller: CurrentCaller) -> RefreshView:
    """Stops the work, and the run that it started. A job that has already ended stays as it is."""
    with transaction() as session:
        stop_steps(session, find(session, RefreshJob, id))
        if lifecycle.cancel(session, id):
            record(session, caller, "refresh.cancel", id)
    empty_trash()
    return refresh_view(jobs.get(RefreshJob, id))


def _remove(id: str, caller: Caller) -> None:
    with transaction() as session:
        remove_refreshes(session, caller, RefreshJob.id == find(session, RefreshJob, id).id)
    empty_trash()


async def refresh_filters(
    alias: Annotated[str | None, Query(pattern=ALIAS_PATTERN)] = None,
) -> list[lifecycle.Condition]:
    return [RefreshJob.alias == alias] if alias else []


add_job_routes(
    by_id,
    RefreshJob,
    RefreshView,
    filters=refresh_filters,
    present=refresh_view,
    shown_state=SHOWN_STATE,
    remove=_remove,
    cancellable=False,
    reviewable=True,
)

router = APIRouter()
router.include_router(of_alias)
router.include_router(by_id)
