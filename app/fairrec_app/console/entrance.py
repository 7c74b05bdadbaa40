"""Signing in and out, and the files that the sign-in page needs too."""

from typing import Annotated

from fastapi import Form, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from fairrec_app.access import digest, keyring
from fairrec_app.console import sessions
from fairrec_app.console.form_state import Refusal
from fairrec_app.console.guard import OpenRoute, console_router
from fairrec_app.console.pages import ASSETS, ROOT, go_to, render
from fairrec_app.problems import Problem

router = console_router(OpenRoute)

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SIGN_IN_BYTES = 4096


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in ASSETS:
        raise Problem(404, "not_found", "The console has no such file.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}  # their addresses hold a version
    return Response(ASSETS[name], 200, headers, _MEDIA_TYPES[name.rpartition(".")[2]])


@router.get("/sign-in")
async def sign_in_form(request: Request) -> Response:
    return await render(request, "sign_in.html")


@router.post("/sign-in", max_body_size=_SIGN_IN_BYTES)
async def sign_in(
    request: Request,
    key: Annotated[str, Form()] = "",
    back: Annotated[str, Query(alias="next", pattern="^(/|$)")] = "",
) -> Response:
    key_digest = digest(key.strip())
    if not await keyring.identify(key_digest):
        problem = Problem(401, "unauthorized", "This key is wrong or has been revoked.")
        request.scope["refusal"] = Refusal(problem, request.url.path, {})
        return await sign_in_form(request)
    response = go_to(back)
    response.set_cookie(
        sessions.COOKIE,
        await run_in_threadpool(sessions.begin, key_digest),
        max_age=int(sessions.LIFETIME.total_seconds()),
        path=ROOT,
        httponly=True,
        samesite="lax",
        # Behind a proxy only the browser knows whether the connection is encrypted.
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    sessions.end(request.cookies.get(sessions.COOKIE, ""))
    response = go_to("/sign-in")
    response.delete_cookie(sessions.COOKIE, path=ROOT)
    return response
