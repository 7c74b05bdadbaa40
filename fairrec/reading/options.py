"""What an upload may say about its files, where they do not say it themselves."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from fairrec.spec import Name, Settings

MAX_COLUMNS = 1000
MAX_ID_LENGTH = 1000
MAX_VALUES = 100
PADDING = " \t\r\n\0\xa0\u200b\ufeff"
"""Taken off both ends of every cell."""
ErasureScope = Literal["user", "attribute", "consent"]
"""What an erasure takes away."""
TimeUnit = Literal["seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet days"]
Names = Annotated[list[Name], Field(max_length=MAX_COLUMNS)]


class FileOptions(Settings):
    columns: Annotated[list[Name | None], Field(min_length=1, max_length=MAX_COLUMNS)] | None = None
    """Names for a file with no header, from the left. Null, and the list's end, skip columns."""
    rename: dict[str, Name | None] = Field({}, max_length=MAX_COLUMNS)
    """From a name in the header to the name wanted, or to null to skip that column."""
    separator: str | None = Field(None, pattern=r"^(::|[\t -!#-~])$")
    """One character, or `::`. Default: comma, semicolon, tab, pipe or `::`, as the file shows."""
    encoding: str | None = None
    """Default: UTF-8, or the UTF-16 or UTF-32 that the file's first bytes show."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, needed only where a number such as `1,234` could be read both ways."""
    date_format: str | None = Field(None, min_length=2, max_length=50)
    """For `timestamp`, as in `%d/%m/%Y %H:%M`; needed only for an unusual form of date."""
    date_order: Literal["day first", "month first"] | None = None
    """Needed only where every date, such as `01/02/2024`, could be read both ways."""
    timestamp_unit: TimeUnit | None = None
    """What a `timestamp` that is a number counts. Default: as its size suggests."""
    empty_ratings: Literal["skip", "zero"] | None = None
    """Default: up to 5% of rows are skipped and counted; more, or an empty outcome, is an error."""
    unrated: list[float] | None = Field(None, max_length=MAX_VALUES)
    """Ratings, such as 0, which mean that none was given. Their rows are skipped and counted."""
    decimal_ids: Literal["keep", "trim"] | None = None
    """Needed where every id is written as `7.0`: whether that is the id, or `7` is."""
    new_ids: bool = False
    """For `users` or `items`: true if it is right that none of them has an interaction yet."""
    sheet: Name | None = None
    """The sheet of a workbook, or the table inside a zip or folder, where there are several."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "".encode(name)
        except LookupError, ValueError:
            raise ValueError(
                f"{name!r} is not a known text encoding; try `utf-8` or `cp1252`"
            ) from None
        return codecs.lookup(name).name


class DatasetOptions(Settings):
    interactions: FileOptions = FileOptions()
    users: FileOptions = FileOptions()
    items: FileOptions = FileOptions()
    attributes: Names | None = None
    """Keep only these attributes. Default: every further column about users."""
    missing_values: list[str] | None = Field(None, max_length=MAX_VALUES)
    """What means undisclosed besides an empty cell, `NULL`, `N/A`, `?`, `unknown` and the like."""
    group_values: list[str] | None = Field(None, max_length=MAX_VALUES)
    """What is a group although it looks undisclosed, such as `NA` for Namibia."""


class Conventions(DatasetOptions):
    """The options that a dataset's files were read with, or that they settled themselves.

    An append follows them wherever its own options and files leave a matter open.
    """

    varying: list[str] = Field(default_factory=list)
    """Columns of `interactions` that vary within a user, which a small append may not show."""


class Limits(Settings):
    """Past any of these a file is refused as soon as that shows."""

    unpacked_bytes: int = 8 * 2**30
    rows: int = 100_000_000
    line_bytes: int = 2**20
    columns: int = MAX_COLUMNS
    workbook_bytes: int = 512 * 2**20
    """Unpacked. A workbook keeps its text in memory, so its limit is lower."""
