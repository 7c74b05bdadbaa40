"""The list, get, cancel and delete routes of every kind of job."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request
from pydantic import BaseModel
from sqlalchemy import SQLColumnExpression
from starlette.concurrency import run_in_threadpool

from fairrec_app import jobs
from fairrec_app.access import Caller
from fairrec_app.review import shown_to
from fairrec_app.routing import CurrentCaller, Cursor, Limit, Page, View, needs, page
from fairrec_app.serving.moves import require_unneeded
from fairrec_app.store.jobs import UNFINISHED, Job, State
from fairrec_app.store.lifecycle import Condition
from fairrec_app.waiting import waits

IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="Makes a retry safe: the same key gives the same job."),
]
Wait = Annotated[
    float, Query(ge=0, le=60, description="Hold the reply until the job ends, up to these seconds.")
]
Force = Annotated[bool, Query(description="Delete it even if an alias's next rollback needs it.")]


class JobError(BaseModel):
    code: str
    detail: str


class JobView(View):
    id: str
    state: State
    progress: float
    """From 0 to 1."""
    stage: str | None
    """What a running job is doing."""
    waiting_for: str | None
    """Set while no live worker can take the job, or while it waits for another to end."""
    error: JobError | None
    attempt: int
    """How often a worker has started it."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


async def _no_filters() -> list[Condition]:
    return []


def add_job_routes(
    router: APIRouter,
    table: type[Job],
    view: type[JobView],
    *,
    filters: Callable[..., Any] = _no_filters,
    present: Callable[[Any], Any] = lambda job: job,
    shown_state: SQLColumnExpression[Any] = Job.state,
    remove: Callable[[str, Caller], None] | None = None,
    cancellable: bool = True,
    deletable: bool = True,
    reviewable: bool = False,
    holds_models: bool = False,
) -> None:
    """`filters` is a dependency that gives SQL conditions; `present` makes a row into a view.

    Where `present` changes the state, `shown_state` does the same in SQL.
    A `review` key may read a `reviewable` job. One that `holds_models` may be needed by a rollback.
    """
    reading = needs("review") if reviewable else None

    def show(job: Job, caller: Caller) -> JobView:
        return shown_to(caller, view.model_validate(present(job)))

    kind, plural = table.__mapper_args__["polymorphic_identity"], table.__tablename__

    @router.get("", name=f"list_{plural}", response_model=Page[view], openapi_extra=reading)  # type: ignore[valid-type]
    def list_jobs(
        caller: CurrentCaller,
        where: Annotated[list[Condition], Depends(filters)],
        state: State | None = None,
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> Page[Any]:
        """Newest first."""
        where = [*where, shown_state == state] if state else where
        found = page(table, *where, limit=limit, cursor=cursor)
        return Page(items=[show(job, caller) for job in found.items], next=found.next)

    async def ended(id: str, request: Request, wait: Wait = 0) -> Job:
        job = await run_in_threadpool(jobs.get, table, id)
        if not wait or job.state not in UNFINISHED:
            return job
        await waits.until_ended(id, wait, request)
        return await run_in_threadpool(jobs.get, table, id)

    @router.get("/{id}", name=f"get_{kind}", response_model=view, openapi_extra=reading)
    def get_job(job: Annotated[Job, Depends(ended)], caller: CurrentCaller) -> Any:
        return show(job, caller)

    def cancel_job(id: str, caller: CurrentCaller) -> Any:
        """Stops the work. A job that has already ended stays as it is."""
        return present(jobs.cancel(table, id, caller))

    if cancellable:
        router.post("/{id}/cancel", name=f"cancel_{kind}", response_model=view)(cancel_job)

    def spare_rollbacks(id: str, force: Force = False) -> None:
        if not force:
            require_unneeded(table, id)

    checks = [Depends(spare_rollbacks)] if holds_models else []

    def delete_job(id: str, caller: CurrentCaller) -> None:
        """Stops the work, and frees the files."""
        if remove:
            remove(id, caller)
        else:
            jobs.remove(table, id, caller)

    if deletable:
        router.delete("/{id}", name=f"delete_{kind}", status_code=204, dependencies=checks)(
            delete_job
        )
