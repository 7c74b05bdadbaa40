"""Read uploaded files and posted changes into a dataset, or into a new version of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairrec.data.dataset import Dataset
from fairrec.data.erasure import erase_from_part, redact
from fairrec.data.overview import Overview
from fairrec.data.parts import Part
from fairrec.data.profile import FileProfile, describe, growth
from fairrec.data.storage import save_part
from fairrec.errors import FairrecError
from fairrec.progress import Progress
from fairrec.reading.changes import read_changes
from fairrec.reading.dataset import read_part
from fairrec.reading.options import DatasetOptions, Limits
from fairrec_app import jobs
from fairrec_app.settings import settings
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import LASTING_OPTIONS, DatasetJob, lock_versions, versions
from fairrec_app.store.erasures import Tombstones
from fairrec_app.store.events import changes_after
from fairrec_app.store.jobs import UNFINISHED
from fairrec_worker.attempt import Attempt, Superseded
from fairrec_worker.compaction import merge_kept_parts


def handle(job: DatasetJob, attempt: Attempt) -> None:
    """Only what is new is read and stored, and none of the earlier events."""
    previous = _version_to_build_on(job, attempt) if job.previous_id else None
    merge_kept_parts(job.first_id, attempt)
    inherited = (previous and previous.options) or {}
    options = {name: inherited[name] for name in LASTING_OPTIONS & inherited.keys()}
    options |= job.options or {}
    before = whole = previous.overview() if previous else Overview()
    parts: list[Part] = []
    files: dict[str, FileProfile] = {}
    if previous:
        # First, so that a posted consent never lifts a later refusal in a file.
        parts.append(_posted_since(previous, before, job.changes_through))
        whole = Overview.joined([before, parts[0].overview])
    posted_events = whole.counts.events - before.counts.events
    if job.has_uploads:
        part, files = _read_uploads(job, options, whole if previous else None, attempt)
        whole = Overview.joined([whole, part.overview]) if previous else part.overview
        parts = [*(posted for posted in parts if not posted.is_empty), part]
    if not whole.counts.events:
        raise FairrecError("empty_dataset", "Every user in this dataset has been erased.")
    attempt.report(Progress(fraction=0.9, stage="storing"))
    save_part(Part.joined(parts), attempt.folder)
    profile = describe(whole, files, growth(before, whole, posted_events))
    with attempt.commit() as session:
        if previous:
            lock_versions(session, job.first_id)
            if session.get(DatasetJob, previous.id) is None:
                raise FileNotFoundError(previous.path)  # The job starts again, on the one before.
        job.options, job.profile = options, profile.model_dump(mode="json")
        job.is_append = previous is not None


def with_changes(version: DatasetJob) -> Dataset:
    """A version together with all that was posted since, as the next version would have it."""
    stored = version.joined()
    posted = _posted_since(version, stored.overview, None)
    return (stored if posted.is_empty else Part.joined([stored, posted])).to_dataset()


def _posted_since(version: DatasetJob, overview: Overview, through: int | None) -> Part:
    changes = changes_after(version.first_id, version.changes_through, through)
    part = read_changes(changes.events, changes.users, changes.items, overview)
    return _honour_tombstones(part, version.first_id)


def _read_uploads(
    job: DatasetJob, options: dict[str, Any], earlier: Overview | None, attempt: Attempt
) -> tuple[Part, dict[str, FileProfile]]:
    uploads = job.uploads()
    with erased_users_unnamed(job.first_id):
        read, files = read_part(
            uploads.get("interactions"),
            uploads.get("users"),
            uploads.get("items"),
            DatasetOptions.model_validate(options),
            earlier=earlier,
            limits=limits(),
            on_progress=attempt.report,
        )
    part = _honour_tombstones(read, job.first_id)
    if report := files.get("interactions"):
        report.erased_rows = len(read.events) - len(part.events)
    if report := files.get("users"):
        report.erased_rows = len(read.overview.users) - len(part.overview.users)
    return part, files


def _version_to_build_on(job: DatasetJob, attempt: Attempt) -> DatasetJob:
    """The latest that succeeded, once all earlier appends have ended.

    They apply in the order of their arrival, or an old consent could replace a newer refusal.
    """
    for each in reversed(_earlier(job)):
        if each.state in UNFINISHED:
            attempt.wait_for(each.id)
    succeeded = [each for each in _earlier(job) if each.state == "succeeded"]
    if not succeeded:
        detail = "Every earlier version failed, was cancelled or was deleted. Upload a new dataset."
        raise FairrecError("dataset_not_ready", detail)
    with transaction() as session:  # An erasure restarts the readers of a version by this link.
        if not lifecycle.renew(session, lifecycle.held(job.id, job.attempt)):
            raise Superseded
        session.get_one(DatasetJob, job.id).previous_id = succeeded[-1].id
    return jobs.get(DatasetJob, succeeded[-1].id)  # anew, as an erasure may have moved its files


def _earlier(job: DatasetJob) -> list[DatasetJob]:
    with transaction() as session:
        family = versions(session, job.first_id)
    return [each for each in family if (each.version, each.id) < (job.version, job.id)]


def limits() -> Limits:
    return Limits(unpacked_bytes=settings().max_unpacked_size, rows=settings().max_rows)


def _honour_tombstones(part: Part, first_id: str) -> Part:
    user_ids = part.overview.users["user_id"].to_pylist()
    for (what, attributes), users in Tombstones.of_dataset(first_id).demands(user_ids).items():
        part = erase_from_part(part, users, what, attributes)
    return part


@contextmanager
def erased_users_unnamed(first_id: str) -> Iterator[None]:
    """A fault in a later upload must not put an erased id back into the database."""
    try:
        yield
    except FairrecError as error:
        detail = redact(error.detail, Tombstones.of_dataset(first_id).__contains__)
        raise FairrecError(error.code, detail) from None
