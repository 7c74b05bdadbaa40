"""Errors as RFC 9457 problem documents."""

import errno
import json
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from fairrec.errors import FairrecError, is_storage_down
from fairrec_app.logs import log

MEDIA_TYPE = "application/problem+json"
DATABASE_DOWN = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
POSTGRESQL_DISK_FULL = "53100"
MAX_FIELD_ERRORS = 10


class Problem(FairrecError):
    """A refusal with its HTTP status. Any other `FairrecError` is a 422."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(code, detail)
        self.status = status
        self.headers = headers


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable, and meant for programs.")
    detail: str = Field(description="What failed, and how to fix it.")


def describe_invalid(errors: Sequence[Mapping[str, Any]], within: Sequence[str] = ()) -> Problem:
    """Pydantic's errors as one sentence each. The values, which may be personal, are left out."""
    sentences = []
    for error in errors[:MAX_FIELD_ERRORS]:
        if error["type"] == "json_invalid":
            return Problem(422, "invalid_json", f"This is not valid JSON: {error['ctx']['error']}.")
        place = ".".join(str(part)[:80] for part in (*within, *error["loc"]))
        message = "no such field" if error["type"] == "extra_forbidden" else error["msg"]
        if isinstance(error.get("input"), bytes) and place == "body":
            message = "send JSON with the header `Content-Type: application/json`"
        message = message.removeprefix("Value error, ").rstrip(".")
        field = place.removeprefix("body").removeprefix(".")
        sentences.append(f"`{field}`: {message}." if field else f"{message}.")
    return Problem(422, "invalid_request", " ".join(sentences))


def is_storage_full(error: BaseException) -> bool:
    if isinstance(error, exc.DBAPIError):
        sqlite_code = getattr(error.orig, "sqlite_errorcode", None)
        return sqlite_code == sqlite3.SQLITE_FULL or _sqlstate(error) == POSTGRESQL_DISK_FULL
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _sqlstate(error: exc.DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)


def as_problem(error: BaseException) -> Problem:
    match error:
        case Problem():
            return error
        case FairrecError():
            return Problem(422, error.code, error.detail)
        case RequestValidationError():
            return describe_invalid(error.errors())
        case HTTPException(__cause__=RecursionError()):
            return Problem(422, "invalid_json", "The JSON is nested too deeply.")
        case HTTPException(__cause__=OSError() | FairrecError() as cause):
            return as_problem(cause)
        case ClientDisconnect():
            return Problem(
                400, "bad_request", "The client disconnected before the request was complete."
            )
        case HTTPException(status_code=413):
            return Problem(413, "too_large", "The request's body is over the service's limit.")
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return Problem(error.status_code, code, error.detail, error.headers)
    log("unexpected exception", error)
    if is_storage_full(error):
        return Problem(507, "storage_full", "The service's disk is full. Free space and retry.")
    if isinstance(error, DATABASE_DOWN):
        detail = "The database cannot be reached or written to. Retry shortly."
        return Problem(503, "database_unavailable", detail, {"Retry-After": "2"})
    if is_storage_down(error):
        detail = "The file store cannot be reached. Retry shortly."
        return Problem(503, "storage_unavailable", detail, {"Retry-After": "2"})
    if isinstance(error, FileNotFoundError):
        return Problem(409, "files_missing", "The files were just deleted, or the store lost them.")
    return Problem(
        500, "internal_error", "fairrec had an internal error. The service's log has the trace."
    )


def problem_response(error: BaseException) -> Response:
    problem = as_problem(error)
    document = ProblemDocument(
        title=HTTPStatus(problem.status).phrase,
        status=problem.status,
        code=problem.code,
        detail=problem.detail,
    )
    # json.dumps escapes the lone surrogates that a quoted request may hold.
    return Response(json.dumps(dict(document)), problem.status, problem.headers, MEDIA_TYPE)
