"""Hand queued jobs to Celery. Each is a task that is named after its kind and carries its id.

The job's row in the database decides what happens. A lost message is published again, and a
duplicate message finds nothing to claim.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from sqlalchemy import ColumnElement, func, select, update

from fairrec_app.broker import celery
from fairrec_app.logs import log
from fairrec_app.store.database import Clock, transaction
from fairrec_app.store.jobs import IS_READY, NORMAL, Job, Queue

BATCH = 100
IN_TRANSIT = 3
"""For this many seconds after publishing, a message that is not in the broker may yet arrive."""
PRIORITY_STEP = 3
"""On Redis, Celery's priorities differ only if they are this far apart."""

_publisher = ThreadPoolExecutor(1, "publisher")
_asked = threading.Event()


def task_name(kind: str) -> str:
    return f"fairrec.{kind}"


def publish_soon() -> None:
    """Publish in the background, so that no request waits for the broker. If that fails, Celery
    Beat publishes the jobs later."""
    if not _asked.is_set():
        _asked.set()
        _publisher.submit(_publish_if_possible)


def _publish_if_possible() -> None:
    _asked.clear()
    try:
        publish_new()
    except Exception as error:
        log("jobs not published yet", cause=type(error).__name__)


def publish_new() -> None:
    while _publish(IS_READY & ~Job.published & (Job.publish_at <= Clock()), BATCH) == BATCH:
        pass


def publish_lost() -> None:
    """Publish again as many messages as are missing from the broker.

    This keeps each queue as long as the real backlog, by which operators scale their workers. A
    consumer loses the message that was next in line, so the first jobs are published again. If that
    guess is wrong, the queue is short again once the duplicate has been taken.
    """
    for queue in get_args(Queue):
        with celery().pool.acquire(block=True) as connection:
            held = celery().amqp.queues[queue](connection.default_channel).queue_declare()
        sent = IS_READY & (Job.queue == queue) & Job.published
        sent &= Job.publish_at < Clock() - IN_TRANSIT
        with transaction() as session:
            lost = (session.scalar(select(func.count()).where(sent)) or 0) - held.message_count
        if lost > 0:
            log("publishing again", queue=queue, jobs=_publish(sent, lost))


def _publish(which: ColumnElement[bool], limit: int) -> int:
    """Publish the first of these jobs. Of two publishers, the one that marks a job sends it."""
    first = select(Job.id).where(which).order_by(Job.priority, Job.created_at, Job.id).limit(limit)
    with transaction() as session:
        if not (ids := session.scalars(first.with_for_update(skip_locked=True)).all()):
            return 0
        mark = update(Job).where(which, Job.id.in_(ids)).values(published=True, publish_at=Clock())
        marked = session.execute(
            mark.returning(Job.id, Job.kind, Job.queue, Job.priority),
            execution_options={"synchronize_session": False},
        )
        jobs = {job.id: job for job in marked}
    for job in (jobs[id] for id in ids if id in jobs):
        priority = PRIORITY_STEP * (job.priority - NORMAL)
        celery().send_task(task_name(job.kind), [job.id], queue=job.queue, priority=priority)
    return len(jobs)
