"""Read uploaded files and posted changes into a dataset, or into a new version of one."""

from typing import Any

from fairrec.data.overview import Overview
from fairrec.data.parts import Part
from fairrec.data.profile import FileProfile, describe, growth
from fairrec.data.storage import save_part
from fairrec.errors import FairrecError
from fairrec.progress import Progress
from fairrec.reading.dataset import read_part
from fairrec.reading.options import DatasetOptions
from fairrec_app import jobs
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import LASTING_OPTIONS, DatasetJob, lock_versions, versions
from fairrec_app.store.jobs import UNFINISHED
from fairrec_worker.attempt import Attempt, Superseded
from fairrec_worker.compaction import merge_kept_parts
from fairrec_worker.inputs import limits, posted_since, redacting_erased_ids, without_erased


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
        parts.append(posted_since(previous, before, job.changes_through))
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


def _read_uploads(
    job: DatasetJob, options: dict[str, Any], earlier: Overview | None, attempt: Attempt
) -> tuple[Part, dict[str, FileProfile]]:
    uploads = job.uploads()
    with redacting_erased_ids(job.first_id):
        read, files = read_part(
            uploads.get("interactions"),
            uploads.get("users"),
            uploads.get("items"),
            DatasetOptions.model_validate(options),
            earlier=earlier,
            limits=limits(),
            on_progress=attempt.report,
        )
    part = without_erased(read, job.first_id)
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
