"""What each name serves at this moment, kept fresh without a query for each request."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from prometheus_client import Gauge

from fairrec.recommender import Recommender
from fairrec.recommender.labels import Catalogue, Id, stored
from fairrec.types import Mask
from fairrec_app.access import Caller
from fairrec_app.problems import DATABASE_DOWN, Problem
from fairrec_app.serving.cache import ModelCache
from fairrec_app.serving.lease import PATIENCE_SECONDS, TRUST_SECONDS, shared_task
from fairrec_app.serving.recent import RecentEvents
from fairrec_app.serving.targets import Question, Target, look_up
from fairrec_app.store.database import transaction
from fairrec_app.store.events import Position, position

SWEEP_SECONDS = 5
FORGET_SECONDS = 3600


@dataclass(frozen=True)
class Served:
    target: Target
    model: Recommender
    available: Mask | None
    """The items that the alias has not made unavailable. Their dates are the model's matter."""
    recent: RecentEvents

    def unavailable(self) -> Callable[[Id], bool] | None:
        """Tells whether the alias or its dates keep an item out of lists now. None if none is."""
        gone, numbers = self.target.unavailable, self.model.catalogue.numbers
        if (in_date := self.model.catalogue.available_at(None)) is None:
            return (lambda item_id: stored(item_id) in gone) if gone else None

        def is_unavailable(item_id: Id) -> bool:
            number = numbers.get(item_id := stored(item_id))
            return item_id in gone or (number is not None and not in_date[number])

        return is_unavailable


@dataclass
class _Lease:
    target: Target
    position: Position
    read_at: float
    available: tuple[Catalogue, asyncio.Task[Mask | None]] | None = None


def _look_up(name: str, known: Target | None = None) -> tuple[Target, Position]:
    target = look_up(name, known)
    with transaction() as session:
        return target, position(session, target.first_id)


class Registry:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self.models = ModelCache()
        self._leases: dict[str, _Lease] = {}
        self._renewals: dict[str, tuple[asyncio.Task[_Lease], float]] = {}

    async def get(self, name: str, question: Question, caller: Caller) -> Served:
        lease = await self._lease_for(name, caller)
        target = lease.target
        target.require(question)
        live = await (await self.models.get(target)).at(lease.position)
        model, recent = live.model, live.recent
        if not target.unavailable or target.reranks:
            return Served(target, model, None, recent)
        if lease.available is None or lease.available[0] is not model.catalogue:
            masking = asyncio.to_thread(model.catalogue.allowed, exclude=target.unavailable)
            lease.available = model.catalogue, asyncio.create_task(masking)
        return Served(target, model, await asyncio.shield(lease.available[1]), recent)

    async def catalogue(self, name: str) -> Catalogue:
        """With the posted items. The caller must already have been allowed to see the alias."""
        lease = await self._lease(name)
        return (await (await self.models.get(lease.target)).at(lease.position)).model.catalogue

    async def _lease_for(self, name: str, caller: Caller) -> _Lease:
        if caller.datasets is None:
            return await self._lease(name)
        with suppress(Problem):  # which could tell of a run that the caller does not reach
            lease = await self._lease(name)
            if lease.target.first_id in caller.datasets:
                return lease
        # Asked as the caller, the database refuses, or knows of a grant that is new.
        return _Lease(*await asyncio.to_thread(_look_up, name), monotonic())

    async def _lease(self, name: str) -> _Lease:
        arrived, lease = monotonic(), self._leases.get(name)
        if lease and arrived - lease.read_at > TRUST_SECONDS / 2:
            self._renewal(name)  # ahead of time, so that under load no request waits for it
        while not lease or arrived - lease.read_at > TRUST_SECONDS:
            renewal, started = self._renewal(name)
            patience = started + PATIENCE_SECONDS - monotonic() if lease else None
            if patience is None or patience > 0:
                await asyncio.wait([renewal], timeout=patience)
            if lease and (not renewal.done() or isinstance(renewal.exception(), DATABASE_DOWN)):
                break
            lease = renewal.result()
        return lease

    def _renewal(self, name: str) -> tuple[asyncio.Task[_Lease], float]:
        if name not in self._renewals:
            started = monotonic()
            self._renewals[name] = shared_task(self._renew(name, started)), started
        return self._renewals[name]

    async def _renew(self, name: str, started: float) -> _Lease:
        old = self._leases.get(name)
        try:
            target, reached = await asyncio.to_thread(_look_up, name, old.target if old else None)
        except Exception as error:
            if not isinstance(error, DATABASE_DOWN):
                self._leases.pop(name, None)
            raise
        finally:
            del self._renewals[name]
        available = old.available if old and old.target is target else None
        self._leases[name] = _Lease(target, reached, started, available)
        return self._leases[name]

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            await self.models.drop_outdated()
            for name, lease in list(self._leases.items()):
                if monotonic() - lease.read_at > FORGET_SECONDS:
                    del self._leases[name]


registry = Registry()
Gauge("fairrec_loaded_models", "Models in memory.").set_function(lambda: len(registry.models))
