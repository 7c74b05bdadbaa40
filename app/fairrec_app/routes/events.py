"""Events, items and answers that arrive one batch at a time."""

import asyncio
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import Body, Response
from prometheus_client import Counter
from pydantic import ConfigDict, Field, SkipValidation, with_config
from pydantic_core import to_json
from sqlalchemy import func, select

from fairrec.spec import Settings
from fairrec_app.access import Caller, record
from fairrec_app.changes.batch import Batch
from fairrec_app.changes.intake import intake, latest_version
from fairrec_app.problems import MAX_FIELD_ERRORS, Problem
from fairrec_app.routing import CurrentCaller, View, api_router, needs
from fairrec_app.serving.lease import wait_for_leases
from fairrec_app.store.database import transaction
from fairrec_app.store.events import Change, Subject

router = api_router("/v1/datasets/{id}", "events", "Events")

MAX_RECORDS = 10_000
POSTED = Counter("fairrec_posted", "Posted events, items and users.", ["subject", "outcome"])

_BATCH = Field(max_length=MAX_RECORDS)
_DESCRIBED = ConfigDict(use_attribute_docstrings=True)
_OPEN = ConfigDict(use_attribute_docstrings=True, extra="allow")


# These three only describe the records. Each is checked by itself, so that it fails by itself.
@with_config(_DESCRIBED)
class PostedEvent(TypedDict):
    user_id: str | int
    item_id: str | int
    event: NotRequired[str | None]
    """Its kind, such as `view` or `apply`."""
    rating: NotRequired[float | None]
    timestamp: NotRequired[str | float | None]
    """A date and time, or a count since 1970. Default: when the batch arrives."""
    event_id: NotRequired[str | int | None]
    """Makes a retry safe: an event whose id the dataset has already taken adds nothing."""


@with_config(_OPEN)
class PostedItem(TypedDict):
    """Further fields hold numbers. A field that is left out stays as it is, and null clears it."""

    item_id: str | int
    title: NotRequired[str | None]
    description: NotRequired[str | None]
    categories: NotRequired[list[str] | str | None]
    available_from: NotRequired[str | float | None]
    available_until: NotRequired[str | float | None]


@with_config(_OPEN)
class PostedUser(TypedDict):
    """Further fields are the dataset's attributes. Null takes an answer back."""

    user_id: str | int
    allow_inference: NotRequired[bool]
    """Whether attributes that the user has not disclosed may be estimated."""


class EventBatch(Settings):
    events: Annotated[list[SkipValidation[PostedEvent]], _BATCH]


class ItemBatch(Settings):
    items: Annotated[list[SkipValidation[PostedItem]], _BATCH]


class UserBatch(Settings):
    users: Annotated[list[SkipValidation[PostedUser]], _BATCH]


@with_config(_DESCRIBED)
class Rejection(TypedDict):
    index: int
    """The record's place in the batch, from 0."""
    event_id: NotRequired[str]
    detail: str


@with_config(_DESCRIBED)
class BatchReceipt(TypedDict):
    """Each record of the batch is counted or listed in exactly one of the first four fields."""

    accepted: int
    duplicates: int
    """Events whose `event_id` was stored before."""
    erased: int
    """Records that were left out because they would undo an erasure."""
    rejected: list[Rejection]
    future_timestamps: int
    """Accepted events whose time was over a day ahead. They got the time of their arrival."""
    ignored_fields: dict[str, str]
    """Fields that were not kept, each with the reason."""


class WaitingChanges(View):
    version_id: str
    """The latest version that has been read."""
    events: int = 0
    items: int = 0
    users: int = 0


_EVENTS = {"events": [{"user_id": "u0001", "item_id": "job001", "event_id": "8c1f"}]}
_ITEMS = {"items": [{"item_id": "job900", "title": "Welder", "available_until": "2040-01-31"}]}
_USERS = {"users": [{"user_id": "u0001", "allow_inference": False}]}


@router.post("/events", response_model=BatchReceipt)
async def post_events(
    id: str, request: Annotated[EventBatch, Body(examples=[_EVENTS])], caller: CurrentCaller
) -> Response:
    """Store what users did. Aliases reflect it within a second, and the next version holds it.

    A bad event is listed in `rejected`, and the others are stored. If all are bad, that is a 422.
    """
    return _receipt(await _take(id, "events", request.events, caller))


@router.post("/items", response_model=BatchReceipt)
async def post_items(
    id: str, request: Annotated[ItemBatch, Body(examples=[_ITEMS])], caller: CurrentCaller
) -> Response:
    """Add items, or change some of their fields. Aliases can list them within seconds."""
    return _receipt(await _take(id, "items", request.items, caller))


@router.post("/users", response_model=BatchReceipt, openapi_extra=needs("train"))
async def post_users(
    id: str, request: Annotated[UserBatch, Body(examples=[_USERS])], caller: CurrentCaller
) -> Response:
    """Change users' consent or answers. Once this replies, no model guesses about one who refused.

    New answers and new consent count from the next version on.
    """
    batch = await _take(id, "users", request.users, caller)
    await asyncio.to_thread(_report_answers, batch, caller)
    return _receipt(batch)


@router.get("/changes", openapi_extra=needs("train"))
def get_changes(id: str) -> WaitingChanges:
    """Count the records that wait for the next version. `POST /versions` with no files makes it."""
    version = latest_version(id)
    later = (Change.first_id == version.first_id) & (Change.seq > version.changes_through)
    sizes = select(Change.subject, func.sum(Change.size)).where(later).group_by(Change.subject)
    with transaction() as session:
        return WaitingChanges(version_id=version.id, **dict(session.execute(sizes).all()))


async def _take(id: str, subject: Subject, posted: list[Any], caller: Caller) -> Batch:
    batch = await intake.take(id, subject, posted, caller)
    outcomes = {
        "accepted": len(batch.rows),
        "rejected": len(batch.rejected),
        "duplicate": batch.duplicates,
        "erased": batch.erased,
    }
    for outcome, count in outcomes.items():
        if count:
            POSTED.labels(subject, outcome).inc(count)
    if posted and len(batch.rejected) == len(posted):
        faults = sorted(batch.rejected.items())[:MAX_FIELD_ERRORS]
        detail = " ".join(f"`{subject}.{place}`: {cause}" for place, cause in faults)
        raise Problem(422, "all_rejected", f"Nothing was stored. {detail}")
    return batch


def _report_answers(batch: Batch, caller: Caller) -> None:
    with transaction() as session:
        record(session, caller, "dataset.users", batch.destination.first_id, users=len(batch.rows))
    wait_for_leases()


def _receipt(batch: Batch) -> Response:
    rejected = [
        Rejection(index=place, detail=cause) for place, cause in sorted(batch.rejected.items())
    ]
    for each in rejected:
        if event_id := batch.event_ids.get(each["index"]):
            each["event_id"] = event_id
    receipt = BatchReceipt(
        accepted=len(batch.rows),
        duplicates=batch.duplicates,
        erased=batch.erased,
        rejected=rejected,
        future_timestamps=len(batch.retimed & batch.rows.keys()),
        ignored_fields=batch.ignored_fields,
    )
    return Response(to_json(receipt), media_type="application/json")
