"""A file's first rows, with its columns as fairrec would take them."""

from typing import Literal

from fairrec.data.overview import NO_IDS
from fairrec.reading.cells.text import as_text
from fairrec.reading.files.layout import SPELLINGS
from fairrec.reading.files.source import Source, open_source
from fairrec.reading.files.upload import Upload
from fairrec.reading.options import FileOptions, Limits
from fairrec.reading.people import holds_addresses, is_personal
from fairrec.results import Finding

FilePart = Literal["interactions", "users", "items", "scores"]

SHOWN_ROWS, SHOWN_CHARACTERS = 5, 100
LIMITS = Limits(workbook_bytes=64 * 2**20)
"""A workbook is unpacked whole, and a preview is made while its caller waits."""


class ColumnPreview(Finding):
    name: str | None
    """As the header has it. Null if the file has no header."""
    role: str | None
    """The name that it would be read under, such as `user_id` or `gender`. Null if it would be
    left out, or if only the options can say what it is."""
    personal: bool
    """Whether it seems to hold names, e-mail addresses or the like."""
    values: list[str]


class Preview(Finding):
    format: str
    header: bool
    columns: list[ColumnPreview]


def preview_file(file: Source, part: FilePart, options: FileOptions | None = None) -> Preview:
    """Show how a file begins, even if its columns are unknown. Only its start is read.

    Args:
        file: A path, an open binary file or a DataFrame.
        part: What the file should hold.
        options: How to read it, as for an upload.

    Raises:
        FairrecError: The file is empty or damaged, or its encoding or sheet must be named.
    """
    upload = Upload(part, FileOptions.model_validate(options or {}), LIMITS, guesses=[])
    with open_source(upload, file, lambda share: None) as (layout, batches):
        rows = next(batches, layout.table([]))[:SHOWN_ROWS]
    columns = []
    for at, role in enumerate(upload.guesses or []):
        # A column of records has been left out, as it would be by an upload.
        is_read = str(at) in rows.column_names
        name = layout.header[at] if layout.header else None
        cells = as_text(rows[str(at)]) if is_read else NO_IDS
        is_known = role in SPELLINGS[part]
        about_users = part != "items" and not is_known
        personal = about_users and (is_personal(role or "") or holds_addresses(cells))
        is_used = is_read and (is_known or not (personal or part == "scores"))
        values = [cell[:SHOWN_CHARACTERS] for cell in cells.to_pylist()]
        role = (role or None) if is_used else None
        columns.append(ColumnPreview(name=name, role=role, personal=personal, values=values))
    return Preview(format=upload.report.format, header=layout.header is not None, columns=columns)
