"""From a request to its commit. Batches that arrive during a commit share the next one."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, get_args

from sqlalchemy import select

from fairrec.data.profile import Profile
from fairrec_app.access import Caller
from fairrec_app.changes import writing
from fairrec_app.changes.batch import Batch, Destination
from fairrec_app.changes.reading import read_batch
from fairrec_app.problems import Problem
from fairrec_app.reach import reachable
from fairrec_app.routing import find
from fairrec_app.serving.targets import is_id
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.events import Subject
from fairrec_app.store.jobs import Job

TRUST_SECONDS = 1
"""How long a dataset's conventions are used before a newer version is looked for."""
MAX_WAITING = 200_000
"""Records in one process that are not yet stored."""


def latest_version(id: str) -> DatasetJob:
    """Of the dataset that has this version. Its first id works after version 1 is deleted."""
    family = select(DatasetJob).where(reachable(DatasetJob)).order_by(DatasetJob.version.desc())
    with transaction() as session:
        is_first = is_id(id) and session.scalar(family.filter_by(first_id=id).limit(1))
        first_id = id if is_first else find(session, DatasetJob, id).first_id
        read = family.filter_by(first_id=first_id).where(Job.state == "succeeded")
        session.expunge_all()  # A row that was loaded above may have succeeded since.
        if latest := session.scalar(read.limit(1)):
            return latest
    detail = "No version of this dataset has been read yet. Wait for one with `?wait=60`."
    raise Problem(409, "dataset_not_ready", detail)


@dataclass(frozen=True)
class _Known:
    destination: Destination
    version_id: str
    read_at: float


def _look_up(id: str, known: _Known | None) -> _Known:
    started, version = monotonic(), latest_version(id)
    if known and known.version_id == version.id:
        return _Known(known.destination, version.id, started)
    profile = Profile.model_validate(version.profile)
    return _Known(
        Destination(version.first_id, version.conventions(), profile), version.id, started
    )


class Intake:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        self._queues: dict[str, list[tuple[Batch, asyncio.Future[None]]]] = defaultdict(list)
        self._writers: dict[str, asyncio.Task[None]] = {}
        self._waiting = 0
        # Items are slow to read, and must hold up neither events nor a withdrawal.
        self._reading = {each: ThreadPoolExecutor(1, each) for each in get_args(Subject)}
        self._writing = ThreadPoolExecutor(2, "write")

    async def take(self, id: str, subject: Subject, posted: Sequence[Any], caller: Caller) -> Batch:
        """Read the records, and return once those without a fault are stored durably."""
        destination, loop = await self._destination(id, caller), asyncio.get_running_loop()
        if self._waiting > MAX_WAITING:
            detail = "Batches arrive faster than the database takes them. Retry shortly."
            raise Problem(429, "queue_full", detail, {"Retry-After": "1"})
        self._waiting += len(posted)
        try:
            read = partial(read_batch, subject, posted, destination)
            batch = await loop.run_in_executor(self._reading[subject], read)
            if batch.rows:
                await self._stored(destination.first_id, batch)
        finally:
            self._waiting -= len(posted)
        return batch

    async def _destination(self, id: str, caller: Caller) -> Destination:
        known = self._known.get(id)
        if (
            known is None
            or monotonic() - known.read_at > TRUST_SECONDS
            or not (caller.datasets is None or known.destination.first_id in caller.datasets)
        ):
            self._known[id] = known = await asyncio.to_thread(_look_up, id, known)
            if len(self._known) > 1000:
                del self._known[next(iter(self._known))]
        return known.destination

    def _stored(self, first_id: str, batch: Batch) -> asyncio.Future[None]:
        done = asyncio.get_running_loop().create_future()
        self._queues[first_id].append((batch, done))
        if first_id not in self._writers:
            self._writers[first_id] = asyncio.create_task(self._write(first_id))
        return done

    async def _write(self, first_id: str) -> None:
        loop = asyncio.get_running_loop()
        while waiting := self._queues.pop(first_id, None):
            batches = [batch for batch, _ in waiting]
            commit = loop.run_in_executor(self._writing, writing.append, first_id, batches)
            await asyncio.wait([commit])
            for _, done in waiting:
                with suppress(asyncio.InvalidStateError):  # Its request was cancelled.
                    if error := commit.exception():
                        done.set_exception(error)
                    else:
                        done.set_result(None)
        del self._writers[first_id]


intake = Intake()
