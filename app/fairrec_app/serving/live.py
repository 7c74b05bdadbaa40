"""A run's model with what has been posted to its dataset since the run's version.

An alias takes in events, items and withdrawals of consent. A run's id takes in only withdrawals.
"""

import asyncio
from time import monotonic
from typing import Any

import pyarrow as pa

from fairrec.reading.catalogue import changed_items
from fairrec.recommender import Recommender
from fairrec_app import jobs
from fairrec_app.changes.version_diff import added_events, changed_item_ids, oldest_version_holding
from fairrec_app.logs import log
from fairrec_app.serving.lease import PATIENCE_SECONDS, shared_task
from fairrec_app.serving.recent import RecentEvents
from fairrec_app.serving.targets import Target
from fairrec_app.store.database import transaction
from fairrec_app.store.datasets import DatasetJob
from fairrec_app.store.events import (
    Position,
    Pruned,
    as_tables,
    keep_latest,
    position,
    read_changes,
    withdrawn_users,
)

RETRY_SECONDS = 0.5
LONGEST_ITEM_PAUSE = 2
"""Seconds for which changed items may wait, where taking them in is slow."""


class LiveModel:
    """One thread updates it. Any may read `model` and `recent`."""

    def __init__(self, trained: Recommender, target: Target, revision: int = 0) -> None:
        self.model, self.recent = trained, RecentEvents()
        self.position = Position(last_seq=target.changes_through, revision=revision)
        self.items_due = float("inf")
        """When changed items that wait are to enter the model, by the monotonic clock."""
        self._trained = self._consented = trained
        self._target, self._withdrawn = target, frozenset[str]()
        self._items: dict[str, dict[str, Any]] = {}
        self._version_items: pa.Table | None = None
        """What the changes in `_items` are laid over."""
        self._next_items_at = 0.0

    @classmethod
    def now(cls, trained: Recommender, target: Target) -> LiveModel:
        with transaction() as session:
            reached = position(session, target.first_id)
        live = cls(trained, target, reached.revision)
        live.update(reached)
        return live

    def lacks(self, wanted: Position) -> bool:
        """Whether `update` would change anything."""
        is_behind = self.position.last_seq < wanted.last_seq or self.items_due < monotonic()
        return self.lacks_privacy_changes(wanted) or (self._target.is_alias and is_behind)

    def lacks_privacy_changes(self, wanted: Position) -> bool:
        """Whether a withdrawal or an erasure is missing, so that it must not be served."""
        own = self.position
        return own.consent_seq < wanted.consent_seq or own.revision < wanted.revision

    def update(self, wanted: Position) -> None:
        """Safe to call again after it has failed."""
        if self.position.consent_seq < wanted.consent_seq:
            self._withdraw()
            self.position = self.position._replace(consent_seq=wanted.consent_seq)
        while self._target.is_alias and self.position.last_seq < wanted.last_seq:
            try:
                self._read_log(wanted.last_seq)
            except Pruned:
                self._read_version()
        if self.items_due <= monotonic():
            self._rebuild()

    def _withdraw(self) -> None:
        withdrawn = frozenset(withdrawn_users(self._target.first_id, self._target.changes_through))
        if withdrawn != self._withdrawn:
            self._consented = self._trained.without_consent(withdrawn)
            self._rebuild()
            self._withdrawn = withdrawn

    def _read_log(self, through: int) -> None:
        changes = read_changes(self._target.first_id, self.position.last_seq, through)
        for seq, subject, rows in changes:
            if subject == "events":
                self.recent.add(rows)
            elif subject == "items":
                keep_latest(self._items, rows, "item_id")
                self.items_due = self._next_items_at
            self.position = self.position._replace(last_seq=seq)

    def _read_version(self) -> None:
        """The changes that come next were pruned, so find them in a version that holds them."""
        own = jobs.get(DatasetJob, self._target.dataset_id)
        holder = oldest_version_holding(own.first_id, self.position.last_seq)
        earlier, later, recent = own.load(), holder.load(), RecentEvents()
        for events in added_events(earlier, later):
            recent.add(events)
        self._items = {id_: {"item_id": id_} for id_ in changed_item_ids(earlier, later)}
        self.recent, self._version_items, self.items_due = recent, later.item_table(), 0
        self.position = self.position._replace(last_seq=holder.changes_through)

    def _rebuild(self) -> None:
        started, model = monotonic(), self._consented
        if self._items:
            model = model.with_items(self._changed_items())
        # Here, and not in the first request.
        _ = model.users.numbers, model.catalogue.numbers, model.model and model.corrected
        self.model, self.items_due = model, float("inf")
        # A steady stream of items must leave most of the time to the requests.
        self._next_items_at = monotonic() + min(10 * (monotonic() - started), LONGEST_ITEM_PAUSE)

    def _changed_items(self) -> pa.Table:
        """Their whole rows, as the next version will have them."""
        if self._version_items is None:
            self._version_items = jobs.get(DatasetJob, self._target.dataset_id).table("items")
        items, changes = self._version_items, as_tables(self._items.values())
        changed = [changed_items(each, items) for each in changes]
        return pa.concat_tables(changed, promote_options="default").combine_chunks()


class LiveUpdater:
    """Keeps a `LiveModel` up to date when requests ask for it. For the event loop's thread only."""

    def __init__(self, trained: Recommender, target: Target) -> None:
        self._trained, self._target = trained, target
        self._live = LiveModel(trained, target)
        self._answered = False
        self._update: asyncio.Task[None] | None = None
        self._started = self._retry_at = 0.0

    @property
    def position(self) -> Position:
        return self._live.position

    async def at(self, wanted: Position) -> LiveModel:
        """While a store fails it may lack events and items, but never a withdrawal or erasure."""
        while self._live.lacks(wanted):
            if self._live.lacks_privacy_changes(wanted) or not self._answered:
                await asyncio.shield(self._updating(wanted))
            elif monotonic() < self._retry_at or not await self._updated_in_time(wanted):
                break
        self._answered = True
        return self._live

    def keep_up(self, wanted: Position) -> None:
        """Update in the background, so that a request after a pause has little to wait for."""
        if self._live.lacks(wanted):
            self._updating(wanted)

    async def _updated_in_time(self, wanted: Position) -> bool:
        update = self._updating(wanted)
        if (patience := self._started + PATIENCE_SECONDS - monotonic()) > 0:
            await asyncio.wait([update], timeout=patience)
        if update.done() and update.exception() and monotonic() > self._retry_at:
            log("posted changes not taken in", update.exception(), run_id=self._target.run_id)
            self._retry_at = monotonic() + RETRY_SECONDS
        return update.done() and not update.exception()

    def _updating(self, wanted: Position) -> asyncio.Task[None]:
        if self._update is None or self._update.done():
            self._update = shared_task(asyncio.to_thread(self._follow, wanted))
            self._started = monotonic()
        return self._update

    def _follow(self, wanted: Position) -> None:
        live = self._live
        if live.position.revision < wanted.revision:
            live = LiveModel(self._trained, self._target, wanted.revision)
        live.update(wanted)
        self._live = live
