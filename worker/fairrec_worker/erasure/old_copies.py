"""Old copies of erased data: files in the trash, and pages in SQLite's journal."""

import time

from sqlalchemy import select, text, update

from fairrec_app.problems import Problem
from fairrec_app.store.database import Clock, engine, transaction
from fairrec_app.store.files import Trash, empty_trash
from fairrec_app.store.publishing import GRACE


def confirm_gone() -> None:
    """Raise unless the old copies are gone. An erasure must not succeed before that."""
    if left := outlast_trash():
        detail = (
            f"The file store did not delete {min(left)}, so the users may still be in it. "
            "Check the store and its permissions, and erase again."
        )
        raise Problem(503, "erasure_incomplete", detail)
    if not _empty_journal():
        detail = (
            "Old pages are still in the database's journal, because a long read is using them. "
            "Erase again."
        )
        raise Problem(503, "erasure_incomplete", detail)


def outlast_trash() -> set[str]:
    """Wait until each path now in the trash is deleted or published. Give those that stay."""
    with transaction() as session:
        # Release 0.1.0 gave a writer an hour.
        session.execute(update(Trash).where(Trash.due > Clock() + 2 * GRACE).values(due=Clock()))
        waiting = set(session.scalars(select(Trash.path)))
    refused: set[str] = set()
    while waiting:
        refused = empty_trash() & waiting
        with transaction() as session:
            waiting.intersection_update(session.scalars(select(Trash.path)))
        if waiting <= refused:
            break
        time.sleep(0.1)
    return waiting


def _empty_journal() -> bool:
    """SQLite's log keeps old pages, with the messages that were redacted, until it is cut."""
    if engine().dialect.name != "sqlite":
        return True
    with engine().connect() as connection:
        return not connection.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)"))
