"""One erasure under way: whom it is about, and what it has done so far."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel
from sqlalchemy import Select, select, true
from sqlalchemy.orm import Session

from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.erasures import USER_IDS, ErasureJob, Receipt, Tombstone, Tombstones
from fairrec_app.store.files import discard
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_worker.attempt import Attempt


class Checkpoint(BaseModel):
    uploads_listed: bool = False
    awaited: set[str] = set()
    """Jobs that had the users' data when the erasure came by, and were left to end."""
    rewritten: dict[str, bool] = {}
    """Parts of datasets whose readers are yet to be dealt with, and whether they lost events."""
    parts: set[str] = set()
    """All the parts that it has rewritten."""


class Erasure:
    def __init__(self, job: ErasureJob, attempt: Attempt) -> None:
        self.job, self.attempt = job, attempt
        self.tombstones = Tombstones(Tombstone.erasure_id == job.id)
        self.requested: set[str] = set()
        """Empty if release 0.1.0 queued the job: its users are known only by their tombstones."""
        if file := job.uploads().get(USER_IDS):
            self.requested.update(json.loads(file.read_bytes()))
        self.found: set[str] = set()
        self.pending: set[str] = set()
        """The awaited jobs that may write something after this round has looked."""
        start = job if job.checkpoint else self._failed_predecessor() or job
        self.receipt = Receipt.model_validate(start.receipt)
        self.checkpoint = Checkpoint.model_validate(start.checkpoint or {})
        if start is not job:
            self.checkpoint.uploads_listed = False

    def begin_round(self) -> None:
        self.receipt.damaged.clear()
        unfinished = Job.id.in_(self.checkpoint.awaited) & Job.state.in_(UNFINISHED)
        with transaction() as session:
            self.pending = set(session.scalars(select(Job.id).where(unfinished)))

    @property
    def dataset_ids(self) -> Select[str]:
        """The versions that it reaches."""
        reach = DatasetJob.first_id == self.job.first_id if self.job.first_id else true()
        return select(DatasetJob.id).where(reach)

    def find(self, user_ids: Iterable[str]) -> set[str]:
        """Those of these users whom it is about."""
        wanted = self.requested or self.tombstones
        found = {user_id for user_id in user_ids if user_id in wanted}
        self.found |= found
        self.receipt.users_found = max(self.receipt.users_found, len(self.found))
        return found

    def note(self, field: str, ids: Iterable[str]) -> None:
        """Add to a list in the receipt."""
        listed: list[str] = getattr(self.receipt, field)
        listed.extend([id for id in ids if id not in listed])

    def await_jobs(self, job_ids: Iterable[str]) -> None:
        """Do not succeed before these have ended and what they stored has been erased too."""
        new = set(job_ids) - self.checkpoint.awaited
        self.checkpoint.awaited |= new
        self.pending |= new

    @contextmanager
    def step(self) -> Iterator[Session]:
        """A fenced transaction that also stores the receipt, which so survives a crash."""
        with self.attempt.transaction() as session:
            yield session
            self.save(session)

    def save(self, session: Session) -> None:
        row = session.get_one(ErasureJob, self.job.id)
        row.receipt = self.receipt.model_dump()
        row.checkpoint = self.checkpoint.model_dump(mode="json")

    def forget_ids(self) -> None:
        with self.step() as session:
            session.get_one(ErasureJob, self.job.id).has_uploads = False
            discard(session, self.job.uploads_path)

    def earlier_erasures(self) -> Select[str]:
        """Those that are about any of the same users."""
        own = select(Tombstone.digest).where(Tombstone.erasure_id == self.job.id)
        shared = Tombstone.digest.in_(own) & (Tombstone.erasure_id < self.job.id)
        return select(Tombstone.erasure_id).where(shared)

    def _failed_predecessor(self) -> ErasureJob | None:
        """The last try at the same request, if it failed. This one carries on with its receipt."""
        earlier = select(ErasureJob).where(ErasureJob.id.in_(self.earlier_erasures()))
        with transaction() as session:
            candidates = session.scalars(earlier.order_by(ErasureJob.id.desc())).all()
        for other in candidates:
            same_reach = other.first_id == self.job.first_id
            if same_reach and Tombstones(Tombstone.erasure_id == other.id) == self.tombstones:
                return other if other.state == "failed" else None
        return None
