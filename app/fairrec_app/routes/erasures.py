"""Erasing users, or withdrawing their attributes or their consent."""

import json
from io import BytesIO
from typing import Annotated, Self

from fastapi import Body, UploadFile
from pydantic import Field, model_validator
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from fairrec.reading.files.layout import stored_name
from fairrec.reading.options import ErasureScope
from fairrec.recommender.labels import stored
from fairrec.spec import Name, Settings
from fairrec_app import jobs
from fairrec_app.access import Caller, record
from fairrec_app.problems import Problem
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import CurrentCaller, View, api_router
from fairrec_app.serving.requests import Id
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.erasures import USER_IDS, Digests, ErasureJob, Receipt, Tombstone
from fairrec_app.store.jobs import UNFINISHED, Job

router = api_router("/v1/erasures", "admin", "Erasures")

MAX_USERS = 10_000
EXAMPLE = {"user_ids": ["u0042"], "dataset_id": "DATASET_ID"}


class People(Settings):
    user_ids: list[Id] = Field(min_length=1, max_length=MAX_USERS, fail_fast=True)
    dataset_id: Name | None = None
    """Any version of a dataset, which stands for all of its versions."""
    all_datasets: bool = False
    """Apply to every dataset instead, including those that are uploaded later."""

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.all_datasets == bool(self.dataset_id):
            raise ValueError(
                "give either `dataset_id` or `all_datasets: true`, as the same id may be "
                "another person in another dataset"
            )
        return self

    def digests(self) -> set[str]:
        digest = Digests()
        return {digest(stored(user_id)) for user_id in self.user_ids}

    def first_id(self) -> str | None:
        return jobs.get(DatasetJob, self.dataset_id).first_id if self.dataset_id else None


class ErasureRequest(People):
    what: ErasureScope = "user"
    """Everything about the users, their attributes, or only their consent to inference."""
    attributes: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = None
    """With `what: attribute`, the ones to withdraw. Default: all."""

    @model_validator(mode="after")
    def _check_attributes(self) -> Self:
        if self.attributes and self.what != "attribute":
            raise ValueError("`attributes` needs `what: attribute`")
        return self


class ErasureView(JobView):
    what: ErasureScope
    attributes: list[str] | None
    first_id: str | None
    """The id of version 1 of the dataset that the erasure applies to, or null for all datasets."""
    receipt: Receipt
    """Complete once the erasure has succeeded."""


class Lifted(View):
    tombstones: int


@router.post("", status_code=202)
def create_erasure(
    request: Annotated[ErasureRequest, Body(examples=[EXAMPLE])],
    caller: CurrentCaller,
    idempotency_key: IdempotencyKey = None,
) -> ErasureView:
    """Rewrite datasets, models and predictions, and keep later uploads from undoing it.

    The ids are kept only until the erasure ends. It cannot be cancelled or undone.
    """
    first_id, digests = request.first_id(), request.digests()
    attributes = request.attributes and _stored_names(request.attributes, first_id)
    demand = {"first_id": first_id, "what": request.what, "attributes": attributes}
    erasure = ErasureJob(**demand, receipt=Receipt(users_requested=len(digests)).model_dump())

    def add_tombstones(session: Session) -> None:
        rows = [demand | {"erasure_id": erasure.id, "digest": digest} for digest in digests]
        session.execute(insert(Tombstone), rows)

    user_ids = json.dumps([stored(user_id) for user_id in request.user_ids])
    submitted = jobs.submit(
        erasure,
        caller,
        idempotency_key=idempotency_key,
        request=request,
        uploads={USER_IDS: UploadFile(BytesIO(user_ids.encode()))},
        also=add_tombstones,
    )
    return ErasureView.model_validate(submitted)


@router.post("/lift")
def lift_tombstones(
    request: Annotated[People, Body(examples=[EXAMPLE])], caller: CurrentCaller
) -> Lifted:
    """Let later uploads hold these users again, after they have returned or consented anew.

    `all_datasets` lifts every tombstone of theirs, and is the only way to lift one made with it.
    Nothing that was erased comes back.
    """
    first_id, digests = request.first_id(), request.digests()
    at_work = select(Job.id).where(Job.state.in_(UNFINISHED))
    which = Tombstone.digest.in_(digests) & Tombstone.erasure_id.not_in(at_work)
    if first_id:
        which &= Tombstone.first_id == first_id
    with transaction() as session:
        lifted = session.scalars(delete(Tombstone).where(which).returning(Tombstone.digest)).all()
        record(session, caller, "erasure.lift", first_id or "all", tombstones=len(lifted))
    return Lifted(tombstones=len(lifted))


def _stored_names(attributes: list[str], first_id: str | None) -> list[str]:
    """Refuse unknown attributes. A misspelled one would be reported as erased while it remained."""
    profiles = select(DatasetJob.profile).where(DatasetJob.state == "succeeded")
    if first_id:
        profiles = profiles.where(DatasetJob.first_id == first_id)
    with transaction() as session:
        known = {name for row in session.scalars(profiles) if row for name in row["attributes"]}
    attributes = [stored_name(name, known) for name in attributes]
    if unknown := [name for name in attributes if name not in known]:
        detail = f"No attribute is named {unknown[0]!r}. Known: {sorted(known)[:20]}."
        raise Problem(422, "unknown_attribute", detail)
    return attributes


def _remove_receipt(id: str, caller: Caller) -> None:
    if jobs.get(ErasureJob, id).state in UNFINISHED:
        raise Problem(409, "erasure_not_ready", "An erasure cannot be stopped. Wait for its end.")
    jobs.remove(ErasureJob, id, caller)


add_job_routes(router, ErasureJob, ErasureView, remove=_remove_receipt, cancellable=False)
