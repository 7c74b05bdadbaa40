"""A slot keeps one trainer process alive, renews the lease of its job, and enforces the limits."""

import os
import threading
import time
from contextlib import suppress

from sqlalchemy import select

from fairrec_app.logs import log, request_id
from fairrec_app.problems import DATABASE_DOWN
from fairrec_app.processes import HEARTBEAT, WatchedProcess
from fairrec_app.settings import settings
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import empty_trash
from fairrec_app.store.jobs import Job
from fairrec_worker import outcome as outcomes
from fairrec_worker.devices import Share
from fairrec_worker.outcome import Claim, Outcome, settle


class Slot:
    def __init__(self, worker_id: str, number: int, share: Share) -> None:
        self.share = share
        self._worker_id, self._name = worker_id, f"{share.queues[0]}{number}"
        self._trainer: WatchedProcess | None = None

    @property
    def claim(self) -> Claim | None:
        """What the trainer is working on."""
        told = self._trainer and self._trainer.told
        return Claim(*told) if told else None

    def run(self, stopping: threading.Event) -> None:
        """Replace the trainer whenever it ends. On stopping, put its job back in the queue."""
        warm_handler = "datasets" if "data" in self.share.queues else "runs"
        arguments = self._worker_id, self._name, ",".join(self.share.queues), warm_handler
        while not stopping.is_set():
            env = os.environ | self.share.environment
            self._trainer = trainer = WatchedProcess("fairrec_worker.trainer", *arguments, env=env)
            judged, outcome = self._supervise(trainer, stopping)
            trainer.stop(patience=0)
            claim, self._trainer = self.claim, None
            if claim:  # It may have gone on to another job before it was stopped.
                self._settle(claim, outcome if judged in (claim, None) else outcomes.INTERRUPTED)

    def _supervise(
        self, trainer: WatchedProcess, stopping: threading.Event
    ) -> tuple[Claim | None, Outcome]:
        """Watch the trainer until it ends or must be ended. Returns the job at fault, if any,
        and why."""
        watched, deadline, owned = None, 0.0, True
        memory_limit = settings().job_memory_limit
        while not stopping.wait(HEARTBEAT):
            if (status := trainer.process.poll()) is not None:
                return None, outcomes.WORKER_LOST if trainer.froze else outcomes.of_exit(status)
            if (claim := self.claim) != watched:
                watched, deadline, owned = claim, time.monotonic() + settings().job_time_limit, True
            if claim is None:
                continue
            if not owned:  # A trainer that noticed by itself has had one beat to say so.
                return claim, outcomes.INTERRUPTED
            if time.monotonic() > deadline:
                return claim, outcomes.TIMED_OUT
            if memory_limit and trainer.memory > memory_limit:
                return claim, outcomes.OUT_OF_MEMORY
            with suppress(*DATABASE_DOWN):
                owned = _renew(claim)
        return None, outcomes.INTERRUPTED

    def _settle(self, claim: Claim, outcome: Outcome) -> None:
        request_id.set(claim.request_id)
        try:
            settle(claim, outcome)
            empty_trash()
        except Exception as error:  # the job comes back when its lease has run out
            log("job not settled", error, job_id=claim.job_id)
        request_id.set(None)


def _renew(claim: Claim) -> bool:
    """Whether the job is still this attempt's, to work on or because it has just succeeded."""
    done = select(Job.id).filter_by(id=claim.job_id, attempt=claim.attempt, state="succeeded")
    with transaction() as session:
        return lifecycle.renew(session, claim.held) or bool(session.scalar(done))
