"""The operations that every kind of job shares."""

import hashlib
import hmac
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from pydantic import BaseModel
from sqlalchemy import delete, func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session
from starlette.datastructures import UploadFile

from fairrec_app.access import Caller, digest, record
from fairrec_app.changes.pruning import before_deleting
from fairrec_app.logs import request_id
from fairrec_app.problems import Problem
from fairrec_app.routing import find
from fairrec_app.serving.lease import wait_for_leases
from fairrec_app.settings import settings
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.files import discard, empty_trash, make_folder, storage
from fairrec_app.store.integrity import sync_folder
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.publishing import publishing

SCHEDULE = Caller("schedule", "schedule", "train")
"""Who the audit log names for what a timetable starts."""


def get[J: Job](table: type[J], id: str) -> J:
    with transaction() as session:
        return find(session, table, id)


def succeeded[J: Job](table: type[J], id: str) -> J:
    """The job, if its result is there to be used."""
    job = get(table, id)
    if job.state in UNFINISHED:
        detail = f"{id} is still {job.state}. Wait for it with `?wait=60`."
        raise Problem(409, f"{job.kind}_not_ready", detail)
    if job.state != "succeeded":
        ending = f"failed: {job.error['detail']}" if job.error else "was cancelled."
        raise Problem(409, f"{job.kind}_not_ready", f"{id} {ending}")
    return job


def submit[J: Job](
    job: J,
    caller: Caller,
    *,
    idempotency_key: str | None = None,
    request: BaseModel | str = "",
    uploads: Mapping[str, UploadFile | None] | None = None,
    children: Sequence[Job] = (),
    also: Callable[[Session], None] | None = None,
) -> J:
    """Store a job with its uploads, then publish it. `also` writes in the same transaction.

    A repeated `idempotency_key` gives the first job, if `request` and `uploads` are the same.
    """
    files = {part: file for part, file in (uploads or {}).items() if file}
    if idempotency_key:
        job.idempotency_key = digest(f"{caller.id} {job.kind} {idempotency_key}")
        job.request_digest = _digest_request(idempotency_key, request, files)
        if earlier := _earlier(job):
            return earlier
    _check_room(job)
    try:
        with _stored_with_uploads(job, files) as session:
            add_in(session, job, caller)
            for child in children:
                child.parent_id, child.request_id = job.id, job.request_id
            session.add_all(children)
            if also:
                also(session)
    except IntegrityError as error:
        if idempotency_key and (earlier := _earlier(job)):
            return earlier
        raise Problem(409, "conflict", "What this request builds on was just changed.") from error
    return get(type(job), job.id)


def add_in(session: Session, job: Job, caller: Caller) -> None:
    """Store a job as a part of a larger transaction, and publish it once that commits."""
    job.request_id = request_id.get()
    session.add(job)
    session.flush()
    record(session, caller, f"{job.kind}.create", job.id)
    lifecycle.publish_on_commit(session)


def cancel[J: Job](table: type[J], id: str, caller: Caller) -> J:
    """Stop a job and its children. A job that has ended stays as it is."""
    with transaction() as session:
        job = find(session, table, id)
        if lifecycle.cancel(session, id):
            record(session, caller, f"{job.kind}.cancel", id)
    empty_trash()
    return get(table, id)


def remove(table: type[Job], id: str, caller: Caller, *, force: bool = False) -> None:
    """Delete a job with its children and files, stopping it if it runs.

    With `force`, a version of a dataset goes even if it has the only copy of posted changes.
    """
    try:
        with transaction() as session:
            remove_in(session, find(session, table, id), caller, force=force)
    except IntegrityError as error:
        detail = f"{id} is in use. First delete the runs, audits, exports or aliases built on it."
        raise Problem(409, "in_use", detail) from error
    empty_trash()
    wait_for_leases()  # so that no API process still serves a deleted model


def remove_in(session: Session, job: Job, caller: Caller, *, force: bool = False) -> None:
    """`remove` as a part of a larger transaction. Call `empty_trash` after it."""
    family = (Job.parent_id == job.id) | (Job.id == job.id)
    lifecycle.cancel(session, job.id)
    for child in session.scalars(select(Job).where(Job.parent_id == job.id)).all():
        discard(session, child.path)
    record(session, caller, f"{job.kind}.delete", job.id)
    with job.deleting(session):
        if isinstance(job, DatasetJob):
            before_deleting(session, job, force=force)
        session.execute(delete(Job).where(family), execution_options={"synchronize_session": False})


def _digest_request(key: str, request: BaseModel | str, files: Mapping[str, UploadFile]) -> str:
    text = request if isinstance(request, str) else request.model_dump_json()
    # Keyed with something that is not stored, because a request may name a person.
    mac = hmac.new(key.encode(), text.encode(), "sha256")
    for part, upload in files.items():
        content = hashlib.file_digest(upload.file, "sha256")  # type: ignore[call-overload]
        mac.update(part.encode() + content.digest())
        upload.file.seek(0)
    return mac.hexdigest()


def _earlier[J: Job](job: J) -> J | None:
    with transaction() as session:
        same_key = select(type(job)).where(Job.idempotency_key == job.idempotency_key)
        earlier = session.scalar(same_key)
    if earlier and earlier.request_digest != job.request_digest:
        detail = f"This `Idempotency-Key` made {earlier.id} from another request. Use a new key."
        raise Problem(422, "idempotency_key_reused", detail)
    return earlier


def _check_room(job: Job) -> None:
    waiting = select(func.count()).where(
        Job.state == "queued", Job.kind == job.kind, Job.parent_id.is_(None)
    )
    with transaction() as session:
        count = session.scalar(waiting) or 0
    if count >= settings().max_queued_jobs:
        detail = f"{count} {job.__tablename__} are queued already. Wait, or cancel some."
        raise Problem(429, "queue_full", detail, {"Retry-After": "30"})


def _stored_with_uploads(
    job: Job, files: Mapping[str, UploadFile]
) -> AbstractContextManager[Session]:
    """The transaction that stores the job. Its uploads last if, and only if, that commits."""
    job.has_uploads = bool(files)
    return publishing(job.path, lambda: _write_uploads(job, files)) if files else transaction()


def _write_uploads(job: Job, files: Mapping[str, UploadFile]) -> None:
    for part, upload in files.items():
        # The name is kept, as far as is safe, for its suffix and for error messages.
        name = re.split(r"[/\\]", upload.filename or "")[-1][-60:]
        name = re.sub(r"[^\w.-]", "_", name).strip(".") or part
        folder = make_folder(storage() / job.uploads_path / part)
        with (folder / name).open("wb") as target:
            shutil.copyfileobj(upload.file, target, 2**20)
    sync_folder(storage(), job.uploads_path)
