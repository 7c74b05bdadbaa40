"""Changing the files of jobs that have succeeded.

Files are never changed in place. They are written anew in a folder of their own, and one
transaction points the job's row at it, so a reader sees the old files or the new, and a crash
loses nothing.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import select
from sqlalchemy.orm import Session
from upath import UPath

from fairrec_app.damage import Damaged
from fairrec_app.store import lifecycle
from fairrec_app.store.database import transaction
from fairrec_app.store.files import copy_file, discard, make_folder, names_in, storage
from fairrec_app.store.integrity import seal
from fairrec_app.store.jobs import Job
from fairrec_app.store.publishing import publishing
from fairrec_worker.erasure.state import Erasure

SETTLE = 1.5
"""Seconds in which a stopped job's trainer is killed, and readers leave the old files."""


class Moved(Exception):
    """The job was deleted, or another erasure has replaced its files."""


def visit[Row: Job](
    erasure: Erasure,
    table: type[Row],
    which: lifecycle.Condition,
    erase_from: Callable[[Erasure, Row], None],
) -> None:
    """Erase from each succeeded job. One that is damaged is noted, and the others go on."""
    with transaction() as session:
        ids = session.scalars(select(table.id).where(which, Job.state == "succeeded")).all()
    for job_id in ids:
        while row := _read(table, job_id):
            with suppress(Moved):
                with noting_damage(erasure, row):
                    erase_from(erasure, row)
                break


def _read[Row: Job](table: type[Row], job_id: str) -> Row | None:
    with transaction() as session:
        return session.get(table, job_id)


@contextmanager
def noting_damage(erasure: Erasure, owner: Job) -> Iterator[None]:
    try:
        yield
    except Damaged, FileNotFoundError:
        now = _read(Job, owner.id)
        if now is None or now.output != owner.output:
            raise Moved from None
        erasure.note("damaged", [owner.id])


@contextmanager
def replacing(erasure: Erasure, owner: Job, write: Callable[[UPath], None]) -> Iterator[Session]:
    """The transaction in which a new folder takes the old one's place.

    It has the files that `write` puts there, and copies of the others.
    """
    path = f"{owner.path}/{erasure.job.id}-{secrets.token_hex(4)}"
    checksums: dict[str, str] = {}

    def fill() -> None:
        folder = make_folder(storage() / path)
        write(folder)
        written = names_in(folder)
        for name in set(names_in(owner.folder)).difference(written):
            copy_file(owner.folder / name, folder / name)
        sealed = seal(storage(), path)
        # A copy keeps its old checksum or its lack of one, so that damage is still noticed.
        checksums.update((owner.checksums or {}) | {name: sealed[name] for name in written})

    with publishing(path, fill) as session:
        erasure.attempt.fence(session)
        unchanged = (Job.id == owner.id) & (Job.output == owner.output)
        if not lifecycle.change(session, unchanged, output=path, checksums=checksums):
            raise Moved
        discard(session, str(owner.output), after=SETTLE)
        yield session
        erasure.save(session)
