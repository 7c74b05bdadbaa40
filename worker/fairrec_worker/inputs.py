"""The data that jobs read, with every erasure and withdrawal of consent applied."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from fairrec.data.dataset import Dataset
from fairrec.data.erasure import erase, erase_from_part, redact
from fairrec.data.overview import Overview
from fairrec.data.parts import Part
from fairrec.data.profile import FileProfile
from fairrec.errors import FairrecError
from fairrec.reading.changes import read_changes
from fairrec.reading.options import FileOptions, Limits
from fairrec.reading.scores import read_scores_and_profile
from fairrec_app.settings import settings
from fairrec_app.store.audits import AuditJob
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.erasures import Tombstones
from fairrec_app.store.events import changes_after, withdrawn_users
from fairrec_app.store.runs import RunJob


def with_withdrawals(version: DatasetJob) -> Dataset:
    """The version's data. A withdrawal of consent holds even if it was posted after the version."""
    withdrawn = withdrawn_users(version.first_id, version.changes_through)
    return erase(version.load(), withdrawn, "consent")


def uploaded_scores(job: RunJob | AuditJob, first_id: str) -> tuple[pa.Table, FileProfile]:
    """The job's file of another system's scores or lists, and how it was read."""
    upload, options = job.uploads()["scores"], FileOptions.model_validate(job.options)
    with redacting_erased_ids(first_id):
        return read_scores_and_profile(upload, options, limits=limits())


def with_changes(version: DatasetJob) -> Dataset:
    """A version together with all that was posted since, as the next version would have it."""
    stored = version.joined()
    posted = posted_since(version, stored.overview, None)
    return (stored if posted.is_empty else Part.joined([stored, posted])).to_dataset()


def posted_since(version: DatasetJob, overview: Overview, through: int | None) -> Part:
    """The changes that the version lacks, up to number `through` (default: the last)."""
    changes = changes_after(version.first_id, version.changes_through, through)
    part = read_changes(changes.events, changes.users, changes.items, overview)
    return without_erased(part, version.first_id)


def limits() -> Limits:
    return Limits(unpacked_bytes=settings().max_unpacked_size, rows=settings().max_rows)


def without_erased(part: Part, first_id: str) -> Part:
    """The part without the users, answers and consent that earlier erasures took away."""
    user_ids = part.overview.users["user_id"].to_pylist()
    for (what, attributes), users in Tombstones.of_dataset(first_id).demands(user_ids).items():
        part = erase_from_part(part, users, what, attributes)
    return part


@contextmanager
def redacting_erased_ids(first_id: str) -> Iterator[None]:
    """A fault in a later upload must not put an erased id back into the database."""
    try:
        yield
    except FairrecError as error:
        detail = redact(error.detail, Tombstones.of_dataset(first_id).__contains__)
        raise FairrecError(error.code, detail) from None
