"""Backup and restore. A backup has the layout of an embedded home, whatever it was taken from."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, func, insert, select, text
from sqlalchemy.orm import Session
from upath import UPath

from fairrec.errors import FairrecError
from fairrec_app.damage import Damaged, check_copy
from fairrec_app.launch import prepare
from fairrec_app.settings import settings
from fairrec_app.store.database import Base, engine, limit_idling
from fairrec_app.store.files import copy_file, names_in, storage
from fairrec_app.store.integrity import put_in_place, sync, sync_folder
from fairrec_app.store.jobs import UNFINISHED, Job
from fairrec_app.store.migrations import migrate, revision

DATABASE = "fairrec.db"
MAX_SNAPSHOTS = 20
TABLES = [table for table in Base.metadata.sorted_tables if table.name not in ("workers", "trash")]


def backup(folder: Path) -> None:
    """Copy one moment of the database, and the files that it names. The service may be running."""
    taken = FairrecError("not_empty", f"{folder} is not empty. Name a new folder.")
    if folder.exists() and any(folder.iterdir()):
        raise taken
    if not settings().database_url and not (settings().home / DATABASE).exists():
        detail = f"{settings().home} holds no database. Set FAIRREC_HOME as the service has it."
        raise FairrecError("nothing_to_back_up", detail)
    prepare()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        (folder / "files").mkdir()  # of two backups to one folder, only one gets past this
    except FileExistsError:
        raise taken from None
    unfinished = folder / f"{DATABASE}.partial"
    try:
        _copy_one_moment(unfinished, folder / "files")
    except BaseException:
        unfinished.unlink(missing_ok=True)
        shutil.rmtree(folder / "files", ignore_errors=True)
        raise
    put_in_place(unfinished, folder / DATABASE)  # last, so that half a backup cannot be restored
    sync(folder.absolute().parent)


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
        limit_idling(target, 0)  # the files may take long
        # Rows first: a second restore then waits here and fails, before it touches a file.
        _copy_rows(source, target)
        faults = _copy_folders(UPath(folder / "files"), storage(), _folders(source))
        _refuse(faults.values(), "The backup is not whole.")


def _copy_one_moment(database: Path, files: Path) -> None:
    """Stored files never change, but the service may delete some in mid-copy. A later moment then
    takes this one's place, and only what is new in it has to be copied."""
    copied: set[str] = set()
    for _ in range(MAX_SNAPSHOTS):
        named = _snapshot(database)
        new = {path: job for path, job in named.items() if path not in copied}
        faults = _copy_folders(storage(), UPath(files), new)
        with engine().connect() as live:
            spoiled = new.keys() - _folders(live)  # a folder is deleted only once no row names it
        lasting = [fault for path, fault in faults.items() if path not in spoiled]
        _refuse(lasting, "Check the storage, or delete what is named here.")
        for path in spoiled | (copied - named.keys()):
            with suppress(FileNotFoundError):
                shutil.rmtree(files / path)
        if not spoiled:
            return
        copied = named.keys() - spoiled
    raise FairrecError(
        "service_busy",
        "The service kept deleting files while they were being copied. Try again later.",
    )


def _refuse(faults: Iterable[FairrecError], advice: str) -> None:
    if found := list(faults):
        raise FairrecError(found[0].code, " ".join([*map(str, found), advice]))


def _snapshot(file: Path) -> dict[str, Job]:
    """Copy the database as it is now, and give the folders that the copy names."""
    file.unlink(missing_ok=True)
    copy = _open(file)
    migrate(copy)
    with engine().connect() as source, copy.begin() as target:
        sqlite = source.dialect.name == "sqlite"
        source.execute(
            text("BEGIN" if sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        )
        _copy_rows(source, target)
        folders = _folders(target)
    copy.dispose()
    return folders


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


def _folders(database: Connection) -> dict[str, Job]:
    """The folders that its jobs need, each with its job."""
    with Session(database) as session:
        return {
            job.output or job.uploads_path: job
            for job in session.scalars(select(Job))
            if (job.output and job.makes_files) or (job.has_uploads and job.state in UNFINISHED)
        }


def _copy_folders(source: UPath, target: UPath, folders: dict[str, Job]) -> dict[str, FairrecError]:
    """Copy them, and give the fault of each whose copy is not what its job stored."""
    faults = {}
    for path, job in folders.items():
        try:
            _copy_folder(source, target, path)
            check_copy(job, target / path)
        except FileNotFoundError:
            faults[path] = FairrecError("files_missing", f"Files of {job.id} are missing.")
        except Damaged as error:
            faults[path] = error
    return faults


def _copy_folder(source: UPath, target: UPath, path: str) -> None:
    if names := names_in(source / path):
        for name in names:
            copy_file(source / path / name, target / path / name)
        sync_folder(target, path)
