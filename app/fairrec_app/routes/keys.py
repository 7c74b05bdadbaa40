"""API keys and the audit log."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Body, Query
from pydantic import Field
from sqlalchemy.orm import Session

from fairrec.spec import Name, Settings
from fairrec_app.access import digest, granted_datasets, keyring, new_secret, record
from fairrec_app.problems import Problem
from fairrec_app.reach import replace_grants
from fairrec_app.routing import (
    CurrentCaller,
    Cursor,
    Limit,
    Page,
    View,
    api_router,
    find,
    matching,
    needs,
    page,
)
from fairrec_app.store.database import now, transaction
from fairrec_app.store.datasets import DatasetJob, versions
from fairrec_app.store.keys import Event, Key, Scope

router = api_router("/v1", "admin", "Keys")


Datasets = Annotated[list[Name], Field(max_length=10_000)] | Literal["all"]


class KeyRequest(Settings):
    name: Name
    """Who or what will use the key. The audit log shows it."""
    scope: Scope
    """`score` gets lists and scores from aliases. `events` posts events and items. `review` reads
    verdicts and reports. `train` does all three, and works with data, runs and aliases. `admin`
    does everything."""
    datasets: Datasets | None = None
    """Ids, each standing for all its versions, or `all`. The key also reaches what it uploads.
    Default: `all` for `score` and `admin`, and none for the other scopes."""


class KeyChange(Settings):
    datasets: Datasets
    """Replaces all that the key reaches, also what it uploaded."""


class CallerView(View):
    id: str
    name: str
    scope: Scope
    datasets: list[str] | Literal["all"] = "all"
    """The `first_id` of each dataset that it reaches."""


class KeyView(CallerView):
    created_at: datetime
    revoked_at: datetime | None


class NewKey(KeyView):
    key: str
    """Shown this once: only its hash is stored."""


class EventView(View):
    id: str
    at: datetime
    key_id: str
    key_name: str
    action: str
    target: str
    details: dict[str, Any]
    request_id: str | None


@router.post("/keys", status_code=201)
def create_key(
    request: Annotated[KeyRequest, Body(examples=[{"name": "storefront", "scope": "score"}])],
    caller: CurrentCaller,
) -> NewKey:
    secret, datasets = new_secret(), request.datasets
    if datasets is None:
        datasets = "all" if request.scope in ("score", "admin") else []
    with transaction() as session:
        key = Key(name=request.name, scope=request.scope, digest=digest(secret), revoked_at=None)
        session.add(key)
        session.flush()
        view = _grant(session, key, datasets)
        details = view.model_dump(include={"name", "scope", "datasets"})
        record(session, caller, "key.create", key.id, **details)
    return NewKey(key=secret, **dict(view))


@router.get("/keys")
def list_keys(limit: Limit = 50, cursor: Cursor = None) -> Page[KeyView]:
    found = page(Key, limit=limit, cursor=cursor)
    with transaction() as session:
        return Page(items=_views(session, found.items), next=found.next)


@router.patch("/keys/{id}")
def change_key(
    id: str,
    request: Annotated[KeyChange, Body(examples=[{"datasets": ["DATASET_ID"]}])],
    caller: CurrentCaller,
) -> KeyView:
    """Change the datasets that a key reaches. Every API process follows within seconds."""
    with transaction() as session:
        key = find(session, Key, id)
        session.refresh(key, with_for_update=True)  # or two changes at once would add up
        view = _grant(session, key, request.datasets)
        record(session, caller, "key.change", id, name=key.name, datasets=view.datasets)
    keyring.refresh()
    return view


def _grant(session: Session, key: Key, datasets: Datasets) -> KeyView:
    if datasets == "all":
        replace_grants(session, key, None)
    elif key.scope == "admin":
        detail = "`datasets`: an `admin` key can make other keys, so it always reaches `all`."
        raise Problem(422, "invalid_request", detail)
    else:
        replace_grants(session, key, [_first_id(session, id) for id in datasets])
    return _views(session, [key])[0]


def _first_id(session: Session, id: str) -> str:
    """A `first_id` still names its dataset once version 1 has been deleted."""
    return id if versions(session, id) else find(session, DatasetJob, id).first_id


def _views(session: Session, keys: Sequence[Key]) -> list[KeyView]:
    granted = granted_datasets(session, keys)
    views = [KeyView.model_validate(key) for key in keys]
    for view in views:
        if (first_ids := granted[view.id]) is not None:
            view.datasets = sorted(first_ids)
    return views


@router.delete("/keys/{id}", status_code=204)
def revoke_key(id: str, caller: CurrentCaller) -> None:
    """Every API process refuses the key within seconds. It stays listed."""
    with transaction() as session:
        key = find(session, Key, id)
        if not key.revoked_at:
            key.revoked_at = now()
            record(session, caller, "key.revoke", id, name=key.name)
    keyring.refresh()


@router.get("/whoami", openapi_extra=needs("any"))
def whoami(caller: CurrentCaller) -> CallerView:
    """The key that made this request."""
    if caller.datasets is None:
        return CallerView(id=caller.id, name=caller.name, scope=caller.scope)
    with transaction() as session:
        return _views(session, [session.get_one(Key, caller.id)])[0]


@router.get("/audit-log")
def list_events(
    action: Annotated[Name | None, Query(description="Such as `dataset.create`.")] = None,
    target: Annotated[Name | None, Query(description="An id, or an alias's name.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Page[EventView]:
    """Who uploaded, trained, promoted, erased, deleted or changed a key. Newest first."""
    where = matching((Event.action, action), (Event.target, target))
    return Page[EventView].model_validate(dict(page(Event, *where, limit=limit, cursor=cursor)))
