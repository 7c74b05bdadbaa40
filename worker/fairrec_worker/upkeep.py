"""The periodic work, which Celery Beat schedules. Any number of Beats may run at once."""

import logging
import threading
from collections.abc import Callable, Collection

from celery.beat import Scheduler, Service
from sqlalchemy import delete

from fairrec_app import dispatch
from fairrec_app.broker import celery
from fairrec_app.changes import pruning
from fairrec_app.logs import log
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import empty_trash
from fairrec_app.store.jobs import Job
from fairrec_app.store.workers import IS_LIVE, Worker
from fairrec_worker.outcome import WORKER_LOST

QUEUE = "upkeep"


def publish_jobs() -> None:
    dispatch.publish_new()
    dispatch.publish_lost()


def expire_leases(own_jobs: Collection[str]) -> None:
    """Take back the jobs of silent workers. This worker knows that its own are alive."""
    with transaction() as session:
        if lost := set(lifecycle.expired(session)).difference(own_jobs):
            lifecycle.requeue(session, Job.id.in_(lost), WORKER_LOST.error)
            log("leases expired", job_ids=sorted(lost))


def tidy() -> None:
    empty_trash()
    with transaction() as session:
        session.execute(delete(Worker).where(~IS_LIVE))
    pruning.prune()


def schedule(name: str, seconds: float, work: Callable[[], None]) -> None:
    """Make `work` a task that Beat sends this often. It must be safe to repeat."""
    under_way = threading.Lock()

    def task() -> None:
        if not under_way.acquire(blocking=False):  # a slow one must not take the others' threads
            return
        try:
            work()
        except Exception as error:
            log("upkeep failed", task=name, cause=type(error).__name__)
        finally:
            under_way.release()

    full_name = dispatch.task_name(name)
    celery().task(task, name=full_name, queue=QUEUE, send_events=False)
    celery().conf.beat_schedule[name] = {"task": full_name, "schedule": seconds}


def run_beat() -> None:
    # It would log a trace for each task while the broker is down, which the nodes report already.
    logging.getLogger("celery.beat").setLevel(logging.CRITICAL)
    Service(celery(), max_interval=1, scheduler_cls=Scheduler).start()
