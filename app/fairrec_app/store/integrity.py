"""Make written files survive a power cut, and take their checksums."""

import hashlib
import os
from pathlib import Path

from upath import UPath

from fairrec_app.store.files import is_local, names_in


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's list of names, on the disk."""
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":  # Windows cannot open a folder, and journals its names
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def put_in_place(unfinished: Path, file: Path) -> None:
    """Rename a finished file, so that after a power cut it is whole or absent."""
    sync(unfinished)
    unfinished.replace(file)
    sync(file.parent)


def sync_folder(root: UPath, path: str) -> None:
    """Sync all that is in `root / path`, and the folders that lead to it from `root`.

    Without this, a power cut could leave a committed row that names an empty file.
    """
    if not is_local(root):  # an object store has a file safe once it is closed
        return
    top = Path(root.path)
    for parent, _, names in os.walk(top / path, topdown=False):
        for name in [*names, ""]:
            sync(Path(parent, name))
    for folder in Path(path).parents:
        sync(top / folder)


def seal(root: UPath, path: str) -> dict[str, str]:
    """Sync a finished folder, and give the checksum of each file in it."""
    sync_folder(root, path)
    return {name: checksum(root / path / name) for name in names_in(root / path)}


def checksum(file: UPath) -> str:
    with file.open("rb") as content:
        return str(hashlib.file_digest(content, "sha256").hexdigest())  # type: ignore[call-overload]
