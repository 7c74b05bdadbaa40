"""A posted form, for a route to depend on. It is remembered, so that a refusal can show it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import IO, Annotated

from fastapi import Depends, Request

from fairrec_app.console.fields import Values

MAX_FIELDS = 15_000
"""Four for each of the columns that three files may have, and the settings."""


@dataclass(frozen=True)
class Posted:
    values: Values
    """Without the fields that were left empty."""
    files: dict[str, tuple[str, IO[bytes]]]


async def _read(request: Request, max_files: int) -> AsyncIterator[Posted]:
    async with request.form(max_files=max_files, max_fields=MAX_FIELDS) as form:
        posted = Posted({}, {})
        for name, part in form.multi_items():
            if not isinstance(part, str):
                if part.filename:
                    posted.files[name] = part.filename, part.file
            elif part.strip():
                earlier = posted.values.get(name)
                posted.values[name] = f"{earlier}\n{part}" if earlier else part
        request.scope["typed"] = posted.values
        yield posted


async def _values(request: Request) -> AsyncIterator[Values]:
    async for posted in _read(request, 0):
        yield posted.values


async def _upload(request: Request) -> AsyncIterator[Posted]:
    request.scope["caller"].require("train")  # before any file is read
    async for posted in _read(request, 3):
        yield posted


Typed = Annotated[Values, Depends(_values)]
Upload = Annotated[Posted, Depends(_upload)]
