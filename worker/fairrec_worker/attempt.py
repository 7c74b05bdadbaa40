"""One attempt at a job. It gives a handler a folder, a way to report progress, and a commit that
succeeds only while this attempt still owns the job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from sqlalchemy.orm import Session
from upath import UPath

from fairrec.progress import Progress, Step
from fairrec_app.problems import DATABASE_DOWN
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import make_folder, storage
from fairrec_app.store.integrity import seal
from fairrec_app.store.jobs import Job, JobStep

REPORT_EVERY = 0.25


class Superseded(Exception):
    """The job was cancelled, deleted, postponed or given to another worker."""


class Attempt:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._held = lifecycle.held(job.id, job.attempt)
        self._steps: list[Step] = []
        self._reported_at = -REPORT_EVERY
        self._stage: str | None = None

    @cached_property
    def folder(self) -> UPath:
        """Private to this attempt. `commit` makes it the job's `folder`; else it is deleted."""
        return make_folder(storage() / self._job.attempt_path)

    def report(self, progress: Progress) -> None:
        if progress.step:
            self._steps.append(progress.step)
        if progress.stage == self._stage and time.monotonic() < self._reported_at + REPORT_EVERY:
            return
        with suppress(*DATABASE_DOWN):  # the work can go on, and the steps keep
            with transaction() as session:
                values = {"progress": progress.fraction, "stage": progress.stage}
                if not lifecycle.change(session, self._held, **values):
                    raise Superseded
                self._add_steps(session)
            self._steps.clear()
        self._reported_at, self._stage = time.monotonic(), progress.stage

    @contextmanager
    def commit(self) -> Iterator[Session]:
        """The transaction in which the job succeeds, if this attempt still owns it.

        The handler's `job` is in the session: set its results inside the block, and be brief.
        """
        checksums = seal(storage(), self._job.attempt_path) if self._job.makes_files else None
        with self.transaction() as session:
            session.add(self._job)
            self._job.checksums = checksums
            self._add_steps(session)
            yield session
            session.flush()
            lifecycle.end(session, self._held, "succeeded")

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """A transaction that commits only if this attempt still owns the job."""
        with transaction() as session:
            self.fence(session)
            yield session

    def fence(self, session: Session) -> None:
        if not lifecycle.renew(session, self._held):
            raise Superseded

    def wait_for(self, job_id: str) -> None:
        """End this attempt and start anew once that job has ended; return if it has already."""
        with transaction() as session:
            postponed = lifecycle.postpone(session, self._held, until=job_id)
        if postponed:
            raise Superseded

    def _add_steps(self, session: Session) -> None:
        session.add_all(JobStep(job_id=self._job.id, **dict(step)) for step in self._steps)
