"""Reports and files, passed on from the API as they are made."""

import json
from typing import Literal

from fastapi import Request, Response
from starlette.types import Message, Receive, Scope, Send

from fairrec_app.console.api import AliasName, Id
from fairrec_app.console.guard import SignedInRoute, console_router
from fairrec_app.console.refusals import internal_get, refuse
from fairrec_app.problems import Problem


class DownloadRoute(SignedInRoute):
    def page_to_return_to(self, request: Request) -> str:
        """A browser that is sent to a file after signing in would stay on the sign-in page."""
        is_page = request.url.path.endswith("/report") and not request.url.query
        return request.url.path if is_page else request.url.path.rpartition("/")[0]


router = console_router(DownloadRoute)


class Relay(Response):
    """The API's answer to a `GET`, streamed with its own headers. A refusal becomes a page."""

    def __init__(self, path: str, save_as: str | None) -> None:
        super().__init__()
        self.path, self.save_as = f"/v1{path}", save_as

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, refusal = 0, bytearray()

        async def pass_on(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status >= 400:
                refusal.extend(message.get("body", b""))
                return
            if "headers" in message and self.save_as:
                attachment = f'attachment; filename="{self.save_as}"'.encode()
                message["headers"].append((b"content-disposition", attachment))
            await send(message)

        await scope["app"](internal_get(scope, self.path, b""), receive, pass_on)
        if status >= 400:
            document = json.loads(refusal)
            problem = Problem(status, document["code"], document["detail"])
            await (await refuse(Request(scope), problem))(scope, receive, send)


@router.get("/aliases/{name}/checks/plot")
async def fetch_plot(name: AliasName) -> Response:
    return Relay(f"/aliases/{name}/checks/plot", None)


@router.get("/{kind}/{id}/{file}")
async def fetch(
    kind: Literal["runs", "audits", "experiments", "exports"],
    id: Id,
    file: Literal["report", "predictions", "lists", "results", "bias-table", "file"],
    save: bool = False,
) -> Response:
    """With `save`, a report is a file to keep rather than a page."""
    return Relay(f"/{kind}/{id}/{file}", f"{id}.html" if save and file == "report" else None)
