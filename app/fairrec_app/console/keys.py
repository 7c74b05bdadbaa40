"""Making keys, changing what they reach, and revoking them."""

from fastapi import Request, Response

from fairrec_app.console.api import Api, CurrentApi, Id, Json
from fairrec_app.console.datasets import latest_versions
from fairrec_app.console.fields import Values, read, read_all
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to, render
from fairrec_app.console.posted import Typed

router = console_router()


def _datasets(form: Values) -> list[str] | str | None:
    ids: list[str] | None = read(form, "datasets")
    return "all" if ids and "all" in ids else ids


async def _page(request: Request, api: Api, made: Json | None = None) -> Response:
    page, datasets = await api.page("/keys"), await latest_versions(api)
    return await render(request, "keys.html", page=page, datasets=datasets, made=made)


@router.get("/keys")
async def list_keys(request: Request, api: CurrentApi) -> Response:
    return await _page(request, api)


@router.post("/keys")
async def create_key(request: Request, api: CurrentApi, form: Typed) -> Response:
    """Answers with a page and no redirect, since the secret is shown only this once."""
    asked = read_all(form, "name", "scope") | {"datasets": _datasets(form)}
    return await _page(request, api, await api.call("POST", "/keys", json=asked))


@router.post("/keys/{id}/datasets")
async def change_key(api: CurrentApi, id: Id, form: Typed) -> Response:
    await api.send("PATCH", f"/keys/{id}", json={"datasets": _datasets(form) or []})
    return go_to("/keys")


@router.post("/keys/{id}/revoke")
async def revoke_key(api: CurrentApi, id: Id) -> Response:
    await api.send("DELETE", f"/keys/{id}")
    return go_to("/keys")
