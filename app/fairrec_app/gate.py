"""What every request passes first: its id, the key check, metrics and the log.

Plain ASGI, because `BaseHTTPMiddleware` would cost a scoring request 40% of its speed.
"""

import re
from random import getrandbits
from time import perf_counter

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairrec_app.access import Caller, digest, keyring
from fairrec_app.large_requests import PASSED_ON
from fairrec_app.logs import log, request_id
from fairrec_app.problems import Problem, problem_response
from fairrec_app.reach import current_caller

GUARDED = ("/v1", "/metrics")
UNLOGGED = ("/v1/models/", "/healthz", "/readyz", "/metrics")
UNLOGGED_ENDINGS = ("/events", "/items")
"""Too frequent to log when they succeed; the metrics count them."""
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
REQUEST_ID = re.compile(rb"[\w-]{8,64}")

REQUESTS = Histogram(
    "fairrec_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5, 10, 60),
)


async def authenticate(header: bytes, key_digest: str | None) -> Caller:
    """`key_digest` comes from the console, which calls the API in process for a session."""
    scheme, _, key = header.decode("latin-1").partition(" ")
    if not key_digest and scheme.lower() != "bearer":
        detail = "Send a key in the header `Authorization: Bearer KEY`."
    elif caller := await keyring.identify(key_digest or digest(key.strip())):
        return caller
    else:
        detail = "This key is wrong or has been revoked."
    raise Problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, headers = perf_counter(), 0, dict(scope["headers"])
        name = headers.get(b"x-request-id", b"")
        if not REQUEST_ID.fullmatch(name):
            name = b"%016x" % getrandbits(64)
        request_id.set(name.decode())

        async def respond(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", name)]
            await send(message)

        try:
            if scope["path"].startswith(GUARDED):
                header = headers.get(b"authorization", b"")
                scope["caller"] = await authenticate(header, scope.get("key_digest"))
            current_caller.set(scope.get("caller"))
            await self.app(scope, receive, respond)
        except Exception as error:
            if status:
                raise
            await problem_response(error)(scope, receive, respond)
        finally:
            if PASSED_ON not in scope:  # the first process counts and logs it
                observe(scope, status, perf_counter() - started)
        return None


def observe(scope: Scope, status: int, seconds: float) -> None:
    # The route's template, never the path or query, where a caller may have put a user's id.
    route = getattr(scope.get("route"), "path", "unmatched")
    method = scope["method"] if scope["method"] in METHODS else "other"
    REQUESTS.labels(method, route, status).observe(seconds)
    path = scope["path"]
    if status >= 400 or not (path.startswith(UNLOGGED) or path.endswith(UNLOGGED_ENDINGS)):
        key_id = getattr(scope.get("caller"), "id", None)
        ms = round(seconds * 1000, 1)
        log("request", method=method, route=route, status=status, ms=ms, key_id=key_id)
