"""The trainer process: a Celery node that does one job at a time, and tells its slot which.

python -m fairrec_worker.trainer WORKER_ID NAME QUEUE,QUEUE HANDLER_TO_IMPORT_FIRST
"""

import gc
import os
import signal
import sys
import time
from functools import partial
from importlib import import_module

import psutil
from sqlalchemy import select
from sqlalchemy.orm import with_polymorphic

from fairrec.errors import FairrecError
from fairrec_app.broker import celery
from fairrec_app.dispatch import task_name
from fairrec_app.logs import configure_logs, log, request_id
from fairrec_app.problems import Problem, as_problem
from fairrec_app.processes import HEARTBEAT, Watcher, when_parent_ends
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import empty_trash
from fairrec_app.store.jobs import Job
from fairrec_app.store.workers import IS_LIVE, Worker
from fairrec_worker.attempt import Attempt, Superseded
from fairrec_worker.node import run_node
from fairrec_worker.outcome import OUT_OF_MEMORY_STATUS, Claim, Outcome, settle

IDLE_MEMORY = 2**30
"""A trainer that has grown by more after its job is replaced, which returns the memory. Its size
at the start does not count, since torch with CUDA alone takes nearly this much."""


def run_job(worker_id: str, slot: Watcher, job_id: str, memory_limit: int) -> None:
    """The body of every job's task. What it leaves unfinished, Beat brings back."""
    outcome = Outcome()
    try:
        if claim := take(worker_id, job_id):
            slot.tell(claim)
            request_id.set(claim.request_id)
            log("job started", job_id=job_id, attempt=claim.attempt)
            try:
                settle(claim, outcome := perform(claim))
            finally:
                slot.tell(None)
            empty_trash()
            gc.collect()
    except Exception as error:
        log("task failed", error, job_id=job_id)
    request_id.set(None)
    if not outcome.healthy or psutil.Process().memory_info().rss > memory_limit:
        os._exit(0)  # before the node takes another message


def take(worker_id: str, job_id: str) -> Claim | None:
    while True:
        with transaction() as session:
            # Without its worker, nobody would renew the lease or enforce the limits.
            if session.scalar(select(Worker.id).where(IS_LIVE, Worker.id == worker_id)):
                job = lifecycle.claim(session, job_id, worker_id)
                return Claim.of(job) if job else None
        time.sleep(HEARTBEAT)


def perform(claim: Claim) -> Outcome:
    try:
        with transaction() as session:
            whole = with_polymorphic(Job, "*")
            job = session.scalar(select(whole).filter_by(id=claim.job_id, attempt=claim.attempt))
        if job is not None and job.state == "running":
            import_module(f"fairrec_worker.handlers.{job.__tablename__}").handle(job, Attempt(job))
    except Superseded:
        pass
    except FairrecError as error:
        retry = isinstance(error, Problem) and error.status == 503
        return Outcome(error.code, error.detail, retry=retry)
    except Exception as error:
        if is_out_of_memory(error):
            log("out of memory", job_id=claim.job_id)
            os._exit(OUT_OF_MEMORY_STATUS)  # the slot has the memory to record it
        problem = as_problem(error)
        # The database or the file store may come back, and an erasure may have moved a file.
        retry = problem.status == 503 or isinstance(error, FileNotFoundError)
        return Outcome(problem.code, problem.detail, retry=retry, healthy=retry)
    return Outcome()


def is_out_of_memory(error: Exception) -> bool:
    # torch raises RuntimeError when the CPU's memory runs out, and a subclass for a GPU's.
    signs = ("can't allocate memory", "out of memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def main(worker_id: str, name: str, queues: str, warm_handler: str) -> None:
    # Ctrl-C reaches the whole process group, and it is the supervisor's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    when_parent_ends(partial(os._exit, 0))
    slot = Watcher()
    configure_logs()
    import_module(f"fairrec_worker.handlers.{warm_handler}")
    memory_limit = psutil.Process().memory_info().rss + IDLE_MEMORY

    def task(job_id: str) -> None:
        run_job(worker_id, slot, job_id, memory_limit)

    for kind, mapper in Job.__mapper__.polymorphic_map.items():
        if mapper.class_.default_queue:
            celery().task(task, name=task_name(kind))
    gc.freeze()
    run_node(f"{name}.{worker_id}", queues.split(","), concurrency=1)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        log("trainer failed", error)
    os._exit(1)
