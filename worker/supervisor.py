"""The worker's main process: its slots, the Celery task that fills them, and the sweeper."""

import os
import socket
import threading
from itertools import count

from sqlalchemy import delete

from app import broker
from app.logs import log
from app.settings import settings
from app.store import lifecycle
from app.store.database import Clock, new_id, transaction
from app.store.files import empty_trash
from app.store.jobs import Job, Queue
from app.store.workers import IS_LIVE, Worker
from worker.devices import default_threads, find_gpus, trainer_environment
from worker.outcome import WORKER_LOST
from worker.slot import Slot

SWEEP_EVERY = 1.0


class Supervisor:
    def __init__(self, slots: int | None, threads: int | None, stopping: threading.Event) -> None:
        self.id = new_id("worker")
        self.stopping = stopping
        self.gpus = find_gpus()
        training = slots or len(self.gpus) or 1
        self.threads = threads or default_threads(training)
        # One job for each GPU: slots beyond them train on the CPU.
        gpus = [*self.gpus, *[""] * training][:training]
        self.slots = [self._slot(["gpu", "cpu"] if gpu else ["cpu"], gpu) for gpu in gpus]
        self.slots.append(self._slot(["data"]))

    def _slot(self, queues: list[Queue], gpu: str = "") -> Slot:
        return Slot(self.id, queues, trainer_environment(self.threads, gpu), self.stopping)

    def run(self) -> None:
        """Work until `stopping` is set, then put what is running back in its queue."""
        log("worker started", worker_id=self.id, threads=self.threads)
        threading.Thread(target=self._consume, daemon=True).start()
        threading.Thread(target=self._tidy, daemon=True).start()
        while not self.stopping.is_set():
            try:
                self._sweep()
            except Exception as error:
                log("sweep failed", cause=type(error).__name__)
            self.stopping.wait(SWEEP_EVERY)
        for slot in self.slots:
            slot.close()
        with transaction() as session:
            session.execute(delete(Worker).where(Worker.id == self.id))
        log("worker stopped", worker_id=self.id)

    def run_jobs(self, queue: Queue) -> None:
        """The Celery task. A slot that is busy will look for more work by itself."""
        any(slot.drain() for slot in self.slots if queue in slot.queues)

    def _consume(self) -> None:
        celery = broker.celery()
        celery.task(name=broker.TASK)(lambda queue: self.run_jobs(queue))
        celery.WorkController(
            hostname=f"{self.id}@{socket.gethostname()}",
            pool_cls="threads",
            concurrency=len(self.slots) + 1,  # a spare, so that no message waits for a thread
            queues=sorted({queue for slot in self.slots for queue in slot.queues}),
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()

    def _sweep(self) -> None:
        """Report in, take back the jobs of dead workers, and start any whose message was lost."""
        own = [slot.job_id for slot in self.slots if slot.job_id]
        with transaction() as session:
            session.merge(self._row())
        with transaction() as session:
            expired = (Job.lease < Clock()) & Job.id.not_in(own)
            for job in lifecycle.requeue(session, expired, WORKER_LOST.error):
                log("job requeued", job_id=job.id, attempt=job.attempt)
        for slot in self.slots:
            with transaction() as session:
                idle = not slot.busy.locked() and lifecycle.next_in_line(session, slot.queues)
            if idle:
                threading.Thread(target=slot.drain, daemon=True).start()

    def _tidy(self) -> None:
        """Apart from the sweep, which a slow file store must not hold up."""
        for tick in count():
            try:
                empty_trash()
                if tick % 30 == 0:
                    with transaction() as session:
                        session.execute(delete(Worker).where(~IS_LIVE))
                    if settings().embedded:
                        broker.forget_consumed_messages()
            except Exception as error:
                log("tidying failed", cause=type(error).__name__)
            if self.stopping.wait(2 * SWEEP_EVERY):
                return

    def _row(self) -> Worker:
        return Worker(
            id=self.id,
            host=socket.gethostname(),
            pid=os.getpid(),
            devices=list(self.gpus.values()) or ["cpu"],
            gpus=len(self.gpus),
            slots=len(self.slots) - 1,
            threads=self.threads,
            lease=Clock() + settings().lease_seconds,
        )
