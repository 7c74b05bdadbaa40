"""Posting events, items and users' answers to a dataset."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from pydantic import Field
lazy import pandas as pd

from fairrec.client.connection import ApiError, Connection, Unreachable
from fairrec.client.models import Answer
lazy from fairrec.reading.files.typed import frame_table

type Records = Iterable[Mapping[str, Any]] | pd.DataFrame

RECORDS_PER_REQUEST = 1000
RETRY_DELAYS = 0.5, 1, 2, 4
"""Seconds before each new try of a batch that the service could not take."""


class Rejection(Answer):
    index: int
    """The record's place among all that were given, from 0."""
    event_id: str | None = None
    detail: str


class Posted(Answer):
    """What became of the records. Each is in exactly one of the first four fields."""

    accepted: int = 0
    duplicates: int = 0
    """Events whose `event_id` was stored before."""
    erased: int = 0
    """Records that were left out because they would undo an erasure."""
    rejected: list[Rejection] = Field(default_factory=list)
    future_timestamps: int = 0
    """Accepted events whose time was over a day ahead. They got the time of their arrival."""
    ignored_fields: dict[str, str] = Field(default_factory=dict)
    """Fields that were not kept, each with the reason."""


class WaitingChanges(Answer):
    version_id: str
    events: int
    items: int
    users: int


@dataclass
class Events:
    """Each method takes any number of records, as mappings or as a DataFrame, and any version's id.

    A bad record is listed in the result's `rejected`, and the others are stored. If the service
    is briefly down, a batch is sent again, and nothing is stored twice.
    """

    _connection: Connection

    def post(self, dataset_id: str, events: Records) -> Posted:
        """Store what users did. Aliases reflect it within a second.

        Args:
            dataset_id: Any version of the dataset.
            events: Each has `user_id` and `item_id`, and may have `event`, `rating`, `timestamp`
                and `event_id`. One without an `event_id` gets a random one, so give your own if
                you may repeat this call.
        """
        named = (
            {**event, "event_id": uuid.uuid4().hex}
            if event.get("event_id") in (None, "")
            else event
            for event in _mappings(events)
        )
        return self._post(dataset_id, "events", named)

    def post_items(self, dataset_id: str, items: Records) -> Posted:
        """Add items, or change some of their fields. Aliases can list them within seconds.

        Args:
            dataset_id: Any version of the dataset.
            items: Each has `item_id`, and may have `title`, `description`, `categories`,
                `available_from`, `available_until` and numbers. None clears a field.
        """
        return self._post(dataset_id, "items", _mappings(items))

    def post_users(self, dataset_id: str, users: Records) -> Posted:
        """Change users' consent or answers. A refusal holds for every model once this returns.

        Args:
            dataset_id: Any version of the dataset.
            users: Each has `user_id`, and `allow_inference` or some of the dataset's attributes.
                None takes an answer back, which also refuses inference unless you allow it.
        """
        return self._post(dataset_id, "users", _mappings(users))

    def waiting(self, dataset_id: str) -> WaitingChanges:
        """Count the posted records that the latest version of this dataset does not hold yet."""
        return WaitingChanges.model_validate(
            self._connection.get("datasets", dataset_id, "changes")
        )

    def _post(self, dataset_id: str, subject: str, records: Iterator[Mapping[str, Any]]) -> Posted:
        total, start = Posted(), 0
        for batch in batched(records, RECORDS_PER_REQUEST, strict=False):
            posted = self._send(dataset_id, subject, batch)
            for name in ("accepted", "duplicates", "erased", "future_timestamps"):
                setattr(total, name, getattr(total, name) + getattr(posted, name))
            for rejection in posted.rejected:
                rejection.index += start
            total.rejected += posted.rejected
            total.ignored_fields |= posted.ignored_fields
            start += len(batch)
        return total

    def _send(self, dataset_id: str, subject: str, batch: Sequence[Mapping[str, Any]]) -> Posted:
        path, pauses = ("datasets", dataset_id, subject), iter(RETRY_DELAYS)
        while True:
            try:
                reply = self._connection.send("POST", *path, json={subject: batch})
                return Posted.model_validate(reply.json())
            except (Unreachable, ApiError) as error:
                if error.code == "all_rejected":
                    faults = (Rejection(index=n, detail=error.detail) for n in range(len(batch)))
                    return Posted(rejected=list(faults))
                is_transient = not isinstance(error, ApiError) or error.status in (429, 503)
                if not is_transient or (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)


def _mappings(records: Records) -> Iterator[Mapping[str, Any]]:
    if not hasattr(records, "select_dtypes"):
        return iter(records)
    return (row for part in frame_table(records).to_batches(10_000) for row in part.to_pylist())
