"""Read uploaded files into a dataset, or into a new version of one."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairrec.data.dataset import Dataset
from fairrec.data.erasure import erase, redact
from fairrec.data.profile import describe
from fairrec.data.storage import load_dataset, save_dataset
from fairrec.errors import FairrecError
from fairrec.progress import Progress
from fairrec.reading.dataset import read_dataset
from fairrec.reading.options import DatasetOptions, Limits
from fairrec_app import jobs
from fairrec_app.settings import settings
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import LASTING_OPTIONS, DatasetJob, versions
from fairrec_app.store.erasures import Tombstones
from fairrec_app.store.jobs import UNFINISHED
from fairrec_worker.attempt import Attempt, Superseded


def handle(job: DatasetJob, attempt: Attempt) -> None:
    previous = _version_to_build_on(job, attempt) if job.previous_id else None
    inherited = (previous and previous.options) or {}
    options = {name: inherited[name] for name in LASTING_OPTIONS & inherited.keys()}
    options |= job.options or {}
    files = job.uploads()
    with erased_users_unnamed(job.first_id):
        read, profile = read_dataset(
            files.get("interactions"),
            files.get("users"),
            files.get("items"),
            DatasetOptions.model_validate(options),
            earlier=load_dataset(previous.folder) if previous else None,
            limits=limits(),
            on_progress=attempt.report,
        )
    dataset = honour_tombstones(read, job.first_id)
    if not len(dataset.user):
        raise FairrecError("empty_dataset", "Every user in this dataset has been erased.")
    if dataset is not read:
        if report := profile.files.get("interactions"):
            report.erased_rows = len(read.user) - len(dataset.user)
        if report := profile.files.get("users"):
            report.erased_rows = len(read.user_table()) - len(dataset.user_table())
        profile = describe(dataset, profile.files)
    attempt.report(Progress(fraction=0.9, stage="storing"))
    save_dataset(dataset, attempt.folder)
    with attempt.commit():
        job.options, job.profile = options, profile.model_dump(mode="json")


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


def honour_tombstones(dataset: Dataset, first_id: str) -> Dataset:
    user_ids = dataset.user_table()["user_id"].to_pylist()
    for (what, attributes), users in Tombstones.of_dataset(first_id).demands(user_ids).items():
        dataset = erase(dataset, users, what, attributes)
    return dataset


@contextmanager
def erased_users_unnamed(first_id: str) -> Iterator[None]:
    """A fault in a later upload must not put an erased id back into the database."""
    try:
        yield
    except FairrecError as error:
        detail = redact(error.detail, Tombstones.of_dataset(first_id).__contains__)
        raise FairrecError(error.code, detail) from None
