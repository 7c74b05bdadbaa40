"""A refused request is answered with the nearest page that works, and the cause is shown there.

So no route catches the API's errors. A form posts to its page's address, or to one below it, and
comes back with what was typed.
"""

from fastapi import Request, Response
from starlette.types import Message, Receive, Scope, Send

from fairrec_app.console.form_state import Refusal
from fairrec_app.console.pages import ROOT, home_of, render
from fairrec_app.problems import as_problem


def internal_get(scope: Scope, path: str, query: bytes) -> Scope:
    """The scope of a `GET` that the same caller makes from inside the process."""
    kept = {name: scope[name] for name in ("type", "asgi", "scheme", "key_digest")}
    headers = [each for each in scope["headers"] if not each[0].startswith(b"content-")]
    return kept | {"method": "GET", "path": path, "query_string": query, "headers": headers}


async def _no_body() -> Message:
    return {"type": "http.request"}


class _OtherPage(Response):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope = scope

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"](self.scope, _no_body, send)


async def refuse(request: Request, error: Exception) -> Response:
    scope, path = request.scope, request.scope["path"]
    is_post = request.method == "POST"
    # A page that fails while it shows a refusal passes that refusal on.
    refusal = scope.get("refusal") or Refusal(
        as_problem(error), path if is_post else None, scope.get("typed")
    )
    home = "caller" in scope and ROOT + home_of(scope["caller"])
    if not home or (path == home and not (is_post or scope["query_string"])):
        scope["refusal"] = refusal
        return await render(request, "error.html")
    if is_post:
        nearest = internal_get(scope, path, scope["query_string"])
    else:
        above = path.rpartition("/")[0]
        nearest = internal_get(scope, home if ROOT.startswith(above) else above, b"")
    return _OtherPage({**nearest, "refusal": refusal})
