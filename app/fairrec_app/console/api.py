"""The console's only way to the service: the API, called in process with the session's key."""

from collections.abc import Iterable
from typing import Annotated, Any

import httpx
from fastapi import Depends, Path, Query, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from fairrec_app.logs import request_id
from fairrec_app.problems import Problem
from fairrec_app.routing import ALIAS_PATTERN, ID_PATTERN

type Json = dict[str, Any]
Id = Annotated[str, Path(pattern=ID_PATTERN)]
AliasName = Annotated[str, Path(pattern=ALIAS_PATTERN)]
ModelName = Annotated[str, Query(pattern=ALIAS_PATTERN)]
"""An alias, or a run's id."""

PAGE_SIZE = 25


class Api:
    def __init__(self, request: Request) -> None:
        self._request = request

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._request.app
        await app({**scope, "key_digest": self._request.scope["key_digest"]}, receive, send)

    async def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Takes httpx's arguments, and raises the API's refusal as it was given."""
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(self._app),
            base_url="http://fairrec/v1",
            headers={"X-Request-Id": request_id.get() or ""},
        ) as client:
            reply = await client.request(method, path, **request)
        if reply.is_error:
            raise Problem(reply.status_code, reply.json()["code"], reply.json()["detail"])
        return reply

    async def call(self, method: str, path: str, **request: Any) -> Json:
        found: Json = (await self.send(method, path, **request)).json()
        return found

    async def get(self, path: str, **query: str | int | None) -> Json:
        return await self.call("GET", path, params={k: v for k, v in query.items() if v} or None)

    async def page(self, path: str, **filters: str | None) -> Json:
        """The page of a list that the address bar's `cursor` names."""
        cursor = self._request.query_params.get("cursor")
        return await self.get(path, limit=PAGE_SIZE, cursor=cursor, **filters)

    async def all(self, path: str, **filters: str | None) -> list[Json]:
        """Every page of a list."""
        found: list[Json] = []
        cursor = None
        while True:
            page = await self.get(path, limit=500, cursor=cursor, **filters)
            found += page["items"]
            if not (cursor := page["next"]):
                return found

    async def find(self, path: str) -> Json | None:
        """None for what was deleted, or what the key may not see."""
        try:
            return await self.get(path)
        except Problem as problem:
            if problem.status in (403, 404):
                return None
            raise

    async def find_each(self, kind: str, ids: Iterable[str]) -> dict[str, Json | None]:
        return {id: await self.find(f"/{kind}/{id}") for id in set(ids)}


CurrentApi = Annotated[Api, Depends()]
