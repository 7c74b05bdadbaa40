"""The worker's main process: its slots, its Beat, and the node that does the periodic work."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import delete

from fairrec_app.broker import celery
from fairrec_app.dispatch import publish_soon
from fairrec_app.gpus import find_gpus
from fairrec_app.logs import log
from fairrec_app.problems import DATABASE_DOWN
from fairrec_app.settings import settings
from fairrec_app.store.database import Clock, new_id, transaction
from fairrec_app.store.files import empty_trash, is_full
from fairrec_app.store.monitor import expire_served
from fairrec_app.store.workers import Worker
from fairrec_worker import upkeep
from fairrec_worker.devices import share_out
from fairrec_worker.node import run_node
from fairrec_worker.slot import Slot
from fairrec_worker.timetables import start_due_tasks

REPORT_EVERY = 1.0


class Supervisor:
    def __init__(self, slots: int | None, threads: int | None, stopping: threading.Event) -> None:
        self.id = new_id("worker")
        self.stopping = stopping
        self.failed = False
        self.shares = share_out(list(find_gpus()), slots, threads)
        self.slots = [Slot(self.id, number, share) for number, share in enumerate(self.shares, 1)]

    def run(self) -> None:
        """Work until `stopping` is set, then put what is running back in its queue."""
        log("worker started", worker_id=self.id)
        slots = [self._start(partial(slot.run, self.stopping)) for slot in self.slots]
        self._start_upkeep()
        while not self.stopping.is_set():
            try:
                with transaction() as session:
                    session.merge(self._row())
            except Exception as error:
                log("reporting in failed", cause=type(error).__name__)
            if settings().embedded and is_full(settings().home):
                with suppress(*DATABASE_DOWN):  # Beat cannot send the message that would do it
                    empty_trash()
            self.stopping.wait(REPORT_EVERY)
        for slot in slots:
            slot.join()
        with transaction() as session:
            session.execute(delete(Worker).where(Worker.id == self.id))
        log("worker stopped", worker_id=self.id)

    def _start_upkeep(self) -> None:
        def expire_leases() -> None:
            upkeep.expire_leases([claim.job_id for slot in self.slots if (claim := slot.claim)])

        upkeep.schedule("publish_jobs", 2, upkeep.publish_jobs)
        upkeep.schedule("expire_leases", 2, expire_leases)
        upkeep.schedule("tidy", 2, upkeep.tidy)
        upkeep.schedule("start_due_tasks", 2, start_due_tasks)
        upkeep.schedule("expire_served", 5, expire_served)
        celery().finalize()
        threads = len(celery().conf.beat_schedule) + 1
        self._start(partial(run_node, f"upkeep.{self.id}", [upkeep.QUEUE], threads))
        self._start(upkeep.run_beat)
        publish_soon()

    def _start(self, part: Callable[[], None]) -> threading.Thread:
        """Run a part that the worker cannot do without: when it ends, the worker stops."""

        def run() -> None:
            try:
                part()
            except Exception as error:
                log("worker failed", error)
            self.failed |= not self.stopping.is_set()
            self.stopping.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _row(self) -> Worker:
        gpus = [find_gpus()[share.gpu] for share in self.shares if share.gpu]
        return Worker(
            id=self.id,
            host=socket.gethostname(),
            pid=os.getpid(),
            devices=gpus or ["cpu"],
            gpus=len(gpus),
            slots=len(self.slots) - 1,
            threads=self.shares[0].threads,
            lease=Clock() + settings().lease_seconds,
        )
