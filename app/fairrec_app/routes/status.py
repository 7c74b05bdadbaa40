"""Health, metrics and the list of workers."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairrec_app.problems import DATABASE_DOWN, Problem
from fairrec_app.reach import reachable
from fairrec_app.routing import Page, View, api_router, needs
from fairrec_app.settings import settings
from fairrec_app.store.database import transaction
from fairrec_app.store.files import is_full, is_local, storage
from fairrec_app.store.jobs import IS_READY, Job, Queue
from fairrec_app.store.workers import IS_LIVE, Worker

open_router = APIRouter(tags=["Status"])
router = api_router("", "train", "Status")

PATIENCE = 5

_prober = ThreadPoolExecutor(1, "readiness")


class Health(View):
    status: str = "ok"


class WorkerView(View):
    id: str
    host: str
    pid: int
    devices: list[str]
    """`cpu`, or the name of each GPU."""
    slots: int
    """How many runs it trains at once."""
    threads: int
    """For each of those runs."""
    jobs: list[str] = []  # noqa: RUF012
    """What it is working on, of the jobs that the key reaches."""


@open_router.get("/healthz")
async def check_health() -> Health:
    """The process is alive."""
    return Health()


@open_router.get("/readyz")
async def check_readiness() -> Health:
    """The database and the file store answer and have room. Scoring needs no broker."""
    try:
        # On a thread of its own: behind a frozen database, the shared ones are soon all taken.
        async with asyncio.timeout(PATIENCE):
            await asyncio.get_running_loop().run_in_executor(_prober, _probe)
    except TimeoutError:
        detail = f"The database or the file store has not answered for {PATIENCE} s."
        raise Problem(503, "not_ready", detail, {"Retry-After": "2"}) from None
    return Health()


def _probe() -> None:
    with transaction() as session:
        session.execute(select(Job.id).limit(1))
    try:
        (storage() / "ready").exists()
    except Exception as error:
        raise Problem(503, "storage_unavailable", "The file store cannot be reached.") from error
    if any(map(is_full, _local_folders())):
        raise Problem(503, "storage_full", "The service's disk is full. Free space.")


def _local_folders() -> list[str]:
    home = [] if settings().database_url else [str(settings().home)]
    return [*home, storage().path] if is_local(storage()) else home


@router.get("/v1/workers")
def list_workers() -> Page[WorkerView]:
    """The live workers and their devices."""
    at_work = select(Job.id, Job.worker_id).where(Job.state == "running", reachable(Job))
    with transaction() as session:
        rows = session.scalars(select(Worker).where(IS_LIVE).order_by(Worker.id))
        workers = [WorkerView.model_validate(row) for row in rows]
        running = session.execute(at_work).all()
    for worker in workers:
        worker.jobs = [id for id, worker_id in running if worker_id == worker.id]
    return Page(items=workers, next=None)


class StoreCollector(Collector):
    def describe(self) -> list[GaugeMetricFamily]:
        return []  # or registering would query the database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("fairrec_jobs", "Stored jobs.", labels=["kind", "state"])
        with suppress(*DATABASE_DOWN), transaction() as session:
            counts = select(Job.kind, Job.state, func.count()).group_by(Job.kind, Job.state)
            for kind, state, count in session.execute(counts):
                jobs.add_metric([kind, state], count)
            workers = session.scalar(select(func.count(Worker.id)).where(IS_LIVE))
            yield jobs
            yield _backlog(session)
            yield GaugeMetricFamily("fairrec_workers", "Live workers.", workers)


def _backlog(session: Session) -> GaugeMetricFamily:
    backlog = GaugeMetricFamily("fairrec_queued_jobs", "Jobs ready to start.", labels=["queue"])
    counts = dict(
        session.execute(select(Job.queue, func.count()).where(IS_READY).group_by(Job.queue)).all()
    )
    for queue in get_args(Queue):
        backlog.add_metric([queue], counts.get(queue, 0))
    return backlog


REGISTRY.register(StoreCollector())


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
    openapi_extra=needs("score"),
)
def get_metrics() -> Response:
    """For Prometheus. Request figures are this process's; job figures are the whole service's."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
