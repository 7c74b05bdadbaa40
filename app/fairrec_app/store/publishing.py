"""Write files and then commit the row that names them, leaving nothing behind after a crash."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from fairrec_app.logs import log
from fairrec_app.problems import DATABASE_DOWN, Problem, is_storage_full
from fairrec_app.store.database import Clock, transaction
from fairrec_app.store.files import Trash, delete_files, discard, empty_trash

GRACE = 15
"""Seconds after which the files of a writer that has died or frozen are deleted."""


@contextmanager
def publishing(path: str, write: Callable[[], object]) -> Iterator[Session]:
    """Call `write` to fill `path`, and then yield a transaction. The files stay only if it commits.

    Until then the path is listed in the trash, and the writer keeps postponing its deletion.
    """
    not_due = (Trash.path == path) & (Trash.due > Clock())
    done, committing = threading.Event(), False

    def put_off() -> None:
        while not done.wait(GRACE / 10):
            with suppress(*DATABASE_DOWN), transaction() as session:
                session.execute(update(Trash).where(not_due).values(due=Clock() + GRACE))

    with transaction() as session:
        discard(session, path, after=GRACE)
    threading.Thread(target=put_off, daemon=True).start()
    try:
        write()
        with transaction() as session:
            if not session.scalar(delete(Trash).where(not_due).returning(Trash.id)):
                detail = "The service stalled while it stored the files. Retry."
                raise Problem(503, "storage_unavailable", detail, {"Retry-After": "2"})
            yield session
            session.flush()
            committing = True
    except Exception as error:
        _take_back(path, may_have_committed=committing and not is_storage_full(error))
        raise
    finally:
        done.set()


def _take_back(path: str, *, may_have_committed: bool) -> None:
    try:
        if not may_have_committed:
            delete_files(path)  # before any write to the database, whose disk they may have filled
        with transaction() as session:
            session.execute(update(Trash).where(Trash.path == path).values(due=Clock()))
        empty_trash()
    except Exception as error:  # the caller's error says more, and the path falls due by itself
        log("files not deleted yet", error, path=path)
