"""Backup and restore. A backup has the layout of an embedded home, whatever it was taken from."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, func, insert, select, text
from sqlalchemy.orm import Session
from upath import UPath

from app.launch import prepare
from app.settings import settings
from app.store.database import Base, engine
from app.store.files import make_folder, storage
from app.store.jobs import UNFINISHED, Job
from app.store.migrations import migrate, revision
from fairrec.errors import FairrecError

DATABASE = "fairrec.db"
TABLES = [table for table in Base.metadata.sorted_tables if table.name not in ("workers", "trash")]


def backup(folder: Path) -> None:
    """Copy one moment of the database, and the files that it names. The service may be running."""
    if folder.exists() and any(folder.iterdir()):
        raise FairrecError("not_empty", f"{folder} is not empty. Name a new folder.")
    if not settings().database_url and not (settings().home / DATABASE).exists():
        detail = f"{settings().home} holds no database. Set FAIRREC_HOME as the service has it."
        raise FairrecError("nothing_to_back_up", detail)
    prepare()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    unfinished = folder / f"{DATABASE}.partial"
    copy = _open(unfinished)
    migrate(copy)
    with engine().connect() as source, copy.begin() as target:
        sqlite = source.dialect.name == "sqlite"
        source.execute(
            text("BEGIN" if sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        )
        _copy_rows(source, target)
    with copy.connect() as snapshot:
        _copy_files(snapshot, storage(), UPath(folder / "files"))
    copy.dispose()
    unfinished.rename(folder / DATABASE)  # last, so that half a backup cannot be restored


def restore(folder: Path) -> None:
    """Fill an empty deployment from a backup. Jobs that were running start again."""
    if not (folder / DATABASE).exists():
        raise FairrecError("not_a_backup", f"{folder} is not a finished backup: no {DATABASE}.")
    prepare()
    with _open(folder / DATABASE).connect() as source, engine().begin() as target:
        if revision(source) != revision(target):
            detail = "Another release made this backup. Restore it with that one, then upgrade."
            raise FairrecError("backup_version", detail)
        if any(target.execute(select(table).limit(1)).first() for table in TABLES):
            detail = "This deployment holds data already. Restore into a new, empty one."
            raise FairrecError("not_empty", detail)
        _copy_files(source, UPath(folder / "files"), storage())
        _copy_rows(source, target)


def _open(file: Path) -> Engine:
    return create_engine(URL.create("sqlite", database=str(file)), hide_parameters=True)


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in TABLES:
        # In the order of their ids a row comes after any row of its table that it refers to.
        rows = source.execute(
            select(table).order_by(*table.primary_key), execution_options={"yield_per": 1000}
        )
        for part in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in part])
        counter = table.autoincrement_column
        if target.dialect.name == "postgresql" and counter is not None:
            sequence = func.pg_get_serial_sequence(table.name, counter.name)
            target.execute(select(func.setval(sequence, func.max(counter))))


def _paths(database: Connection) -> Iterator[str]:
    with Session(database) as session:
        for job in session.scalars(select(Job)):
            if job.output:
                yield job.output
            elif job.has_uploads and job.state in UNFINISHED:
                yield job.uploads_path


def _copy_files(database: Connection, source: UPath, target: UPath) -> None:
    for path in _paths(database):
        origin = source / path
        for found in origin.fs.find(origin.path):
            *folders, name = found.removeprefix(f"{origin.path}/").split("/")
            copy = make_folder(target.joinpath(path, *folders)) / name
            with origin.fs.open(found, "rb") as reader, copy.open("wb") as writer:
                shutil.copyfileobj(reader, writer, 2**20)
