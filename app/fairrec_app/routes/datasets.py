"""Uploading datasets, and making new versions of them."""

from functools import partial
from typing import Annotated, Any

from fastapi import Form, Query, UploadFile
from sqlalchemy import select

from fairrec.data.profile import Profile
from fairrec.reading.options import DatasetOptions, FileOptions
from fairrec.reading.preview import FilePart, Preview, preview_file
from fairrec_app import jobs
from fairrec_app.problems import Problem
from fairrec_app.reach import grant_upload, reachable
from fairrec_app.routes.jobs import IdempotencyKey, JobView, add_job_routes
from fairrec_app.routing import CurrentCaller, IdFilter, api_router
from fairrec_app.serving.targets import is_id
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import LASTING_OPTIONS, DatasetJob, put_last, versions
from fairrec_app.store.events import position
from fairrec_app.store.lifecycle import Condition
from fairrec_app.uploads import JsonText, Label, OptionalFile, file_field, label_of, parse_field

router = api_router("/v1/datasets", "train", "Datasets")

INTERACTIONS = (
    "`user_id`, `item_id`, and optionally `event`, `rating`, `timestamp` and user attributes."
)
Users = Annotated[
    OptionalFile, file_field("`user_id`, any attributes, and optionally `allow_inference`.")
]
Items = Annotated[
    OptionalFile,
    file_field(
        "`item_id`, and optionally `title`, `description`, `categories`, `available_from`, "
        "`available_until` and columns of numbers."
    ),
]
Force = Annotated[
    bool, Query(description="Delete it even if it has the only copy of some posted changes.")
]
Options = Annotated[
    JsonText,
    Form(
        description="JSON. For each file `columns`, `rename`, `separator`, `encoding`, `decimal`, "
        "`date_format`, `date_order`, `timestamp_unit`, `empty_ratings`, `unrated`, `decimal_ids`, "
        "`new_ids` and `sheet`; for all, `attributes`, `missing_values` and `group_values`.",
        examples=['{"missing_values": ["unknown", "-"]}'],
    ),
]


class DatasetView(JobView):
    name: str | None
    version: int
    first_id: str
    """The id of version 1, which all versions share."""
    previous_id: str | None
    """The version that this one was made from. Until it is read, the one that is expected."""
    options: dict[str, Any] | None
    """Those that it was read with. Null for a `review` key."""
    profile: Profile | None
    """Null until the files are read, and for a `review` key."""


@router.post("", status_code=202)
def create_dataset(
    caller: CurrentCaller,
    interactions: Annotated[UploadFile, file_field(INTERACTIONS)],
    users: Users = None,
    items: Items = None,
    options: Options = "",
    name: Label = None,
    idempotency_key: IdempotencyKey = None,
) -> DatasetView:
    """Read files into a dataset. Its `profile` says what was found, merged and skipped."""
    parsed = parse_field(DatasetOptions, "options", options)
    dataset = DatasetJob(name=_stripped(name) or label_of(interactions), options=_stored(parsed))
    dataset = jobs.submit(
        dataset,
        caller,
        idempotency_key=idempotency_key,
        request=repr((dataset.name, None, dataset.options)),
        uploads={"interactions": interactions, "users": users, "items": items},
        also=partial(grant_upload, caller, dataset),
    )
    # A repeated `Idempotency-Key` may name a dataset that the key no longer reaches.
    return DatasetView.model_validate(jobs.get(DatasetJob, dataset.id))


@router.post("/{id}/versions", status_code=202)
def create_version(
    id: str,
    caller: CurrentCaller,
    interactions: Annotated[OptionalFile, file_field(INTERACTIONS)] = None,
    users: Users = None,
    items: Items = None,
    options: Options = "",
    name: Label = None,
    idempotency_key: IdempotencyKey = None,
) -> DatasetView:
    """Append interactions, or update users and items.

    `id` is any version: the files are added to the latest, after the appends that came earlier.
    What was posted to the dataset since the latest version joins it too, so files are optional.
    The result has an id of its own. `attributes` and `missing_values` carry over unless given.
    """
    parsed = parse_field(DatasetOptions, "options", options)
    first_id = _first_id_of(id)
    files = {"interactions": interactions, "users": users, "items": items}
    if not any(files.values()) and not _has_new_changes(first_id):
        detail = "Send `interactions`, `users` or `items`, or first post some events or items."
        raise Problem(422, "missing_file", detail)
    stated = parsed.model_dump(mode="json", include=LASTING_OPTIONS & parsed.model_fields_set)
    dataset = DatasetJob(name=_stripped(name), first_id=first_id, options=_stored(parsed) | stated)
    dataset = jobs.submit(
        dataset,
        caller,
        idempotency_key=idempotency_key,
        request=repr((name, first_id, dataset.options)),
        uploads=files,
        also=partial(put_last, dataset=dataset),
    )
    return DatasetView.model_validate(dataset)


@router.post("/previews")
def create_preview(
    file: Annotated[UploadFile, file_field("The file, or the first lines of one in plain text.")],
    part: Annotated[FilePart, Form(description="What the file should hold.")] = "interactions",
    options: Annotated[JsonText, Form(description="JSON: the options of that one file.")] = "",
) -> Preview:
    """Show a file's first rows, and the name that each column would get. Nothing is stored."""
    return preview_file(file.file, part, parse_field(FileOptions, "options", options))


def _first_id_of(id: str) -> str:
    """The id of version 1 goes on naming the dataset after that version is deleted."""
    family = select(DatasetJob.id).where(reachable(DatasetJob), DatasetJob.first_id == id)
    with transaction() as session:
        is_first = is_id(id) and session.scalar(family.limit(1))
    return id if is_first else jobs.get(DatasetJob, id).first_id


def _has_new_changes(first_id: str) -> bool:
    with transaction() as session:
        held = [each.changes_through for each in versions(session, first_id) if each.output]
        return position(session, first_id).last_seq > max(held, default=0)


def _stripped(name: str | None) -> str | None:
    return (name or "").strip() or None


def _stored(options: DatasetOptions) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_defaults=True)


async def dataset_filters(first_id: IdFilter = None) -> list[Condition]:
    return [DatasetJob.first_id == first_id] if first_id else []


@router.delete("/{id}", status_code=204)
def delete_dataset(id: str, caller: CurrentCaller, force: Force = False) -> None:
    """Stops the work, and frees the files that no later version needs.

    Posted changes go with the last version.
    """
    jobs.remove(DatasetJob, id, caller, force=force)


add_job_routes(
    router, DatasetJob, DatasetView, filters=dataset_filters, reviewable=True, deletable=False
)
