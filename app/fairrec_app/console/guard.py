"""What each console request passes before its body is read: its origin, then its session."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from fairrec_app.access import keyring
from fairrec_app.console import sessions
from fairrec_app.console.pages import ROOT, go_to
from fairrec_app.console.refusals import refuse
from fairrec_app.problems import Problem
from fairrec_app.routing import LimitedRoute

FROM_SCRIPT = "x-console-script"
"""`console.js` sends this header. It goes to a new page itself, so `fetch` must not follow."""


class OpenRoute(LimitedRoute):
    """Refuses other sites' posts, and answers every error with a page."""

    async def admit(self, request: Request) -> Response | None:
        """The answer to give instead of the route's own."""
        if request.method == "POST" and not _is_from_console(request):
            raise Problem(403, "cross_site", "This form was not sent from the console's own page.")
        return None

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            refusal = await self.admit(request)
            await (refusal or super().handle)(scope, receive, send)
        except Problem as problem:
            await (await refuse(request, problem))(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Any]:
        handler: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handler(request)
                if "location" in response.headers and (refusal := request.scope.get("refusal")):
                    raise refusal.problem  # a redirect would lose it
            except Exception as error:
                return await refuse(request, error)
            if "location" in response.headers and FROM_SCRIPT in request.headers:
                response.status_code = HTTPStatus.OK
            return response

        return answer


class SignedInRoute(OpenRoute):
    async def admit(self, request: Request) -> Response | None:
        await super().admit(request)
        token = request.cookies.get(sessions.COOKIE)
        key_digest = token and await run_in_threadpool(sessions.key_digest_of, token)
        if key_digest and (caller := await keyring.identify(key_digest)):
            request.scope.update(caller=caller, key_digest=key_digest)
            return None
        back = self.page_to_return_to(request).removeprefix(ROOT).rstrip("?")
        return go_to(f"/sign-in?{urlencode({'next': back})}" if back else "/sign-in")

    def page_to_return_to(self, request: Request) -> str:
        return f"{request.url.path}?{request.url.query}" if request.method == "GET" else ""


def console_router(route: type[OpenRoute] = SignedInRoute) -> APIRouter:
    return APIRouter(prefix=ROOT, route_class=route)


def _is_from_console(request: Request) -> bool:
    """Browsers set both headers, and no page can. Over plain HTTP they send `Origin` alone."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.url.netloc
