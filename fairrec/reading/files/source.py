"""Open a file by its content, whatever its name, and hand its rows over in batches."""

import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
from upath import UPath

from fairrec.errors import FairrecError, is_storage_down
from fairrec.reading.files.delimited import read_delimited
from fairrec.reading.files.layout import Opened
from fairrec.reading.files.members import choose_members, partition_values
from fairrec.reading.files.parts import read_parts, with_constants
from fairrec.reading.files.text import read_blocks
from fairrec.reading.files.typed import read_frame, read_json_lines, read_parquet
from fairrec.reading.files.upload import SHOWN_FAULTS, Upload
from fairrec.reading.files.workbook import read_workbook

type Source = Any
"""A file or folder as text or a `Location`, an open file, a DataFrame or an Arrow table."""

BATCH_BYTES = 2**26
# Real tables shrink 3 to 30 times. This lets a bomb be refused long before the limit on size.
MOST_EXPANSION, ALWAYS_UNPACKED = 200, 2**26


@contextmanager
def open_source(
    upload: Upload, source: Source, on_read: Callable[[float], None]
) -> Iterator[Opened]:
    """`on_read` hears which share of the file has been read."""
    with ExitStack() as stack:
        if isinstance(source, io.IOBase):
            file = cast(IO[bytes], source)
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
        elif not isinstance(source, str | Path | UPath):
            layout, batches = read_frame(upload, source)
            yield layout, _gathered(upload, batches, lambda: None)
            return
        elif (location := source if isinstance(source, UPath) else UPath(source)).is_dir():
            with _damage_explained(upload):
                layout, batches = _open_folder(upload, location, stack)
            yield layout, _gathered(upload, batches, lambda: on_read(0))
            return
        else:
            size, file = location.stat().st_size, stack.enter_context(_buffered(location))
        with _damage_explained(upload):
            layout, batches = _open_file(upload, file, size, stack)
        yield layout, _gathered(upload, batches, lambda: on_read(file.tell() / size))


def _buffered(location: UPath) -> IO[bytes]:
    """A remote store's own file cannot limit the length of a line."""
    return io.BufferedReader(cast(io.RawIOBase, location.open("rb")))


def _open_folder(upload: Upload, folder: UPath, stack: ExitStack) -> Opened:
    root = folder.fs.info(folder.path)["name"].rstrip("/")
    found = folder.fs.find(root, detail=True)
    sizes = {name[len(root) + 1 :]: file["size"] for name, file in found.items()}
    most_bytes = _most_bytes(upload, sum(sizes.values()))
    return _open_members(upload, sizes, lambda name: _buffered(folder / name), most_bytes, stack)


def _open_file(upload: Upload, file: IO[bytes], size: int, stack: ExitStack) -> Opened:
    most_bytes = _most_bytes(upload, size)
    if _starts(file, b"PK\x03\x04") and not _is_workbook(archive := zipfile.ZipFile(file)):
        upload.report.compression = "zip"
        sizes = {each.filename: each.file_size for each in archive.infolist() if not each.is_dir()}
        return _open_members(upload, sizes, archive.open, most_bytes, stack)
    upload.check_size(unpacked=size)
    file.seek(0)
    return _open_table(upload, file, most_bytes, stack)


def _open_members(
    upload: Upload,
    sizes: dict[str, int],
    open_member: Callable[[str], IO[bytes]],
    most_bytes: int,
    stack: ExitStack,
) -> Opened:
    names = choose_members(upload, sizes)
    upload.check_size(unpacked=sum(sizes[name] for name in names))
    if len(names) == 1:
        upload.constants = partition_values(names[0])
        file = stack.enter_context(open_member(names[0]))
        return with_constants(*_open_table(upload, file, most_bytes, stack))

    @contextmanager
    def open_part(part: Upload, name: str) -> Iterator[Opened]:
        with open_member(name) as file, ExitStack() as inner, _damage_explained(part):
            yield with_constants(*_open_table(part, file, most_bytes, inner))

    return read_parts(upload, names, open_part)


def _open_table(upload: Upload, file: IO[bytes], most_bytes: int, stack: ExitStack) -> Opened:
    if _starts(file, b"\x1f\x8b"):
        upload.report.compression = upload.report.compression or "gzip"
        file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file)))
    if not _starts(file, b"PAR1\x15", b"PK\x03\x04"):
        blocks = read_blocks(upload, file, most_bytes)
        first = [block for block in [next(blocks, None)] if block]
        is_json = first and re.match(rb'(\s*(//|#|```).*\n)*\s*\{\s*"', first[0].data)
        return (read_json_lines if is_json else read_delimited)(upload, chain(first, blocks))
    limit = min(most_bytes, upload.limits.workbook_bytes)
    if isinstance(file, gzip.GzipFile | zipfile.ZipExtFile):
        # Both formats are read from their end, which a packed stream reaches only slowly.
        content = file.read(limit + 1)
        upload.unpacked += len(content)
        if len(content) > limit or upload.unpacked > most_bytes:
            cause = f"it unpacks to more than its limit of {limit:,} bytes. Send it unpacked."
            raise upload.refusal("limit_exceeded", cause)
        file = io.BytesIO(content)
    if _starts(file, b"PAR1"):
        return read_parquet(upload, file)
    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > limit:
        cause = f"the workbook unpacks to more than its limit of {limit:,} bytes. Send CSV."
        raise upload.refusal("limit_exceeded", cause)
    return read_workbook(upload, file)


def _most_bytes(upload: Upload, size: int) -> int:
    return min(upload.limits.unpacked_bytes, max(MOST_EXPANSION * size, ALWAYS_UNPACKED))


def _starts(file: IO[bytes], *signatures: bytes) -> bool:
    start = file.read(8)
    file.seek(0)
    return start.startswith(signatures)


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return "[Content_Types].xml" in archive.namelist()


def _gathered(
    upload: Upload, batches: Iterator[pa.Table], on_batch: Callable[[], None]
) -> Iterator[pa.Table]:
    """Large batches, so that an id that recurs is looked up in few dictionaries."""
    waiting: list[pa.Table] = []
    rows = size = 0
    while upload.fault_count <= SHOWN_FAULTS:
        with _damage_explained(upload):
            batch = next(batches, None)
        if batch is None:
            break
        upload.check_size(rows=(rows := rows + len(batch)))
        waiting.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES or upload.guesses is not None:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
            on_batch()
    if waiting:
        yield pa.concat_tables(waiting)


@contextmanager
def _damage_explained(upload: Upload) -> Iterator[None]:
    """The parsers of gzip, zip, XML and Parquet raise nearly anything on a damaged file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FairrecError | MemoryError) or is_storage_down(error):
            raise
        kind = upload.report.compression or upload.report.format
        cause = f"the file is damaged, cut short or locked, and cannot be read as {kind}."
        raise upload.refusal("unreadable_file", f"{cause} Export it again.") from error
