"""Convert a caller's ids, settings and tables into the forms that the service takes."""

import io
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel
from pydantic_core import to_json
lazy import pandas as pd
lazy import pyarrow.parquet

from fairrec.errors import FairrecError
lazy from fairrec.reading.files.typed import frame_table

type Id = str | int
type Table = str | Path | pd.DataFrame
"""The path of a file or of a folder of parts, or a DataFrame."""
type Fields = BaseModel | Mapping[str, Any] | None
"""Settings, as their typed model or as in JSON."""


def as_ids(ids: Id | Iterable[Id]) -> list[str]:
    """One id or several as text. NumPy's integers count as integers."""
    each: list[object] = (
        list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    )
    for value in each:
        # Taken as text, 7.0 would name another user than 7, and NaN one called "nan".
        if not isinstance(value, str | Integral):
            raise FairrecError(
                "invalid_id", f"An id must be text or an integer, and {value!r} is neither."
            )
    return [str(value) for value in each]


def item_filters(
    candidates: Iterable[Id] | None, exclude: Iterable[Id] | None, categories: Sequence[str] | None
) -> dict[str, Any]:
    filters = {"candidates": candidates, "exclude": exclude, "categories": categories}
    return {name: as_ids(values) for name, values in filters.items() if values is not None}


def as_json(fields: Fields) -> dict[str, Any]:
    if isinstance(fields, BaseModel):
        return fields.model_dump(mode="json", exclude_unset=True)
    return dict(fields or {})


def json_text(value: object) -> str:
    """The value as JSON. It may hold ranges, and NumPy's and pandas' values."""

    def plain(other: Any) -> object:
        return other.tolist() if hasattr(other, "tolist") else list(other)

    return to_json(value, fallback=plain).decode()


@contextmanager
def file_parts(tables: Mapping[str, Table | None]) -> Iterator[dict[str, tuple[str, IO[bytes]]]]:
    """Files are streamed as they are. DataFrames travel as Parquet, which keeps values exact."""
    with ExitStack() as stack:
        parts: dict[str, tuple[str, IO[bytes]]] = {}
        for part, table in tables.items():
            if isinstance(table, str | Path) and Path(table).is_dir():
                archive = stack.enter_context(tempfile.TemporaryFile())
                _zip(Path(table), archive)
                parts[part] = (f"{Path(table).resolve().name}.zip", archive)
            elif isinstance(table, str | Path):
                parts[part] = (Path(table).name, stack.enter_context(Path(table).open("rb")))
            elif table is not None:
                parts[part] = (f"{part}.parquet", _as_parquet(table))
        yield parts


def _zip(folder: Path, sink: IO[bytes]) -> None:
    """Without compression, since the parts that Spark and its like write have their own."""
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_STORED, strict_timestamps=False) as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(file, file.relative_to(folder))


def _as_parquet(frame: pd.DataFrame) -> IO[bytes]:
    file = io.BytesIO()
    pyarrow.parquet.write_table(frame_table(frame), file)
    return file
