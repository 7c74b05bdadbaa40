"""The console's front door, and the addresses that nothing else answers."""

from fastapi import Request, Response

from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, home_of
from fairrec_app.problems import Problem

router = console_router()


@router.get("")
@router.get("/")
async def home(request: Request) -> Response:
    return go_to(home_of(request.scope["caller"]))


@router.get("/session", status_code=204)
async def check_session() -> None:
    """`console.js` asks before it sends a form, so that an ended session loses nothing."""


@router.api_route("/{path:path}", methods=["GET", "POST"])
async def no_such_page() -> Response:
    raise Problem(404, "not_found", "The console has no such page. This is the nearest one.")
