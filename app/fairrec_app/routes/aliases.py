"""Aliases: lasting names, such as `production`, for the run that is being served."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Self

import anyio
import numpy as np
from fastapi import Body
from pydantic import model_validator
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from fairrec.recommender.labels import Catalogue, as_text
from fairrec.results import DataSummary, Verdict
from fairrec.spec import Settings
from fairrec_app.access import Caller, record
from fairrec_app.checks import LatestCheck, delete_checks, latest_check
from fairrec_app.problems import Problem
from fairrec_app.refreshing import remove_refreshes
from fairrec_app.review import shown_to
from fairrec_app.routes.refreshes import (
    RefreshView,
    ScheduleView,
    refresh_view,
    schedule_view,
)
from fairrec_app.routing import (
    AliasName,
    CurrentCaller,
    Cursor,
    IdFilter,
    Limit,
    Page,
    View,
    api_router,
    matching,
    needs,
    page,
)
from fairrec_app.serving import moves
from fairrec_app.serving.registry import registry
from fairrec_app.serving.requests import MAX_ITEMS, Ids, Promotion, Rollback
from fairrec_app.serving.targets import find_alias, is_id, look_up_run
from fairrec_app.store.aliases import Action, Alias, AliasMove, Use
from fairrec_app.store.database import new_id, now, transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.files import empty_trash
from fairrec_app.store.refreshes import RefreshJob
from fairrec_app.store.runs import RunJob
from fairrec_app.store.timetables import find_timetable

router = api_router("/v1/aliases", "train", "Aliases")

UNAVAILABLE_SHARE = 0.2
"""With more of the items unavailable, the alias warns that its lists were never judged."""


class Unavailable(Settings):
    item_ids: Ids


class UnavailableChange(Settings):
    add: Ids = []  # noqa: RUF012
    remove: Ids = []  # noqa: RUF012

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if both := set(as_text(self.add)).intersection(as_text(self.remove)):
            raise ValueError(f"the item {min(both)[:80]!r} is in both `add` and `remove`")
        return self


class _Pointing(View):
    run_id: str
    verdict: Verdict | None
    reason: str | None
    serves: list[Use]


class MoveView(_Pointing):
    id: str
    action: Action
    key_name: str
    refresh_id: str | None
    """The refresh that made this move. Null if a person did."""
    created_at: datetime


class AliasView(_Pointing):
    name: str
    unavailable_items: int
    updated_at: datetime
    rollback_to: MoveView | None = None
    """The move that a rollback would bring back; null if there is none that it could."""
    dataset_id: str | None = None
    """The version that the run was trained on."""
    trained_at: datetime | None = None
    data_until: datetime | None = None
    """The time of the last event that the run had or, without times, when its version was made."""
    schedule: ScheduleView | None = None
    latest_refresh: RefreshView | None = None
    latest_check: LatestCheck | None = None
    """The monitor's latest audit of what was really served."""
    warnings: list[str] = []  # noqa: RUF012
    """Why the run's verdict may not describe what is being served."""


def _view(alias: Alias, caller: Caller, catalogue: Catalogue | None = None) -> AliasView:
    """Only with the `catalogue` can it warn of items that have expired."""
    view = AliasView.model_validate(alias)
    with transaction() as session:
        with suppress(Problem):
            view.rollback_to = MoveView.model_validate(moves.rollback_move(session, alias))
        view.latest_check = latest_check(session, alias)
        run = session.get(RunJob, alias.run_id)
        dataset = run and session.get(DatasetJob, run.dataset_id)
        if timetable := find_timetable(session, alias.id, "refresh"):
            view.schedule = schedule_view(timetable)
    for refresh in page(RefreshJob, RefreshJob.alias_id == alias.id, limit=1).items:
        view.latest_refresh = shown_to(caller, refresh_view(refresh))
    if run and run.result and dataset:  # unless they were replaced and deleted just now
        data = DataSummary.model_validate(run.result["data"])
        view.dataset_id, view.trained_at = dataset.id, run.finished_at
        view.data_until = data.until or dataset.created_at
        view.warnings = list(_warnings(view, data.items_available or data.items))
        if catalogue:
            view.warnings += _expiry_warnings(view, catalogue, data.available_at or run.finished_at)
    return view


def _deciding_check(view: AliasView) -> LatestCheck | None:
    """The latest check, if it came to a verdict on what is served today."""
    check = view.latest_check
    return check if check and not check.outdated and check.verdict != "inconclusive" else None


def _warnings(view: AliasView, judged_items: int) -> Iterator[str]:
    check, refresh = view.latest_check, view.latest_refresh
    if check and check.alarm:
        yield "A check of what was really served has failed, and none has passed since."
    many = view.unavailable_items > UNAVAILABLE_SHARE * judged_items
    if many and "lists" in view.serves and not _deciding_check(view):
        yield (
            f"{view.unavailable_items:,} items are unavailable, which is a large part of those "
            "that the run was judged on. Its verdict may not describe the lists that are served "
            "now. Turn on the monitor and run a check to find out."
        )
    if refresh and refresh.live_run_id == view.run_id:
        if refresh.state == "failed":
            yield f"The latest refresh, {refresh.id}, failed, so the model was not renewed."
        elif refresh.result and not refresh.result.promoted:
            yield f"The latest refresh kept this model. {refresh.result.reason}"


