"""File storage, in a folder or on any fsspec store, and deletion that survives a crash."""

from contextlib import suppress
from functools import cache

from sqlalchemy import delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column
from upath import UPath

from app.logs import log
from app.settings import settings
from app.store.database import Base, Clock, transaction


@cache
def storage() -> UPath:
    # Other processes write here too, so a remembered listing would be wrong.
    return UPath(settings().storage_url or settings().home / "files", use_listings_cache=False)


def make_folder(folder: UPath) -> UPath:
    if folder.protocol in ("", "file", "local"):  # object stores have no folders to make
        folder.mkdir(parents=True, exist_ok=True)
    return folder


class Trash(Base):
    """Files to delete. Nothing is ever deleted merely because no row mentions it."""

    __tablename__ = "trash"

    id: Mapped[int] = mapped_column(primary_key=True)
    path: Mapped[str]
    due: Mapped[float]


def discard(session: Session, path: str, *, after: float = 0) -> None:
    """Have a file or folder under `storage()` deleted, if and when this transaction commits."""
    session.add(Trash(path=path, due=Clock() + after))


def keep(session: Session, path: str) -> None:
    session.execute(delete(Trash).where(Trash.path == path))


def empty_trash() -> None:
    with transaction() as session:
        due = session.scalars(select(Trash).where(Trash.due <= Clock())).all()
    for trash in due:
        target = storage() / trash.path
        try:
            with suppress(FileNotFoundError):
                target.fs.rm(target.path, recursive=True)
        except OSError as error:
            log("files not deleted yet", error, path=trash.path)
            continue
        with transaction() as session:
            # SQLite reuses the ids of deleted rows.
            session.execute(delete(Trash).where(Trash.id == trash.id, Trash.due == trash.due))
