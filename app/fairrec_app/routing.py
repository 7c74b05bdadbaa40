"""What all routes share: the scope and size checks, which run before the body is read."""

import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import InstrumentedAttribute, Session
from starlette import types as asgi
from starlette.datastructures import Headers

from fairrec_app.access import Caller, Need
from fairrec_app.large_requests import LARGE, PASSED_ON, second_process
from fairrec_app.problems import Problem
from fairrec_app.reach import reachable
from fairrec_app.settings import settings
from fairrec_app.store.database import Base, transaction
from fairrec_app.store.keys import Scope
from fairrec_app.validation import refuse_many_faults

ALIAS_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
ID_PATTERN = r"^[a-z]+_[0-9a-f]{19}$"
SMALL = 1024
"""A body of up to this many bytes is too small to hold many faults."""


class CheckedRequest(Request):
    def __init__(self, request: Request, expected: TypeAdapter[Any]) -> None:
        super().__init__(request.scope, request.receive)
        self._expected = expected

    async def json(self) -> Any:
        value = await super().json()
        if len(await self.body()) > SMALL:
            refuse_many_faults(self._expected, value, ("body",))
        return value


class LimitedRoute(APIRoute):
    """Refuses a body over the limit for its kind, and keeps JSON from stalling the lists."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        if self.max_body_size is None and {"POST", "PUT", "PATCH"} & set(self.methods or ()):
            upload = any(isinstance(p.field_info, params.File) for p in self.dependant.body_params)
            limit = settings().max_upload_size if upload else settings().max_body_size
            options["max_body_size"] = int(limit)
            super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, body = super().get_route_handler(), self.body_field
        if body is None or isinstance(body.field_info, params.Form):
            return handler
        expected: TypeAdapter[Any] = TypeAdapter(body.field_info.annotation or Any)

        async def answer(request: Request) -> Response:
            request = CheckedRequest(request, expected)
            content = await request.body()
            if len(content) > LARGE and PASSED_ON not in request.scope:
                return await second_process.answer(request.scope, content)
            return await handler(request)

        return answer

    async def handle(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        # FastAPI enforces the limit too, but answers a declared length in plain text.
        limit = self.max_body_size
        if limit and int(Headers(scope=scope).get("content-length", 0)) > limit:
            raise Problem(413, "too_large", f"The body is over the limit of {limit:,} bytes.")
        await super().handle(scope, receive, send)


def needs(scope: Need) -> dict[str, Any]:
    """As `openapi_extra`, gives one route another scope than its router's."""
    return {"x-scope": scope}


def api_router(prefix: str, needed: Scope, tag: str) -> APIRouter:
    class GuardedRoute(LimitedRoute):
        def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
            extra = needs(needed) | (options.get("openapi_extra") or {})
            self.needed: Need = extra["x-scope"]
            super().__init__(path, endpoint, **options | {"openapi_extra": extra})

        async def handle(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
            scope["caller"].require(self.needed)
            await super().handle(scope, receive, send)

    return APIRouter(prefix=prefix, tags=[tag], route_class=GuardedRoute)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


CurrentCaller = Annotated[Caller, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=500, description="The most items on a page.")]
Cursor = Annotated[str | None, Query(pattern=ID_PATTERN, description="The last page's `next`.")]
AliasName = Annotated[str, Path(pattern=ALIAS_PATTERN, examples=["production"])]
IdFilter = Annotated[str | None, Query(pattern=ID_PATTERN)]


class View(BaseModel):
    """A reply, read from a row's attributes."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Page[T](BaseModel):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


def find[Row: Base](session: Session, table: type[Row], id: str) -> Row:
    """The row, if the caller reaches it."""
    query = select(table).where(table.__table__.c.id == id, reachable(table))
    row = session.scalar(query) if re.fullmatch(ID_PATTERN, id) else None
    if row is None:
        kind = table.__tablename__.replace("_", " ")
        raise Problem(404, "not_found", f"None of the {kind} has the id {id[:80]!r}.")
    return row


def matching(*wanted: tuple[InstrumentedAttribute[Any], str | None]) -> list[ColumnElement[bool]]:
    """A condition for each column whose filter was given."""
    return [column == value for column, value in wanted if value]


def page[Row: Base](
    table: type[Row], *where: ColumnElement[bool], limit: int = 50, cursor: str | None = None
) -> Page[Any]:
    """The rows that the caller reaches, of a table whose ids come from `new_id`, newest first."""
    id = table.__table__.c.id
    query = select(table).where(*where, reachable(table)).order_by(id.desc()).limit(limit + 1)
    with transaction() as session:
        rows: list[Any] = list(session.scalars(query.where(id < cursor) if cursor else query))
    return Page(items=rows[:limit], next=rows[limit - 1].id if len(rows) > limit else None)