def _expiry_warnings(view: AliasView, catalogue: Catalogue, judged: datetime | None) -> list[str]:
    if check := _deciding_check(view):
        judged = check.created_at
    if judged is None or (is_open := catalogue.available_at(None)) is None:
        return []
    was_open = catalogue.available_at(1000 * judged.timestamp())
    was_open = np.ones_like(is_open) if was_open is None else was_open
    if (expired := np.count_nonzero(was_open & ~is_open)) <= UNAVAILABLE_SHARE * was_open.sum():
        return []
    return [
        f"{expired:,} of {was_open.sum():,} items have expired since the lists were last judged, "
        "so the verdict may not describe those that are served now. Refresh the model, or turn on "
        "the monitor and run a check."
    ]


async def _check_file(run_id: str) -> None:
    """An alias must never point at a model that cannot be served."""
    await registry.models.read(await run_in_threadpool(look_up_run, run_id))


@router.get("", openapi_extra=needs("review"))
def list_aliases(
    caller: CurrentCaller, run_id: IdFilter = None, limit: Limit = 50, cursor: Cursor = None
) -> Page[AliasView]:
    found = page(Alias, *matching((Alias.run_id, run_id)), limit=limit, cursor=cursor)
    return Page(items=[_view(alias, caller) for alias in found.items], next=found.next)


@router.put("/{name}")
async def promote(
    name: AliasName,
    request: Annotated[Promotion, Body(examples=[{"run_id": "RUN_ID", "serves": ["scores"]}])],
    caller: CurrentCaller,
) -> AliasView:
    """Make or move an alias. By the time of the reply, every API process serves the new run."""
    if is_id(name):
        raise Problem(422, "invalid_request", "`name`: an alias must not look like an id.")
    await _check_file(request.run_id)
    alias = await run_in_threadpool(moves.promote, name, request, caller)
    return await run_in_threadpool(_view, alias, caller)


@router.get("/{name}", openapi_extra=needs("review"))
def get_alias(name: AliasName, caller: CurrentCaller) -> AliasView:
    with transaction() as session:
        alias = find_alias(session, name)
    catalogue = None
    if "lists" in alias.serves:
        with suppress(Problem):  # A model that cannot be loaded must not hide its alias.
            catalogue = anyio.from_thread.run(registry.catalogue, name)
    return _view(alias, caller, catalogue)


@router.delete("/{name}", status_code=204)
def delete_alias(name: AliasName, caller: CurrentCaller) -> None:
    """Its schedule, refreshes and checks go too. Its runs stay, and so does the audit log."""
    with moves.changing() as session:
        alias = moves.locked(session, name)
        remove_refreshes(session, caller, RefreshJob.alias_id == alias.id)
        delete_checks(session, alias)
        session.delete(alias)
        record(session, caller, "alias.delete", name)
    empty_trash()


@router.get("/{name}/history", openapi_extra=needs("review"))
def get_alias_history(name: AliasName, limit: Limit = 50, cursor: Cursor = None) -> Page[MoveView]:
    """Promotions and rollbacks, newest first."""
    with transaction() as session:
        own = AliasMove.alias_id == find_alias(session, name).id
    return Page[MoveView].model_validate(dict(page(AliasMove, own, limit=limit, cursor=cursor)))


@router.post("/{name}/rollback")
async def roll_back(
    name: AliasName,
    caller: CurrentCaller,
    request: Annotated[
        Rollback | None, Body(examples=[{"reason": "Clicks fell", "expect_run_id": "RUN_ID"}])
    ] = None,
) -> AliasView:
    """Go back to the run before, and to what it served. Each further rollback goes back one."""
    request = request or Rollback()
    seen, earlier = await run_in_threadpool(moves.plan_rollback, name, request)
    await _check_file(earlier.run_id)
    alias = await run_in_threadpool(moves.roll_back, seen, earlier, request.reason, caller)
    return await run_in_threadpool(_view, alias, caller)


@router.get("/{name}/unavailable")
def get_unavailable(name: AliasName) -> Unavailable:
    with transaction() as session:
        return Unavailable(item_ids=[*find_alias(session, name).unavailable])


@router.put("/{name}/unavailable")
def set_unavailable(
    name: AliasName,
    request: Annotated[Unavailable, Body(examples=[{"item_ids": ["job001"]}])],
    caller: CurrentCaller,
) -> Unavailable:
    """Replace the set of items that this alias never lists, whichever run it serves."""
    with moves.changing() as session:
        alias = moves.locked(session, name)
        return _store_unavailable(session, alias, set(as_text(request.item_ids)), caller)


@router.patch("/{name}/unavailable")
def change_unavailable(
    name: AliasName,
    request: Annotated[UnavailableChange, Body(examples=[{"add": ["job001"], "remove": []}])],
    caller: CurrentCaller,
) -> Unavailable:
    """Change the set in part. Changes that arrive together all take effect."""
    with moves.changing() as session:
        alias = moves.locked(session, name)
        item_ids = {*alias.unavailable, *as_text(request.add)}.difference(as_text(request.remove))
        if len(item_ids) > MAX_ITEMS:
            detail = f"At most {MAX_ITEMS:,} items can be unavailable. Remove some first."
            raise Problem(422, "invalid_request", detail)
        return _store_unavailable(session, alias, item_ids, caller)


def _store_unavailable(
    session: Session, alias: Alias, item_ids: set[str], caller: Caller
) -> Unavailable:
    alias.unavailable, alias.unavailable_items = sorted(item_ids), len(item_ids)
    alias.unavailable_version, alias.updated_at = new_id("set"), now()
    record(session, caller, "alias.unavailable", alias.name, items=len(item_ids))
    return Unavailable(item_ids=[*alias.unavailable])
