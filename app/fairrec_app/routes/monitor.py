"""What an alias really served, and the checks of it."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Body, Query, Response
from prometheus_client import REGISTRY
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairrec.monitoring.results import FALSE_ALARM_RATE
from fairrec.spec import Settings
from fairrec_app import checks, jobs
from fairrec_app.access import record
from fairrec_app.check_gauges import CheckCollector
from fairrec_app.cron import Cron, TimeZone
from fairrec_app.problems import Problem
from fairrec_app.review import shown_to
from fairrec_app.routes.audits import AuditView
from fairrec_app.routes.jobs import IdempotencyKey
from fairrec_app.routing import (
    AliasName,
    CurrentCaller,
    Cursor,
    Limit,
    Page,
    View,
    api_router,
    needs,
    page,
)
from fairrec_app.serving import moves
from fairrec_app.serving.recording import recorder
from fairrec_app.serving.targets import find_alias
from fairrec_app.store.aliases import Alias
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.database import transaction
from fairrec_app.store.monitor import Monitor, ServedBatch, ask_for_flush, unexpired
from fairrec_app.store.timetables import clear_timetable, find_timetable, set_timetable
lazy from fairrec.plots import check_series

router = api_router("/v1/aliases/{name}", "train", "Monitor")
router.lifespan_context = recorder.running
REGISTRY.register(CheckCollector())


class MonitorSettings(Settings):
    cron: Cron | None = "@daily"
    """When to check, as for a schedule. With null, it is checked only on request."""
    timezone: TimeZone = "UTC"
    keep_days: float = Field(30, gt=0, le=3650)
    """How long the recorded lists and scores are kept. The checks' figures stay."""
    max_per_hour: int = Field(100_000, ge=100, le=10_000_000)
    """Above so many lists in an hour, each API process records a random sample of about that
    size. Scores are counted apart, in the same way."""
    false_alarm_rate: float = Field(FALSE_ALARM_RATE, ge=1e-9, le=0.05)
    """The greatest chance that one check fails an alias that meets its requirements."""


class MonitorView(MonitorSettings, View):
    created_at: datetime
    next_at: datetime | None
    """When the next check is due."""
    recorded: int
    """The lists and scores that are stored. The last seconds' may still be in memory."""
    stored_bytes: int


def _monitor_of(session: Session, alias: Alias, status: int = 404) -> Monitor:
    if (monitor := session.get(Monitor, alias.id)) is None:
        detail = (
            f"`{alias.name}` has no monitor, so nothing that it serves is recorded. "
            f"Turn it on with `PUT /v1/aliases/{alias.name}/monitor`."
        )
        raise Problem(status, "not_monitored", detail)
    return monitor


def _view(session: Session, monitor: Monitor) -> MonitorView:
    timetable = find_timetable(session, monitor.alias_id, "check")
    totals = select(func.sum(ServedBatch.recorded), func.sum(func.length(ServedBatch.rows)))
    recorded, size = session.execute(totals.where(unexpired(monitor))).one()
    return MonitorView(
        cron=timetable.cron if timetable else None,
        timezone=timetable.timezone if timetable else "UTC",
        keep_days=monitor.keep_days,
        max_per_hour=monitor.max_per_hour,
        false_alarm_rate=monitor.false_alarm_rate,
        created_at=monitor.created_at,
        next_at=datetime.fromtimestamp(timetable.next_at, UTC) if timetable else None,
        recorded=recorded or 0,
        stored_bytes=size or 0,
    )


@router.put("/monitor")
def set_monitor(
    name: AliasName,
    request: Annotated[MonitorSettings, Body(examples=[{"cron": "0 6 * * *", "keep_days": 30}])],
    caller: CurrentCaller,
) -> MonitorView:
    """Record what the alias serves from the time of the reply, and check it on a timetable."""
    with moves.changing() as session:
        alias = moves.locked(session, name)
        kept = request.model_dump(exclude={"cron", "timezone"})
        monitor = session.merge(Monitor(alias_id=alias.id, **kept))
        if request.cron:
            set_timetable(session, alias.id, "check", request.cron, request.timezone)
        else:
            clear_timetable(session, alias.id, "check")
        record(session, caller, "alias.monitor", name, **request.model_dump())
        session.flush()
        return _view(session, monitor)


@router.get("/monitor", openapi_extra=needs("review"))
def get_monitor(name: AliasName) -> MonitorView:
    with transaction() as session:
        return _view(session, _monitor_of(session, find_alias(session, name)))


@router.delete("/monitor", status_code=204)
def delete_monitor(name: AliasName, caller: CurrentCaller) -> None:
    """Stop recording, and delete what has been recorded. The checks stay."""
    with moves.changing() as session:
        alias = moves.locked(session, name)
        session.delete(_monitor_of(session, alias))
        clear_timetable(session, alias.id, "check")
        record(session, caller, "alias.monitor.delete", name)


@router.post("/checks", status_code=202)
def create_check(
    name: AliasName, caller: CurrentCaller, idempotency_key: IdempotencyKey = None
) -> AuditView:
    """Audit what the alias has served since the last check, by its live run's requirements.

    The reply is an audit: follow it, and get its report, under `/v1/audits`.
    """
    with transaction() as session:
        alias = find_alias(session, name)
        _monitor_of(session, alias, 409)
        check = checks.new_check(session, alias)
    recorder.write(everything=True)

    def flush_the_others(session: Session) -> None:
        if not ask_for_flush(session, Monitor.alias_id == alias.id):
            raise Problem(409, "not_monitored", f"The monitor of `{name}` was just turned off.")

    check = jobs.submit(
        check, caller, idempotency_key=idempotency_key, request=alias.id, also=flush_the_others
    )
    return AuditView.model_validate(check)


@router.get("/checks", openapi_extra=needs("review"))
def list_checks(
    name: AliasName, caller: CurrentCaller, limit: Limit = 50, cursor: Cursor = None
) -> Page[AuditView]:
    """The series, newest first."""
    with transaction() as session:
        own = AuditJob.alias_id == find_alias(session, name).id
    found = page(AuditJob, own, limit=limit, cursor=cursor)
    views = [shown_to(caller, AuditView.model_validate(check)) for check in found.items]
    return Page(items=views, next=found.next)


@router.get(
    "/checks/plot",
    response_class=Response,
    responses={200: {"content": {"image/svg+xml": {}}}},
    openapi_extra=needs("review"),
)
def get_checks_plot(
    name: AliasName,
    limit: Annotated[int, Query(ge=1, le=1000, description="How many of the latest.")] = 90,
) -> Response:
    """Each requirement's figure over time, with its interval, its bound and the verdicts."""
    with transaction() as session:
        found = checks.series(session, find_alias(session, name), limit)
    points = [(check.created_at, checks.summary_of(check)) for check in reversed(found)]
    svg = check_series(points, title=f"Checks of {name}")
    headers = {"Content-Security-Policy": "default-src 'none'"}
    return Response(svg, media_type="image/svg+xml", headers=headers)
