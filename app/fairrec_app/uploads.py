"""The fields of a multipart form."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import File, Form, UploadFile
from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError
from pydantic_core import from_json

from fairrec.spec import Name
from fairrec_app.problems import Problem, describe_invalid
from fairrec_app.validation import refuse_many_faults

MAX_VALUES = 20_000
"""In one field of JSON, which is checked in the process that serves lists."""


def _absent_if_empty(part: Any) -> Any:
    """Browsers send a file input that was left alone as a part with no name and no bytes."""
    return part if part != "" and (getattr(part, "filename", True) or part.size) else None


def _text_of(part: Any) -> Any:
    """`curl -F options=@options.json` sends the field as a file."""
    return part.file.read(2**20).decode("utf-8-sig") if hasattr(part, "file") else part


OptionalFile = Annotated[UploadFile | None, BeforeValidator(_absent_if_empty)]
JsonText = Annotated[str, BeforeValidator(_text_of)]
Label = Annotated[Name | None, Form(description="A label for people. Default: the file's name.")]


def file_field(description: str) -> Any:
    return File(description=f"{description} CSV, JSON Lines, Parquet or xlsx; gzip or zip too.")


def parse_field[Model: BaseModel](model: type[Model], field: str, text: str | None) -> Model:
    text, place = text or "{}", ("body", field)
    if text.count(",") >= MAX_VALUES:
        raise Problem(422, "invalid_request", f"`{field}` has over {MAX_VALUES:,} values.")
    with suppress(ValueError):  # pydantic says below where the JSON breaks
        refuse_many_faults(TypeAdapter(model), from_json(text), place)
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise describe_invalid(error.errors(), place) from None


def label_of(file: UploadFile) -> str | None:
    return "".join(filter(str.isprintable, file.filename or ""))[-200:] or None
